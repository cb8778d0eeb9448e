//! Brings the deployed workers in line with a survey of the sources.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::task::spawn_blocking;
use wharfie_engine::{Engine, Error, Upload};
use wharfie_model::name::Name;

use super::{
    NAME,
    environment::Environment,
    placements::{self, Placement, Standing},
    scan::Survey,
    sources::{Content, Offer, Source},
};

/// A file may be removed just before its replacement is copied in.
const ABSENCE: Duration = Duration::from_secs(3);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);

pub struct Follower {
    engine: Engine,
    environment: Arc<Environment>,
    folder: Option<String>,
    /// What this node has last offered for each worker.
    offered: BTreeMap<Name, Offered>,
    absent_since: BTreeMap<Name, Instant>,
    /// The parts on the health board.
    reported: BTreeSet<String>,
}

struct Offered {
    content: Content,
    phase: Phase,
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// This node has just come across the worker, and its file may be older than what is deployed.
    Found,
    /// The file changed while this node watched.
    Changed,
    Settled,
}

struct Failure {
    cause: String,
    wait: Duration,
    retry_at: Instant,
}

impl Follower {
    pub fn new(engine: Engine, environment: Arc<Environment>, folder: Option<String>) -> Self {
        let (offered, absent_since, reported) = Default::default();
        Self { engine, environment, folder, offered, absent_since, reported }
    }

    /// Says whether anything is left to try again soon. Fails only if the store cannot be read.
    pub async fn follow(&mut self, survey: &Survey) -> Result<bool> {
        let standing = Standing::read(&self.engine).await?;
        let mut troubles =
            BTreeMap::from_iter(survey.faults.iter().map(|(source, fault)| (source.to_string(), Some(fault.clone()))));
        for (name, placement) in &standing.placements {
            if !self.is_abandoned(name, placement, survey) || standing.is_anothers(placement) {
                self.absent_since.remove(name);
            } else if self.absent_since.entry(name.clone()).or_insert_with(Instant::now).elapsed() >= ABSENCE
                && let Err(error) = self.retire(name, placement, &standing).await
            {
                let trouble = format!(
                    "the file is gone, but worker \"{name}\" stays: {error:#}; put the file back, or run `wharfie workers delete {name}`"
                );
                troubles.insert(format!("worker {name}"), Some(trouble));
            }
        }
        self.absent_since.retain(|name, _| standing.placements.contains_key(name));
        for (source, offer) in &survey.offers {
            troubles.insert(source.to_string(), self.offer(source, offer, &standing).await);
        }
        let present = BTreeSet::from_iter(troubles.keys().cloned());
        let health = &self.engine.bridges.health;
        self.reported.difference(&present).for_each(|part| health.forget(NAME, part));
        self.reported = present;
        troubles.into_iter().for_each(|(part, trouble)| health.report(NAME, &part, trouble));
        let is_retrying =
            |offer: &Arc<Offer>| self.offered.get(&offer.name).is_some_and(|offered| offered.failure.is_some());
        Ok(!self.absent_since.is_empty() || survey.offers.values().any(is_retrying))
    }

    /// Whether the worker came from this node's folder and no file there stands for it, not even a broken one.
    fn is_abandoned(&self, name: &Name, placement: &Placement, survey: &Survey) -> bool {
        let stands_for_it = |(source, named): (&Source, &Option<Name>)| match named {
            Some(named) => named == name,
            None => source.to_string() == placement.source,
        };
        self.folder.is_some() && placement.folder == self.folder && !survey.present.iter().any(stands_for_it)
    }

    async fn retire(&mut self, name: &Name, placement: &Placement, standing: &Standing) -> Result<()> {
        // One that an operator has since rolled back or replaced is the operator's.
        if standing.workers.get(name).is_some_and(|worker| placement.content.is(&worker.version)) {
            match self.engine.workers.retire(&Name::default_namespace(), name).await {
                Ok(()) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
            tracing::info!(worker = %name, source = placement.source, "deleted a worker whose file is gone");
            self.engine.bridges.health.record(
                NAME,
                super::SCAN,
                "deleted",
                1,
                format!("{name}, from {}", placement.source),
            );
        }
        self.offered.remove(name);
        placements::remove(&self.engine, name).await
    }

    /// Gives the source's trouble, if it has any.
    async fn offer(&mut self, source: &Source, offer: &Arc<Offer>, standing: &Standing) -> Option<String> {
        let (phase, failure) = match self.offered.remove(&offer.name) {
            None => (Phase::Found, None),
            Some(before) if before.content != offer.content => (Phase::Changed, None),
            Some(before) => (before.phase, before.failure),
        };
        let mut offered = Offered { content: offer.content.clone(), phase, failure };
        let mut trouble = None;
        let began = Instant::now();
        if offered.failure.as_ref().is_none_or(|failure| failure.retry_at <= began) {
            match self.place(source, offer, phase, standing).await {
                Ok(obstacle) => (offered.phase, offered.failure, trouble) = (Phase::Settled, None, obstacle),
                Err(error) => {
                    let wait = offered.failure.map_or(FIRST_RETRY, |failure| LAST_RETRY.min(failure.wait * 2));
                    // A component that takes long to refuse must not keep the compiler busy.
                    let retry_at = Instant::now() + wait.max(began.elapsed() * 4);
                    offered.failure = Some(Failure { cause: format!("{error:#}"), wait, retry_at });
                }
            }
        }
        let trouble = trouble.or(offered.failure.as_ref().map(|failure| failure.cause.clone()));
        self.offered.insert(offer.name.clone(), offered);
        trouble
    }

    /// Deploys the offer if it is due, or says what is in its way.
    async fn place(
        &self,
        source: &Source,
        offer: &Arc<Offer>,
        phase: Phase,
        standing: &Standing,
    ) -> Result<Option<String>> {
        let (name, content) = (&offer.name, &offer.content);
        let (placed, worker) = (standing.placements.get(name), standing.workers.get(name));
        let anothers = placed.filter(|placed| standing.is_anothers(placed));
        let folder = self.folder.clone().filter(|_| source.declaration.is_none());
        let own = Placement {
            content: content.clone(),
            source: source.to_string(),
            folder,
            node: self.engine.bridges.this_node(),
        };
        let is_placed = placed.is_some_and(|placed| placed.content == *content);
        match worker {
            None if placed.is_some() && phase == Phase::Settled => {
                return Ok(Some(format!(
                    "worker \"{name}\" was deleted; remove this source too, or the next start deploys it again"
                )));
            }
            Some(_) if is_placed && (anothers.is_some() || placed == Some(&own)) => return Ok(None),
            Some(_) if is_placed => {}
            Some(worker)
                if anothers.is_some()
                    && phase != Phase::Changed
                    && worker.definition.versions.iter().any(|version| content.is(version)) =>
            {
                return Ok(Some(format!(
                    "another running node has deployed a different file for worker \"{name}\"; give every node the same one"
                )));
            }
            _ => self.deploy(source, offer).await?,
        }
        placements::save(&self.engine, name, &own).await.map(|()| None)
    }

    async fn deploy(&self, source: &Source, offer: &Offer) -> Result<()> {
        let (file, environment) = (source.clone(), self.environment.clone());
        let (current, component) = spawn_blocking(move || file.read(&environment)).await??;
        ensure!(current == *offer, "the file changed while it was being deployed");
        let upload = Upload { component, manifest: Some(current.manifest), dry_run: false, rollout: None };
        let deployment = self.engine.workers.deploy(&Name::default_namespace(), &offer.name, upload).await?;
        let (worker, version) = (&offer.name, deployment.worker.version.number);
        tracing::info!(%worker, version, %source, "deployed");
        self.engine.bridges.health.record(
            NAME,
            &source.to_string(),
            "deployed",
            1,
            format!("{worker} version {version}"),
        );
        Ok(())
    }
}
