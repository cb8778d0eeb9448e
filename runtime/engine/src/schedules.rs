//! Turns schedules' ticks into jobs.
//!
//! What has been done for a schedule is one key of state, which commits with the tick's job and only
//! if it is unchanged. So any number of nodes may try, and each tick makes one job.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    BadInput,
    change::{Change, Effects, Refusal},
    id::JobId,
    job::{JobOptions, NewJob},
    name::{Name, Scope},
    quota::STORAGE_PAUSE,
    schedule::{MISSED_AFTER, Missed, Overlap, Schedule},
    state::{Draft, Write},
    time::Time,
};
use wharfie_store::Store;

use crate::{
    Error, Hold, Result,
    catalog::{Namespace, Worker, not_found},
    definitions::Definitions,
};

/// How many missed ticks one commit makes up for.
const TICKS_PER_COMMIT: usize = 1_000;
/// Their ticks share commits.
const SCHEDULES_AT_ONCE: usize = 64;
const NEXT_TIMES_SHOWN: usize = 5;
/// The clock is looked at this often even when no tick is near, since it may be set.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Reads schedules and runs them.
#[derive(Clone)]
pub struct Schedules {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
}

/// A schedule and how it stands.
pub struct ScheduleStatus {
    /// Its worker.
    pub worker: Name,
    /// Its name in that worker's manifest.
    pub name: Name,
    /// What the manifest says.
    pub schedule: Schedule,
    /// Its next few ticks.
    pub next: Vec<Time>,
    /// What has been done for it.
    pub history: ScheduleHistory,
}

/// What has been done for a schedule. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScheduleHistory {
    /// The last tick that was dealt with, whether or not it ran.
    pub last_tick: Option<Time>,
    /// The last job that it made.
    pub last_job: Option<JobId>,
    /// How many ticks made no job because the one before was unfinished.
    pub skipped: u64,
    /// The last of those.
    pub last_skipped: Option<Time>,
}

/// One schedule of one worker.
#[derive(Clone, Copy)]
struct Entry<'a> {
    worker: &'a Worker,
    name: &'a Name,
    schedule: &'a Schedule,
}

impl Entry<'_> {
    fn all_of(worker: &Worker) -> impl Iterator<Item = Entry<'_>> {
        worker.manifest.schedules.iter().map(move |(name, schedule)| Entry { worker, name, schedule })
    }

    fn address(self) -> usize {
        std::ptr::from_ref(self.schedule).addr()
    }

    fn since(self) -> Time {
        self.worker.definition.schedules.get(self.name).map_or(self.worker.version.created_at, |(_, since)| *since)
    }

    fn tick_after(self, time: Time) -> Option<Time> {
        self.schedule.timing.after(time, self.since())
    }

    fn scope(self) -> Scope {
        Scope::reserved(self.worker.namespace.clone(), self.worker.manifest.name.clone(), "schedules")
    }
}

impl Schedules {
    /// Every schedule, or those of one worker, by worker and name.
    pub async fn list(&self, namespace: &Name, worker: Option<&str>) -> Result<Vec<ScheduleStatus>> {
        let known = self.definitions.current(namespace).await?;
        let workers = match worker {
            Some(name) => vec![known.worker(name)?],
            None => known.reached_workers().collect(),
        };
        let mut statuses = Vec::new();
        for entry in Vec::from_iter(workers.into_iter().flat_map(|worker| Entry::all_of(worker))) {
            let next = std::iter::successors(entry.tick_after(self.store.now()), |tick| entry.tick_after(*tick));
            statuses.push(ScheduleStatus {
                worker: entry.worker.manifest.name.clone(),
                name: entry.name.clone(),
                schedule: entry.schedule.clone(),
                next: next.take(NEXT_TIMES_SHOWN).collect(),
                history: self.history(entry).await?.0,
            });
        }
        Ok(statuses)
    }

    /// Makes a job as a tick would. Unless overlap is allowed, it waits for the one before it.
    pub async fn run_now(&self, namespace: &Name, worker: &str, name: &str, connection: Option<&str>) -> Result<JobId> {
        let known = self.definitions.current(namespace).await?;
        known.check_active(namespace)?;
        let worker = known.worker(worker)?;
        let entry = Entry::all_of(worker).find(|entry| **entry.name == *name);
        let entry = entry.ok_or_else(|| {
            not_found("schedule", name, worker.manifest.schedules.keys(), "declare it in the manifest")
        })?;
        if entry.schedule.is_per_connection && connection.is_none() {
            let cause =
                format!("schedule \"{name}\" runs once for each connection; name the `connection` to run it as");
            return Err(BadInput::Invalid(cause).into());
        }
        let connection = connection.map(|name| known.connection_of(&worker.manifest.name, name)).transpose()?;
        let options = JobOptions { connection: connection.map(|it| it.name.clone()), ..JobOptions::default() };
        loop {
            let (history, draft) = self.history(entry).await?;
            let job = self.job(&known, entry, self.store.now(), options.clone())?;
            let id = job.job.id;
            if self.commit(entry, ScheduleHistory { last_job: Some(id), ..history }, draft, vec![job]).await? {
                return Ok(id);
            }
        }
    }

    /// Makes the jobs of ticks as they fall.
    pub(crate) async fn keep_time(&self) {
        let mut catalogs = self.definitions.subscribe();
        // When each schedule next needs a look, by its address. Holding its worker keeps that its own.
        let mut next_looks = HashMap::<usize, (Arc<Worker>, Time)>::default();
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            let (mut before, mut due, now) = (std::mem::take(&mut next_looks), Vec::new(), self.store.now());
            for known in catalog.namespaces.values() {
                for worker in known.workers.values().filter(|worker| worker.hold != Some(Hold::Suspended)) {
                    for entry in Entry::all_of(worker) {
                        match before.remove_entry(&entry.address()) {
                            Some((address, look)) if look.1 > now => _ = next_looks.insert(address, look),
                            _ => due.push((known, worker, entry)),
                        }
                    }
                }
            }
            for due in due.chunks(SCHEDULES_AT_ONCE) {
                let ticks = Vec::from_iter(due.iter().map(|(known, _, entry)| self.look_at(known, *entry)));
                for ((_, worker, entry), next) in due.iter().zip(join_all(ticks).await) {
                    next_looks.insert(entry.address(), (Arc::clone(worker), next));
                }
            }
            let soonest = next_looks.values().map(|(_, next)| next.since(self.store.now())).min();
            _ = tokio::time::timeout(
                soonest.map_or(Duration::MAX, |pause| pause.min(LONGEST_SLEEP)),
                catalogs.changed(),
            )
            .await;
        }
    }

    /// Gives the time to look again, which after a failure is soon.
    async fn look_at(&self, known: &Namespace, entry: Entry<'_>) -> Time {
        self.tick(known, entry).await.unwrap_or_else(|error| {
            let (namespace, worker) = (&entry.worker.namespace, &entry.worker.manifest.name);
            tracing::warn!(%namespace, %worker, schedule = %entry.name, "cannot run a schedule: {error}");
            let pause = match error {
                Error::OverQuota(_, wait) => wait.clamp(LONGEST_SLEEP, STORAGE_PAUSE),
                Error::Forbidden(_) => STORAGE_PAUSE,
                _ => LONGEST_SLEEP,
            };
            self.store.now() + pause
        })
    }

    /// Deals with the ticks that are due, and gives the time to look again.
    async fn tick(&self, known: &Namespace, entry: Entry<'_>) -> Result<Time> {
        let mut most = TICKS_PER_COMMIT;
        loop {
            match self.tick_up_to(known, entry, most).await {
                // Ticks that are all owed only grow in number, so they might never fit under a quota together.
                Err(Error::OverQuota(..) | Error::Forbidden(_)) if most > 1 && entry.schedule.missed == Missed::All => {
                    most /= 10;
                }
                answer => return answer,
            }
        }
    }

    async fn tick_up_to(&self, known: &Namespace, entry: Entry<'_>, most: usize) -> Result<Time> {
        let ((mut history, draft), now) = (self.history(entry).await?, self.store.now());
        let handled = history.last_tick.unwrap_or(Time(0));
        let connections = known.connections_of(&entry.worker.manifest.name);
        let open = Vec::from_iter(connections.filter(|it| entry.schedule.is_per_connection && it.definition.is_open()));
        let most = most.div_ceil(open.len().max(1));
        let Some(due) = entry.schedule.due(handled, entry.since(), now, most) else {
            return Ok(entry.tick_after(handled).unwrap_or(Time::LATEST));
        };
        let last = if let Some(id) = history.last_job { self.store.summary(id).await? } else { None };
        let (mut is_busy, mut jobs) = (last.is_some_and(|job| !job.fate.state().is_finished()), Vec::new());
        for tick in due.ticks {
            let is_owed = entry.schedule.missed == Missed::All && (tick < now.before(MISSED_AFTER) || !jobs.is_empty());
            let may_skip = entry.schedule.overlap == Overlap::Skip && !is_owed;
            if entry.schedule.is_per_connection {
                // Each connection skips for itself: its unfinished job stands for the new one.
                let unique = may_skip.then(|| format!("schedule:{}", entry.name));
                for connection in &open {
                    let (connection, unique) = (Some(connection.name.clone()), unique.clone());
                    jobs.push(self.job(
                        known,
                        entry,
                        tick,
                        JobOptions { connection, unique, ..JobOptions::default() },
                    )?);
                }
            } else if is_busy && may_skip {
                (history.skipped, history.last_skipped) = (history.skipped + 1, Some(tick));
            } else {
                let job = self.job(known, entry, tick, JobOptions::default())?;
                (history.last_job, is_busy) = (Some(job.job.id), true);
                jobs.push(job);
            }
        }
        history.last_tick = Some(due.through);
        let is_made = self.commit(entry, history, draft, jobs).await?;
        Ok(if is_made { entry.tick_after(due.through).unwrap_or(Time::LATEST) } else { now })
    }

    fn job(
        &self,
        known: &Namespace,
        Entry { name, schedule, .. }: Entry<'_>,
        tick: Time,
        options: JobOptions,
    ) -> Result<NewJob> {
        let (label, now) = (format!("schedule:{name}"), self.store.now());
        let options = JobOptions {
            key: (schedule.overlap != Overlap::Allow).then(|| label.clone()),
            tags: vec![label],
            headers: [("schedule".into(), name.to_string()), ("tick".into(), tick.to_string())].into(),
            ..options
        };
        let queue = known.declared_queue(&schedule.queue)?.id();
        Ok(NewJob::new(JobId(self.store.mint(now)), queue, schedule.payload.clone(), options, None, now)?)
    }

    /// The history, and a draft that has read it.
    async fn history(&self, entry: Entry<'_>) -> Result<(ScheduleHistory, Draft)> {
        let stored = self.store.state(&entry.scope(), entry.name).await?;
        let history =
            stored.as_ref().map(|stored| serde_json::from_slice(&stored.value)).transpose().map_err(internal)?;
        let mut draft = Draft::default();
        draft.fetched(entry.name, stored);
        Ok((history.unwrap_or_default(), draft))
    }

    /// Says whether the history was still as it was read.
    async fn commit(
        &self,
        entry: Entry<'_>,
        history: ScheduleHistory,
        mut draft: Draft,
        jobs: Vec<NewJob>,
    ) -> Result<bool> {
        draft.write(
            entry.name,
            Write::Set { value: serde_json::to_vec(&history).map_err(internal)?.into(), expires_in: None },
        )?;
        match self
            .store
            .commit(Change::Apply(Effects {
                jobs,
                state: draft.into_change(&entry.scope()).map(Box::new),
                ..Effects::default()
            }))
            .await?
        {
            Ok(_) => Ok(true),
            Err(Refusal::Conflict(_)) => Ok(false),
            Err(other) => Err(other.into()),
        }
    }
}

fn internal(error: serde_json::Error) -> Error {
    Error::Internal(format!("a schedule's history is malformed: {error}"))
}
