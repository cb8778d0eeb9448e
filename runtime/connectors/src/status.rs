//! How a connection is doing, from its state and from the jobs that follow its channels.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wharfie_engine::{Connection, JobSummary, Result};
use wharfie_model::{
    content::ContentPolicy,
    id::JobId,
    job::JobState,
    life::Fate,
    manifest::Stage,
    name::Scope,
    status::{Finding, Kind, Severity},
    time::Time,
};

use crate::{
    Connectors,
    notes::{self, CHANNELS, Count, FAULT, Notes, Place},
    policy_of,
    progress::{Progress, Window},
    watch::{CHANNELS_AT_ONCE, Watch},
};

/// How many channels a status lists.
const CHANNELS_SHOWN: usize = 100;
/// How many connections are looked into for findings. Each takes several reads.
const MOST_SUSPECTS: usize = 20;

/// How the reading of a connection's source is going.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ContentStatus)]
pub struct Status {
    /// The worst of its channels and its discovery.
    pub health: Health,
    /// When a channel was last read.
    pub last_success: Option<Time>,
    /// The last failure of any of its jobs in the connector's queues, even if that has passed.
    pub last_error: Option<Fault>,
    /// What has been found since the connection was made.
    pub counts: Counts,
    /// How many channels it has.
    pub channel_count: usize,
    /// Up to 100 of them, the worst first.
    pub channels: Vec<ChannelStatus>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = ContentHealth)]
pub enum Health {
    /// It is being read.
    Healthy,
    /// Its first page is yet to come.
    Starting,
    /// It waits for the destination to catch up.
    Backlogged,
    /// The source has asked to be left alone.
    Throttled,
    /// A call has failed, and will be tried again.
    Retrying,
    /// A delivery or a fetch is a dead letter, in the last page that had items or in one still on its way.
    Undelivered,
    /// Its job has ended. It goes on when that is retried, or the connection is synced or changed.
    Failed,
    /// The connection is disabled, lacks consent or a destination, or has submission switched off.
    Paused,
}

/// A failure of one of the pipeline's jobs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ContentFault)]
pub struct Fault {
    /// When.
    pub at: Time,
    /// The job.
    pub job: JobId,
    /// The id of the channel that it was about.
    pub channel: Option<String>,
    /// What went wrong.
    pub message: String,
}

/// How many of each thing a connection has handed to its destination, or left out.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ContentCounts)]
pub struct Counts {
    /// Versions of records.
    pub records: u64,
    /// Versions of aggregations.
    pub aggregations: u64,
    /// Audit events.
    pub audit_events: u64,
    /// Removals.
    pub removals: u64,
    /// Binaries that were fetched.
    pub binaries: u64,
    /// Binaries that were too large, or gone.
    pub skipped_binaries: u64,
    /// Records that a filter left out.
    pub filtered: u64,
    /// Items that became dead letters.
    pub bad_items: u64,
    /// Records that were destroyed in the source, or found gone.
    pub disposals: u64,
}

/// How the reading of one channel is going.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChannelStatus {
    /// What the source knows it by.
    pub id: String,
    /// What people call it.
    pub title: String,
    /// How it is doing.
    pub health: Health,
    /// The job that follows it.
    pub job: JobId,
    /// Why that job failed or waits, or why an item is undelivered.
    pub error: Option<String>,
    /// When it was last read.
    pub last_success: Option<Time>,
    /// When it is next read, if that is later.
    pub next_poll: Option<Time>,
    /// Whether the source had more when it was last read.
    pub has_more: bool,
    /// How many of its items have yet to arrive.
    pub pending: u32,
    /// Whether it has binaries that wait to be switched on.
    pub holds_binaries: bool,
}

impl Connectors {
    /// How the connection is doing, if its worker is a connector.
    pub async fn status(&self, connection: &Connection) -> Result<Option<Status>> {
        let Ok(worker) = self.connector(connection) else { return Ok(None) };
        let (scope, policy) = (Notes::of(connection).scope, policy_of(connection, &worker));
        let discovery = self.watched(&scope, &[Place::of(None).watch], &policy).await?.pop();
        let mut health = discovery.map_or(Health::Starting, |discovery| discovery.health);
        let (mut channels, mut channel_count, mut last_success, mut after) = (Vec::new(), 0, None, None);
        loop {
            let page = self.sources.keys(&scope, CHANNELS, after.as_deref(), CHANNELS_AT_ONCE).await?;
            for channel in self.watched(&scope, &page.keys, &policy).await? {
                (health, last_success) = (health.max(channel.health), last_success.max(channel.last_success));
                channel_count += 1;
                channels.push(channel);
            }
            channels.sort_by(|one, other| other.health.cmp(&one.health).then_with(|| one.id.cmp(&other.id)));
            channels.truncate(CHANNELS_SHOWN);
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        if !(connection.definition.is_open() && policy.submits) {
            health = Health::Paused;
        }
        let last_error = notes::value(self.engine.bridges.state(&scope, FAULT).await?.as_ref())?;
        Ok(Some(Status {
            health,
            last_success,
            last_error,
            counts: self.counts(&scope).await?,
            channel_count,
            channels,
        }))
    }

    /// Those of `connections` that fail to read, among the ones that have had a failure most recently.
    pub async fn findings(&self, connections: &[Arc<Connection>]) -> Result<Vec<Finding>> {
        let scopes = Vec::from_iter(connections.iter().map(|connection| connection.scope()));
        let faults = self.sources.states(&Vec::from_iter(scopes.iter().map(|scope| (scope, FAULT)))).await?;
        let mut suspects = Vec::new();
        for (connection, entry) in connections.iter().zip(&faults) {
            suspects.extend(notes::value::<Fault>(entry.as_ref())?.map(|fault| (connection, fault)));
        }
        suspects.sort_by_key(|(_, fault)| Reverse(fault.at));
        let mut findings = Vec::new();
        for (connection, fault) in suspects.into_iter().take(MOST_SUSPECTS) {
            let name = &connection.name;
            let (trouble, remedy) = match self.status(connection).await?.map(|status| status.health) {
                Some(Health::Retrying) => ("its reads fail, and are being retried", "show"),
                Some(Health::Undelivered) => ("some of its items were not delivered", "show"),
                Some(Health::Failed) => ("it has stopped reading", "sync"),
                _ => continue,
            };
            let detail = format!("{trouble}; its last error was {}", wharfie_model::quoted(&fault.message));
            let remedy = format!("mend the cause, and run `wharfie connections {remedy} {name}`");
            let finding = Finding::new(Severity::Warning, Kind::Connection, detail, remedy);
            findings.push(finding.about(name).within(&connection.namespace));
        }
        Ok(findings)
    }

    async fn counts(&self, scope: &Scope) -> Result<Counts> {
        use Count::{
            Aggregations, AuditEvents, BadItems, Binaries, Disposals, Filtered, Records, Removals, SkippedBinaries,
        };
        let all =
            [Records, Aggregations, AuditEvents, Removals, Binaries, SkippedBinaries, Filtered, BadItems, Disposals];
        let entries = self.read(scope, &all.map(Count::key)).await?;
        let count = |count: Count| notes::value(entries[count as usize].as_ref()).map(Option::unwrap_or_default);
        Ok(Counts {
            records: count(Records)?,
            aggregations: count(Aggregations)?,
            audit_events: count(AuditEvents)?,
            removals: count(Removals)?,
            binaries: count(Binaries)?,
            skipped_binaries: count(SkippedBinaries)?,
            filtered: count(Filtered)?,
            bad_items: count(BadItems)?,
            disposals: count(Disposals)?,
        })
    }

    /// The watches under `keys`. Discovery shows as a channel with no name.
    async fn watched(&self, scope: &Scope, keys: &[String], policy: &ContentPolicy) -> Result<Vec<ChannelStatus>> {
        let entries = self.read(scope, keys).await?;
        let watches = entries.iter().flatten().map(|entry| notes::decode(&entry.value));
        let watches: Vec<Watch> = watches.collect::<Result<_>>()?;
        let jobs = self.sources.summaries(&Vec::from_iter(watches.iter().map(|watch| watch.job))).await?;
        let jobs: HashMap<_, _> = jobs.iter().map(|summary| (summary.job.id, summary)).collect();
        let places = watches.iter().map(|watch| Place::of(watch.channel.as_ref().map(|channel| &*channel.id)));
        let details = self.read(scope, &Vec::from_iter(places.flat_map(|place| [place.progress, place.held]))).await?;

        let mut statuses = Vec::with_capacity(watches.len());
        for (watch, [progress, held]) in watches.into_iter().zip(details.as_chunks().0) {
            let mut progress: Progress = notes::value(progress.as_ref())?.unwrap_or_default();
            let pending = progress.window.recount(&self.sources).await?;
            let job = jobs.get(&watch.job).copied();
            let troubles = [self.trouble(scope, job).await?, self.undelivered(scope, &progress.window).await?];
            let (health, error) = match troubles.into_iter().flatten().max() {
                Some((health, error)) => (health, error),
                None if progress.window.is_full(policy.max_pending) => (Health::Backlogged, None),
                None if progress.read_at.is_none() => (Health::Starting, None),
                None => (Health::Healthy, None),
            };
            let standing = job.and_then(|job| job.fate.standing()).filter(|job| job.state == JobState::Scheduled);
            let (id, title) = watch.channel.map(|channel| (channel.id, channel.title)).unwrap_or_default();
            statuses.push(ChannelStatus {
                id,
                title,
                health,
                job: watch.job,
                error,
                last_success: progress.read_at,
                next_poll: standing.map(|job| job.due_at),
                has_more: progress.cursor.has_more(),
                pending,
                holds_binaries: held.is_some(),
            });
        }
        Ok(statuses)
    }

    /// Why an item of these pages has not arrived. Bad items, which die in the queue that read them, are only counted.
    async fn undelivered(&self, scope: &Scope, pages: &Window) -> Result<Option<(Health, Option<String>)>> {
        let Ok(own) = self.sources.queue(&scope.namespace, &Stage::Sync.queue(&scope.worker)) else { return Ok(None) };
        let Some(dead) = pages.dead_letter(&self.sources, own.id()).await? else { return Ok(None) };
        let cause = self.sources.summaries(&[dead]).await?.first().and_then(trouble_of).and_then(|(_, error)| error);
        Ok(cause.map(|cause| (Health::Undelivered, Some(format!("{dead} is a dead letter: {cause}")))))
    }

    /// What keeps the job that has a watch from reading, or the earlier job that it waits behind.
    async fn trouble(&self, scope: &Scope, job: Option<&JobSummary>) -> Result<Option<(Health, Option<String>)>> {
        let Some(job) = job else { return Ok(Some((Health::Failed, Some("its job was deleted".into())))) };
        if job.fate.state() != JobState::Blocked {
            return Ok(trouble_of(job));
        }
        let blocked = self.engine.jobs.get(&scope.namespace, job.job.id, None).await?;
        let head = blocked.waiting_for.and_then(|hindrance| hindrance.job);
        Ok(self.sources.summaries(head.as_slice()).await?.first().and_then(trouble_of))
    }
}

fn trouble_of(job: &JobSummary) -> Option<(Health, Option<String>)> {
    match &job.fate {
        // The watch has changed hands since it was read.
        Fate::Finished(finished) if finished.state == JobState::Done => None,
        Fate::Finished(finished) => Some((Health::Failed, finished.error.clone())),
        Fate::Unfinished(standing) if standing.tally.is_throttled => Some((Health::Throttled, job.last_error.clone())),
        Fate::Unfinished(standing) if standing.tally.failures > 0 => Some((Health::Retrying, job.last_error.clone())),
        Fate::Unfinished(_) => None,
    }
}
