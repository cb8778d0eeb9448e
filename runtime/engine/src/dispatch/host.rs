//! What one run's guest can ask of the engine, and what the engine notes of the run.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use wharfie_model::{
    BadInput,
    attempt::{Outcome, Progress},
    change::{Change, Effects, Refusal},
    connection::CONNECTION_HEADER,
    id::{JobId, Lease},
    job::{Body, Job, JobOptions, NewJob},
    life::Event,
    manifest::{OUTBOX_SUFFIX, SENDER_HEADER},
    name::Scope,
    quoted,
    state::{Entry, KeyPage, StateChange, Version},
    time::Time,
};
use wharfie_outbound::oauth::Bearer;
use wharfie_sandbox::{Host, Outside, Refused, TaskRun, Unavailable};
use wharfie_store::{Store, StoreError};

use super::{
    Dispatch,
    resident::{Grants, Resident},
    runner::Reports,
    steps::RunSteps,
    turns::HeldTurns,
    unpaced::unpaced,
};
use crate::{Connection, blobs::StorageNotes, traces::Span};

pub(super) struct AttemptHost {
    pub dispatch: Arc<Dispatch>,
    pub resident: Arc<Resident>,
    /// The connection that the job runs as.
    pub connection: Option<Arc<Connection>>,
    pub scope: Scope,
    pub turns: HeldTurns,
    pub job: Arc<Job>,
    /// Absent for a reply, whose job is stored nowhere.
    pub hold: Option<Hold>,
    /// Taken on first use, so that one run sees one set of secrets.
    grants: OnceLock<Arc<Grants>>,
    pub steps: OnceLock<Box<RunSteps>>,
    pub notes: Mutex<Notes>,
    /// Set as the run begins, if it is traced.
    pub span: OnceLock<Box<Span>>,
}

/// This node's hold on a stored job.
pub(super) struct Hold {
    pub lease: Lease,
    pub round: u32,
    /// How many steps the job has on record. Absent if it can have none.
    pub steps: Option<u32>,
    pub reports: Arc<Reports>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub reads: Vec<(String, Option<Version>)>,
    /// Those of the reads that were found stale before an outside write.
    pub stale: Vec<String>,
    is_recorded: bool,
    /// An upstream whose last answer was to ask for a pause, and the end of that.
    pub pause: Option<(String, Time)>,
    /// Absent until it writes a blob.
    pub storage: Option<StorageNotes>,
    /// The customer's tokens that its calls have had.
    bearers: Vec<Bearer>,
}

impl AttemptHost {
    pub fn new(
        dispatch: Arc<Dispatch>,
        resident: Arc<Resident>,
        connection: Option<Arc<Connection>>,
        job: Arc<Job>,
        hold: Option<Hold>,
    ) -> Arc<Self> {
        let scope = Scope { connection: job.connection.clone(), ..resident.scope() };
        let (turns, grants, steps, notes, span) = Default::default();
        Arc::new(Self { dispatch, resident, connection, scope, turns, job, hold, grants, steps, notes, span })
    }

    pub fn grants(&self) -> &Grants {
        self.grants.get_or_init(|| self.resident.grants(&self.dispatch.world, self.connection.as_ref()))
    }

    /// Keeps a crash from going uncounted once the run has had an effect, and keeps a run whose
    /// reads are stale from having one.
    pub async fn record_and_check_reads(&self) -> Result<(), Unavailable> {
        let store = &self.dispatch.store;
        let (reads, is_recorded) = {
            let notes = self.notes.lock();
            (notes.reads.clone(), notes.is_recorded || !store.defers_claims())
        };
        let state = (!reads.is_empty()).then(|| StateChange { scope: self.scope.clone(), reads, writes: Vec::new() });
        let checks = Effects { state: state.map(Box::new), ..Effects::default() };
        let change = match self.hold.as_ref().filter(|_| !is_recorded) {
            Some(hold) => Change::Job(
                self.job.reference(),
                Event::Held(hold.lease, store.claim_lapses_at(store.now()), None),
                checks,
            ),
            None if checks.is_empty() => return Ok(()),
            None => Change::Apply(checks),
        };
        let verdict = store.commit(change).await.map_err(|error| self.unavailable(&error))?;
        let mut notes = self.notes.lock();
        notes.is_recorded |= verdict.is_ok();
        if let Err(Refusal::Conflict(keys)) = &verdict {
            notes.stale.clone_from(keys);
        }
        verdict.map(drop).map_err(|_| Unavailable)
    }

    /// Notes whether `target`'s latest answer was to ask for a pause `until` some time.
    pub fn note_pause(&self, target: &str, until: Option<Time>) {
        let pause = &mut self.notes.lock().pause;
        match until {
            Some(until) => *pause = Some((target.to_owned(), until)),
            None => _ = pause.take_if(|(paused, _)| paused == target),
        }
    }

    /// Notes a token, to be masked in what the run leaves.
    pub fn note_bearer(&self, bearer: &Bearer) {
        let bearers = &mut self.notes.lock().bearers;
        if !bearers.iter().any(|known| Arc::ptr_eq(&known.token, &bearer.token)) {
            bearers.push(bearer.clone());
        }
    }

    /// The keys whose staleness stopped the run, if that is what did.
    pub fn stale_keys(&self) -> Option<Vec<String>> {
        Some(std::mem::take(&mut self.notes.lock().stale)).filter(|keys| !keys.is_empty())
    }

    /// Masks the secrets in what a run has left, and lays a failure at the door of the upstream that
    /// asked for a pause. Gives what is to commit with the outcome.
    pub fn settle(&self, run: &mut TaskRun) -> Effects {
        self.mask_values(&self.job, run);
        run.logs.iter_mut().for_each(|line| self.mask(&mut line.message));
        let storage = self.notes.lock().storage.take();
        storage.iter().for_each(|storage| storage.release_all_but(&run.blobs, &self.dispatch.store));
        match &mut run.outcome {
            Some(Outcome::Retry(error) | Outcome::Fatal(error)) => {
                self.mask(error);
                if let Some((target, until)) = self.notes.lock().pause.take() {
                    let error = format!(
                        "upstream \"{target}\" asked for a pause until {until}, and the attempt failed: {error}"
                    );
                    run.outcome = Some(Outcome::Throttled { delay: until.since(self.now()), error });
                }
                if let Some(storage) = storage.filter(|_| self.hold.is_some()) {
                    run.outcome = storage.wait(self.now()).or(run.outcome.take());
                }
            }
            Some(Outcome::Abandon(reason)) => self.mask(reason),
            _ => {}
        }
        let state = std::mem::take(&mut run.state).into_change(&self.scope).map(Box::new);
        Effects { jobs: std::mem::take(&mut run.jobs), state, blobs: std::mem::take(&mut run.blobs), flow: None }
    }

    pub fn mask(&self, text: &mut String) {
        if self.resident.has_secrets || self.connection.as_ref().is_some_and(|it| !it.definition.secrets.is_empty()) {
            self.grants().mask.apply(text);
        }
        self.notes.lock().bearers.iter().flat_map(|it| [&it.token.mask, &it.mask]).for_each(|mask| mask.apply(text));
    }

    /// The masks of every secret and token that the run may have seen.
    pub fn masks(&self) -> Vec<wharfie_outbound::Mask> {
        let (own, notes) = (&self.grants().mask, self.notes.lock());
        notes.bearers.iter().flat_map(|it| [&it.token.mask, &it.mask]).chain([own]).cloned().collect()
    }

    /// Reads the store for the guest.
    pub async fn read<T: Send + 'static, F>(&self, read: impl FnOnce(Store) -> F) -> Result<T, Unavailable>
    where
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        unpaced(&self.dispatch.store, read).await.map_err(|error| self.unavailable(&error))
    }

    pub fn unavailable(&self, error: &StoreError) -> Unavailable {
        tracing::warn!(namespace = %self.scope.namespace, job = %self.job.id, "stopping an attempt at no cost to its job, because the store fails: {error}");
        Unavailable
    }
}

#[async_trait]
impl Host for AttemptHost {
    fn now(&self) -> Time {
        self.dispatch.store.now()
    }

    fn idempotency_key(&self) -> String {
        let round = self.hold.as_ref().map_or(0, |hold| hold.round);
        match &self.job.relay {
            Some(relay) => format!("{}-{round}", relay.identity),
            None => format!("{:016x}-{:016x}-{round}", self.dispatch.store.installation(), self.job.id.0),
        }
    }

    fn report_progress(&self, mut progress: Progress) {
        if let Some(hold) = &self.hold {
            self.mask(&mut progress.message);
            hold.reports.set(progress);
        }
    }

    async fn read_state(&self, key: &str) -> Result<Option<Entry>, Unavailable> {
        let manifest = &self.resident.worker.manifest;
        self.before_reading(|held, _| held.writes_to(key)).await?;
        self.dispatch.turns.take_before_read(&self.scope, key, &self.turns, manifest.limits.timeout / 4).await;
        let entry = self.dispatch.store.state(&self.scope, key).await.map_err(|error| self.unavailable(&error))?;
        if !manifest.upstreams.is_empty() {
            self.notes.lock().reads.push((key.to_owned(), entry.as_ref().map(|entry| entry.version)));
        }
        Ok(entry)
    }

    async fn list_state(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KeyPage, Unavailable> {
        self.before_reading(|held, _| held.writes_under(prefix)).await?;
        let (scope, prefix, after) = (self.scope.clone(), prefix.to_owned(), after.map(str::to_owned));
        self.read(|store| async move { store.state_keys(&scope, &prefix, after.as_deref(), limit).await }).await
    }

    fn prepare_job(&self, queue: &str, payload: Body, options: JobOptions) -> Result<NewJob, Refused> {
        if !self.resident.worker.manifest.may_enqueue_to(queue) {
            let queue = quoted(queue);
            return Err(Refused::Denied(format!(
                "worker \"{}\" may not enqueue to {queue}; to allow it, add to its manifest:\n[allow]\nqueues = [{queue}]",
                self.scope.worker
            )));
        }
        let known = self.dispatch.definitions.known(&self.scope.namespace);
        let target = known.and_then(|known| Ok(known.declared_queue(queue)?.id()));
        let target = target.map_err(|missing| Refused::Undeclared(missing.to_string()))?;
        let (store, now) = (&self.dispatch.store, self.now());
        let mut options = JobOptions { connection: None, ..options };
        // A guest may pass on the headers that it was given, but only the host vouches for this one.
        options.headers.remove(CONNECTION_HEADER);
        match &self.job.connection {
            Some(name) if !self.resident.worker.manifest.queues.contains_key(queue) => {
                options.headers.insert(CONNECTION_HEADER.into(), name.to_string());
            }
            own => options.connection.clone_from(own),
        }
        if queue.ends_with(OUTBOX_SUFFIX) {
            // A bridge reads a job without claiming it, and would send the old payload and drop the new.
            if options.replace {
                let cause = "a job in an outbox cannot be replaced, since it may be on its way; leave `replace` out";
                return Err(BadInput::Invalid(cause.into()).into());
            }
            options.headers.insert(SENDER_HEADER.into(), self.scope.worker.to_string());
        }
        if let Some(span) = self.span.get() {
            span.adopt(&mut options.headers);
        }
        let lineage = self.hold.is_some().then(|| self.job.lineage_of_children());
        Ok(NewJob::new(JobId(store.mint(now)), target, payload, options, lineage, now)?)
    }

    fn circle(&self) -> Option<wharfie_sandbox::Circle> {
        Some(self.grants().circle)
    }

    fn steps(&self) -> Option<&dyn wharfie_sandbox::Steps> {
        self.hold.as_ref()?.steps.map(|_| self as _)
    }

    fn outside(&self) -> &dyn Outside {
        self
    }
}
