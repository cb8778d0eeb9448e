//! Sealing anew what retired keys have sealed. Each step is a small commit that any node may make, and that
//! yields to any other change of the same thing.

use std::sync::Arc;

use wharfie_model::{change::Change, definition::SealedSecret, id::JobId, name::Name, recording::SealedRecording};

use super::{Secrets, connections};
use crate::{Error, Result, catalog::Namespace, definitions::Edit};

/// How many secrets, connections or recordings are taken at once.
const AT_ONCE: usize = 64;

impl Secrets {
    /// The same value under the key that seals now, if one of `retired` has sealed it.
    pub(super) fn resealed(
        &self,
        retired: &[String],
        (within, name): (&str, &Name),
        sealed: &SealedSecret,
    ) -> Option<SealedSecret> {
        let key = self.vault.keys.sealing().filter(|key| key.id() != sealed.key && retired.contains(&sealed.key))?;
        key.seal(within, name, &self.vault.open(within, name, sealed)?, sealed.set_at).ok()
    }

    /// Goes through the secrets of namespaces and of connections.
    pub(super) async fn reseal_secrets(&self, retired: &[String]) -> Result<()> {
        let decide = |namespace: Name, known: Arc<Namespace>| async move {
            let edit = self.resealing(retired, &namespace, &known);
            let is_done = edit.secrets.is_empty() && edit.connections.is_empty();
            Ok((edit, is_done))
        };
        for (namespace, known) in &self.definitions.refresh().await?.namespaces {
            let mut is_done = !known.sealing_keys().any(|(key, _)| retired.contains(key));
            while !is_done {
                is_done = match self.definitions.edit(namespace, |known| decide(namespace.clone(), known)).await {
                    Err(Error::NotFound(_)) => true,
                    other => other?,
                };
            }
        }
        Ok(())
    }

    fn resealing(&self, retired: &[String], namespace: &Name, known: &Namespace) -> Edit {
        let secrets = known.secrets.iter().filter_map(|(name, sealed)| {
            Some((name.clone(), Some(self.resealed(retired, (namespace, name), sealed)?)))
        });
        let due =
            known.connections.values().filter(|it| it.definition.secrets.values().any(|it| retired.contains(&it.key)));
        let connections = due.filter_map(|connection| {
            let mut definition = connection.definition.clone();
            let owner = connections::owner(namespace, definition.id);
            for (name, sealed) in &mut definition.secrets {
                if let Some(resealed) = self.resealed(retired, (&owner, name), sealed) {
                    *sealed = resealed;
                }
            }
            (definition != connection.definition).then(|| (connection.name.clone(), Some(definition)))
        });
        Edit {
            secrets: secrets.take(AT_ONCE).collect(),
            connections: connections.take(AT_ONCE).collect(),
            ..Edit::default()
        }
    }

    pub(super) async fn reseal_recordings(&self, retired: &[String]) -> Result<()> {
        for key in retired {
            let mut after = JobId(0);
            loop {
                let jobs = self.store.recordings_sealed_by(key, after, AT_ONCE).await?;
                let Some(last) = jobs.last() else { break };
                after = *last;
                for job in jobs {
                    self.reseal_recording(job, key).await?;
                }
            }
        }
        Ok(())
    }

    async fn reseal_recording(&self, job: JobId, retired: &str) -> Result<()> {
        let Some(old) = self.store.recording(job).await?.filter(|old| old.key == retired) else { return Ok(()) };
        let (opener, sealer) = (self.cipher_of_recording(&old)?, self.recording_cipher()?);
        let reseal = move || {
            let new = sealer.seal(job, old.queue, &opener.open(&old).ok()?, old.expires_at).ok()?;
            Some(SealedRecording { replaces: Some(old.key), ..new })
        };
        let resealed = tokio::task::spawn_blocking(reseal).await.map_err(Error::internal)?;
        if let Some(resealed) = resealed {
            self.store.commit(Change::KeepRecording(Box::new(resealed))).await??;
        }
        Ok(())
    }
}

impl Namespace {
    /// The ids of the keys that its secrets and its connections' are sealed with, each with a count. One may recur.
    pub(super) fn sealing_keys(&self) -> impl Iterator<Item = (&String, usize)> {
        self.secrets.values().map(|sealed| (&sealed.key, 1)).chain(self.connections.sealing_keys())
    }
}
