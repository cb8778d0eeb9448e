//! Recordings, as an operator sees them: asking for one, and fetching it.

use wharfie_model::{id::JobId, name::Name, token::Noun};
use wharfie_replay::{Bundle, FormatError, Recording};

use crate::{Action, Engine, Error, Queue, Result, access};

impl Engine {
    /// Fails if this node could keep no recording.
    pub fn check_can_record(&self) -> Result<()> {
        self.secrets.recording_cipher().map(drop)
    }

    /// The file that replays a job's last recorded failure.
    pub async fn recording(&self, namespace: &Name, id: JobId, with_component: bool) -> Result<Vec<u8>> {
        let queue = self.jobs.summary(namespace, id).await?.queue;
        let Some(sealed) = self.store.recording(id).await? else {
            check_recordable(&queue, Action::RetryAndRecord)?;
            self.check_can_record()?;
            return Err(Error::NotFound(format!(
                "job {id} has no recording: no attempt of it failed while it was being recorded, or that has \
                 expired; run `wharfie jobs retry --record {id}`, or add the line [recording] to wharfie.toml"
            )));
        };
        let cipher = self.secrets.cipher_of_recording(&sealed)?;
        let (recording, origin) = blocking(move || {
            let bytes = cipher.open(&sealed)?;
            let origin = Recording::decode(&bytes).map_err(|fault| unreadable(id, &fault))?.origin;
            Ok((bytes.into(), origin))
        })
        .await?;
        // It holds the worker's state, config and code.
        let catalog = self.jobs.definitions.refresh().await?;
        access::check_reaches(Noun::Worker, &origin.worker)?;
        let worker = catalog.namespace(namespace)?.workers.get(origin.worker.as_str());
        worker.map(|worker| access::check_reaches_worker(worker)).transpose()?;
        // Both are gone if the worker has been deleted, though another namespace may have the same files.
        let artifact = async |digest: &str| -> Result<_> {
            let is_present = catalog.holders_of(digest).any(|holder| holder == namespace);
            Ok(if is_present { Some(self.jobs.definitions.file(digest).await?) } else { None })
        };
        let manifest = artifact(&origin.manifest).await?.map(|text| String::from_utf8_lossy(&text).into_owned());
        let component = if with_component { artifact(&origin.component).await? } else { None };
        blocking(move || Bundle { recording, manifest, component }.encode().map_err(|fault| unreadable(id, &fault)))
            .await
    }
}

/// Refuses to record the jobs of a queue that no guest's task handler runs.
pub(crate) fn check_recordable(queue: &Queue, action: Action) -> Result<()> {
    let consumer = match queue.worker.as_ref().map(|worker| &worker.manifest) {
        _ if action != Action::RetryAndRecord => return Ok(()),
        Some(manifest) if manifest.stage_of(&queue.name).is_some() => "a connector",
        Some(manifest) if manifest.bridged_queues.contains_key(&queue.name) => "a bridge",
        Some(_) => return Ok(()),
        None => "outside processes",
    };
    Err(Error::Conflict(format!(
        "the jobs of queue \"{}\" are run by {consumer}, and only a worker's task handler can be recorded; \
         see how one failed with `wharfie jobs show`",
        queue.name
    )))
}

fn unreadable(id: JobId, fault: &FormatError) -> Error {
    Error::Conflict(format!("cannot read the recording of {id}: {fault}"))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
