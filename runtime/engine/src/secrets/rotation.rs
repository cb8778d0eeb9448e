//! Changing the key that seals, while the installation runs.
//!
//! A key is chosen only once every node holds it, and given up only once nothing needs it. In between, each
//! value names the key that opens it and is replaced in one commit, so a crash at any point loses nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Mutex, Notify},
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use wharfie_model::{change::Change, quoted, time::Time};
use wharfie_store::Node;

use super::{
    KeySource, Secrets, SecretsKey,
    choice::{Choice, decode, scope, set},
    keyring,
};
use crate::{Consents, Error, Result};

/// How soon a node hears of a change to its file of keys, or to the choice among them.
const POLL: Duration = Duration::from_secs(1);
/// For a value that was sealed just before a rotation to reach the store.
const SETTLING: Duration = Duration::from_secs(3);
const REPORT_LIFE: Duration = Duration::from_secs(3600);
/// The pause between passes of resealing doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

const HOW_TO_ADD: &str = "give it to every node beside the present one: after a comma in WHARFIE_SECRETS_KEY, \
                          or on a line of its own in --secrets-key-file";

/// What a key is to the installation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyRole {
    /// It seals.
    Current,
    /// It has never been chosen.
    New,
    /// It sealed once.
    Retired,
}

/// One key, and what depends on it.
#[derive(Clone, Debug)]
pub struct KeyStatus {
    /// What tells it from others.
    pub id: String,
    /// What it is to the installation.
    pub role: KeyRole,
    /// The running nodes that hold it.
    pub nodes: Vec<i64>,
    /// The secrets of namespaces and connections that it opens.
    pub secrets: u64,
    /// Likewise the consents, given or asked for.
    pub consents: u64,
    /// Likewise the recordings.
    pub recordings: u64,
    /// The time by which the links that it signed have expired, if that is yet to come.
    pub links_until: Option<Time>,
    /// Whether a node seals with it, or did a moment ago.
    pub is_sealing: bool,
}

impl KeyStatus {
    /// Whether anything would be lost or fail without it.
    pub fn is_needed(&self) -> bool {
        self.opens_anything() || self.links_until.is_some()
    }

    fn opens_anything(&self) -> bool {
        self.is_sealing || self.secrets + self.consents + self.recordings > 0
    }
}

/// What a node tells the others of its keys.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Report {
    held: Vec<String>,
    sealing: Option<String>,
}

/// Rotates the key that encrypts secrets.
#[derive(Clone)]
pub struct KeyRotation {
    secrets: Secrets,
    consents: Consents,
    /// Held while this node's keys, or their file, are changed.
    turn: Arc<Mutex<()>>,
    /// Asks for a pass of resealing now.
    due: Arc<Notify>,
}

impl KeyRotation {
    pub(crate) fn start(secrets: Secrets, consents: Consents, stopping: CancellationToken) -> Self {
        let rotation = Self { secrets, consents, turn: Arc::default(), due: Arc::default() };
        tokio::spawn(stopping.clone().run_until_cancelled_owned(rotation.clone().follow()));
        tokio::spawn(stopping.run_until_cancelled_owned(rotation.clone().keep_resealing()));
        rotation
    }

    /// Every key that a node holds or a stored value needs, the current one first.
    pub async fn keys(&self) -> Result<Vec<KeyStatus>> {
        let Secrets { store, definitions, .. } = &self.secrets;
        // In this order, so that what a node sealed before it moved on is counted.
        let (choice, reports) = (self.secrets.choice().await?.0, self.reports().await?);
        let (now, links) = (store.now(), self.secrets.link_horizons().await?);
        let consents = self.consents.reseal(&[]).await?;
        let recordings = BTreeMap::from_iter(store.recordings_by_key().await?);
        definitions.refresh().await?;
        let secrets = self.secrets.keys_in_catalog();

        let mut ids = BTreeSet::from_iter(reports.iter().flat_map(|(_, report)| &report.held));
        ids.extend([&secrets, &consents, &recordings].into_iter().flat_map(BTreeMap::keys));
        let statuses = ids.into_iter().map(|id| {
            let count = |counts: &BTreeMap<String, u64>| counts.get(id).copied().unwrap_or(0);
            let role = match &choice {
                Some(choice) if choice.sealing == *id => KeyRole::Current,
                Some(choice) if choice.retired.contains(id) => KeyRole::Retired,
                _ => KeyRole::New,
            };
            let has_just_sealed =
                choice.as_ref().is_some_and(|it| it.retired.last() == Some(id) && now < it.since + SETTLING);
            KeyStatus {
                id: id.clone(),
                nodes: reports.iter().filter(|(_, report)| report.held.contains(id)).map(|(node, _)| node.id).collect(),
                secrets: count(&secrets),
                consents: count(&consents),
                recordings: count(&recordings),
                links_until: links.get(id).copied(),
                is_sealing: role == KeyRole::Current
                    || has_just_sealed
                    || reports.iter().any(|(_, report)| report.sealing.as_ref() == Some(id)),
                role,
            }
        });
        let mut statuses = Vec::from_iter(statuses);
        statuses.sort_by_key(|status| status.role);
        if statuses.iter().any(|status| status.role == KeyRole::Retired && status.opens_anything()) {
            self.due.notify_one();
        }
        Ok(statuses)
    }

    /// Makes a new key the one that seals, and starts to seal everything anew. A node that keeps its own file
    /// generates the key; otherwise every node must hold it already.
    pub async fn rotate(&self) -> Result<()> {
        self.to_the_end(|this| async move {
            this.take_in_changes().await?;
            let (keys, (choice, seen)) = (&this.secrets.vault.keys, this.secrets.choice().await?);
            let mut retired = choice.clone().map(|choice| choice.retired).unwrap_or_default();
            for id in choice.map(|it| it.sealing).into_iter().chain(keys.sealing().map(|key| key.id().to_owned())) {
                if !retired.contains(&id) {
                    retired.push(id);
                }
            }
            let new = match (keys.ids().into_iter().find(|id| !retired.contains(id)), &keys.source) {
                (Some(id), _) => id,
                (None, KeySource::Generated(path)) => {
                    let key = SecretsKey::random();
                    this.save([vec![key.clone()], keys.all()].concat(), path).await?;
                    key.id().to_owned()
                }
                (None, _) => {
                    return Err(Error::Conflict(format!(
                        "this node holds no new key; make one with `openssl rand -hex 32`, and {HOW_TO_ADD}"
                    )));
                }
            };
            let reports = this.reports().await?;
            let lacking = reports.iter().filter(|(_, report)| !report.held.contains(&new));
            let lacking = Vec::from_iter(lacking.map(|(it, _)| format!("{} ({})", it.id, it.profile.host)));
            if !lacking.is_empty() {
                let lacking = lacking.join(", ");
                return Err(Error::Conflict(format!("key {new} has not reached node {lacking}; {HOW_TO_ADD}")));
            }
            if !this
                .secrets
                .choose(seen, &Choice { sealing: new.clone(), since: this.secrets.store.now(), retired })
                .await?
            {
                return Err(Error::Conflict("the key has just been rotated on another node".into()));
            }
            tracing::info!(key = new, "secrets are sealed with a new key from now on");
            keys.seal_with(&new);
            this.due.notify_one();
            Ok(())
        })
        .await
    }

    /// Removes a key from the file that this node keeps. With `force`, links that it signed are no reason to refuse.
    pub async fn drop_key(&self, id: &str, force: bool) -> Result<()> {
        let id = id.to_owned();
        self.to_the_end(|this| async move {
            let keys = &this.secrets.vault.keys;
            let status = this.keys().await?.into_iter().find(|status| status.id == id);
            let status = status.ok_or_else(|| {
                Error::NotFound(format!("there is no key {}; list them with `wharfie secrets keys`", quoted(&id)))
            })?;
            let cause = match (&keys.source, status.links_until) {
                _ if status.role == KeyRole::Current => "is the one that seals; rotate first".into(),
                _ if status.opens_anything() => {
                    "is still needed; wait until `wharfie secrets keys` says otherwise".into()
                }
                (_, Some(until)) if !force => {
                    format!("signed links that may be in use until {until}; wait, or force this to end them")
                }
                (KeySource::Generated(path), _) => {
                    return this.save(keys.all().into_iter().filter(|key| key.id() != id).collect(), path).await;
                }
                _ => "comes from the nodes' settings; take it out of WHARFIE_SECRETS_KEY or --secrets-key-file"
                    .to_owned(),
            };
            Err(Error::Conflict(format!("key {id} {cause}")))
        })
        .await
    }

    /// Runs `work` in its turn and to its end, even if the caller goes away.
    async fn to_the_end<F>(&self, work: impl FnOnce(Self) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (turn, work) = (self.turn.clone().lock_owned().await, work(self.clone()));
        let running = tokio::spawn(async move {
            let _turn = turn;
            work.await
        });
        running.await.map_err(Error::internal)?
    }

    async fn save(&self, keys: Vec<SecretsKey>, path: &Path) -> Result<()> {
        let path = path.to_owned();
        let saved = spawn_blocking(move || keyring::save(&keys, &path).map(|()| keys)).await;
        self.secrets.vault.replace_keys(saved.map_err(Error::internal)??);
        Ok(())
    }

    /// Keeps this node's keys in step with its file and with the choice, and tells the others of them.
    async fn follow(self) {
        let (mut told, mut fault) = (None::<(Report, Instant)>, None);
        loop {
            let taken_in = {
                let _turn = self.turn.lock().await;
                self.take_in_changes().await
            };
            if let Err(error @ Error::Conflict(_)) = &taken_in
                && fault.as_ref() != Some(error)
            {
                tracing::warn!("this node keeps the secrets keys that it had: {error}");
            }
            fault = taken_in.err();
            let report = self.own_report();
            let is_told = told.as_ref().is_some_and(|(told, at)| *told == report && at.elapsed() < REPORT_LIFE / 3);
            let is_alone = matches!(self.secrets.vault.keys.source, KeySource::Generated(_));
            if !is_told && !is_alone && self.tell(&report).await.is_ok() {
                told = Some((report, Instant::now()));
            }
            sleep(POLL).await;
        }
    }

    async fn take_in_changes(&self) -> Result<()> {
        let vault = &self.secrets.vault;
        if vault.keys.all().len() > 1
            && let Some(choice) = self.secrets.choice().await?.0
            && vault.keys.sealing().is_none_or(|key| key.id() != choice.sealing)
            && vault.keys.seal_with(&choice.sealing)
        {
            self.due.notify_one();
        }
        let Some(path) = vault.keys.source.file() else { return Ok(()) };
        let source = vault.keys.source.clone();
        let keys = spawn_blocking(move || source.read()).await.map_err(Error::internal)??;
        if keys.iter().map(SecretsKey::id).eq(&vault.keys.ids()) {
            return Ok(());
        }
        let statuses = self.keys().await?;
        let is_lost = |key: &&KeyStatus| vault.keys.find(&key.id).is_some() && keys.iter().all(|it| it.id() != key.id);
        if let Some(KeyStatus { id, .. }) = statuses.iter().filter(is_lost).find(|key| key.opens_anything()) {
            return Err(Error::Conflict(format!(
                "{} lacks key {id}, which is still needed; put it back",
                path.display()
            )));
        }
        vault.replace_keys(keys);
        Ok(())
    }

    fn own_report(&self) -> Report {
        let keys = &self.secrets.vault.keys;
        Report { held: keys.ids(), sealing: keys.sealing().map(|key| key.id().to_owned()) }
    }

    async fn tell(&self, report: &Report) -> Result<()> {
        let store = &self.secrets.store;
        store.commit(Change::write(scope(), report_key(store.node_id()), set(report, Some(REPORT_LIFE))?)).await??;
        Ok(())
    }

    /// The running nodes. One that has not reported yet counts as holding nothing.
    async fn reports(&self) -> Result<Vec<(Node, Report)>> {
        let (store, mut reports) = (&self.secrets.store, Vec::new());
        for node in store.nodes().await?.into_iter().filter(|node| node.is_up) {
            let report = if node.id == store.node_id() {
                self.own_report()
            } else {
                let entry = store.state(&scope(), &report_key(node.id)).await?;
                entry.map(|entry| decode(&entry.value)).transpose()?.unwrap_or_default()
            };
            reports.push((node, report));
        }
        Ok(reports)
    }

    /// Passes go on while a retired key is held, since a node that has yet to hear of a rotation may seal with it.
    async fn keep_resealing(self) {
        let mut pause = POLL;
        loop {
            if let Err(error) = self.reseal().await {
                tracing::warn!("cannot seal everything with the new secrets key yet: {error}");
            }
            sleep(POLL).await;
            let is_asked = timeout(pause, self.due.notified()).await.is_ok();
            pause = if is_asked { POLL } else { (pause * 2).min(LONGEST_PAUSE) };
        }
    }

    async fn reseal(&self) -> Result<()> {
        let keys = &self.secrets.vault.keys;
        if keys.all().len() < 2 {
            return Ok(());
        }
        let choice = self.secrets.choice().await?.0;
        let Some(Choice { mut retired, .. }) =
            choice.filter(|it| keys.sealing().is_some_and(|key| key.id() == it.sealing))
        else {
            return Ok(());
        };
        retired.retain(|id| keys.find(id).is_some());
        if retired.is_empty() {
            return Ok(());
        }
        self.secrets.reseal_secrets(&retired).await?;
        self.consents.reseal(&retired).await?;
        self.secrets.reseal_recordings(&retired).await
    }
}

fn report_key(node: i64) -> String {
    format!("nodes/{node}")
}
