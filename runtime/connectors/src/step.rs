//! One run of a pipeline job: what every kind of work shares.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use wharfie_engine::{Connection, Error, SourceHandler, SourceRun};
use wharfie_model::{
    attempt::Outcome,
    change::{Change, Effects},
    content::{BackOffScope, ContentOptions, ContentPolicy, SourceAnswer, SourceCall},
    cut,
    job::Body,
    manifest::Stage,
    name::Scope,
    quoted,
    state::{Entry, Write},
    time::Time,
};

use crate::{
    Connectors, Fault,
    notes::{FAULT, Notes, Place},
    policy_of,
    work::Work,
};

/// Present in a connection's state, or in its connector's, while the source wants all of it left alone.
const PAUSE: &str = "\0pause";
/// A source that asks for more is asked again after this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// Bytes kept of a connection's last error.
const FAULT_BYTES: usize = 2048;

pub struct Step<'r, 'a> {
    pub connectors: &'r Connectors,
    pub run: &'r mut SourceRun<'a>,
    pub connection: Arc<Connection>,
    pub policy: ContentPolicy,
    /// The id of the channel that the job is about.
    pub channel: Option<String>,
    pub place: Place,
    /// What commits if the run goes to its end.
    pub notes: Notes,
}

/// Why a run ends early: with this outcome, or with none if its job is to go back unspent.
pub struct Halt(Option<Outcome>);

pub type Flow<T = Outcome> = Result<T, Halt>;

impl From<Outcome> for Halt {
    fn from(outcome: Outcome) -> Self {
        Self(Some(outcome))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Store(_) | Error::Unavailable(_) => None,
            Error::Bad(_) | Error::Internal(_) => Some(Outcome::Fatal(error.to_string())),
            _ => Some(Outcome::Retry(error.to_string())),
        })
    }
}

/// The outcome of a job that has done what `result` says.
pub fn done(result: &str) -> Outcome {
    Outcome::Done(Body::json(serde_json::Value::from(result).to_string()))
}

/// The outcome of a job that keeps what it knows in state.
pub fn again(delay: Duration) -> Outcome {
    Outcome::Again { delay, checkpoint: Bytes::new() }
}

/// What to make of an answer that does not go on with `what` the connector was asked to do.
pub fn misfit(what: &str, answer: &SourceAnswer) -> Halt {
    Halt::from(Outcome::Fatal(match answer {
        SourceAnswer::Unsupported => format!("the connector cannot {what}; implement that, deploy it and retry"),
        _ => format!("the connector was asked to {what}, and gave an answer that belongs to another call"),
    }))
}

#[async_trait]
impl SourceHandler for Connectors {
    async fn handle(&self, run: &mut SourceRun<'_>) -> Option<(Outcome, Effects)> {
        let (mut step, work) = match Step::begin(self, run) {
            Ok(begun) => begun,
            Err(Halt(outcome)) => return Some((outcome?, Effects::default())),
        };
        let outcome = match step.work(work).await {
            Ok(outcome) => return Some((outcome, step.notes.into_effects())),
            Err(Halt(outcome)) => outcome?,
        };
        let mut notes = Notes::of(&step.connection);
        if let Outcome::Retry(error) | Outcome::Fatal(error) = &outcome {
            let (at, job, message) = (self.now(), step.run.job().id, cut(&**error, FAULT_BYTES));
            notes.set(FAULT, &Fault { at, job, channel: step.channel, message });
        }
        Some((outcome, notes.into_effects()))
    }
}

impl<'r, 'a> Step<'r, 'a> {
    /// A notification has no [`Work`]: its payload is the source's.
    fn begin(connectors: &'r Connectors, run: &'r mut SourceRun<'a>) -> Flow<(Self, Option<Work>)> {
        let (worker, job, queue) = (run.worker().clone(), run.job().clone(), run.queue().clone());
        let Some(connection) = run.connection().cloned() else {
            let name = &worker.manifest.name;
            return Err(Halt::from(Outcome::Fatal(format!(
                "a job in queue \"{queue}\" must run as a connection; give it `connection`, \
                 or send the hook to /hooks/{name}@CONNECTION/HOOK"
            ))));
        };
        let is_notification = worker.manifest.stage_of(&queue) == Some(Stage::Notify);
        let work = (!is_notification).then(|| serde_json::from_slice::<Work>(&job.payload.bytes));
        let work = work.transpose().map_err(|_| {
            Outcome::Fatal(format!(
                "queue \"{queue}\" takes only the pipeline's own jobs; use `wharfie connections` to ask for one"
            ))
        })?;
        let policy = policy_of(&connection, &worker);
        let own = &connection.definition.content.options;
        if sets_retries(own) {
            run.retry = worker.manifest.stage_of(&queue).map_or(policy.retry, |stage| policy.retry_in(stage));
        }
        let channel = work.as_ref().and_then(Work::channel).map(str::to_owned);
        let (place, notes) = (Place::of(channel.as_deref()), Notes::of(&connection));
        Ok((Self { connectors, run, connection, policy, channel, place, notes }, work))
    }

    async fn work(&mut self, work: Option<Work>) -> Flow {
        match work {
            None => self.notify().await,
            Some(Work::Wake { is_urgent, after }) => self.wake_all(is_urgent, after).await,
            Some(Work::Discover | Work::Sync { .. }) => self.poll().await,
            Some(Work::BackfillAll { from, to }) => self.backfill_all(from, to).await,
            Some(Work::Backfill { from, to, .. }) => self.backfill(from, to).await,
            Some(Work::Fetch { binary, .. }) => self.fetch(binary).await,
            Some(Work::Dispose { record }) => self.dispose(record).await,
            Some(Work::Reject { item, .. }) => {
                Err(Outcome::Fatal(format!("item {} was left out: {}", quoted(&item.id), item.cause)).into())
            }
        }
    }

    pub fn enqueue(&mut self, work: &Work) -> Flow<()> {
        self.notes.jobs.push(self.connectors.job(&self.connection, work)?);
        Ok(())
    }

    /// Reads `keys` before a call to the source, and in the same trip the end of any pause.
    pub async fn look<const N: usize>(&self, keys: [&str; N]) -> Flow<([Option<Entry>; N], Option<Time>)> {
        let (own, shared) = (&self.notes.scope, self.shared_scope());
        let pauses = [(own, &*self.place.pause), (own, PAUSE), (&shared, PAUSE)];
        let keys = Vec::from_iter(keys.into_iter().map(|key| (own, key)).chain(pauses));
        let mut entries = self.connectors.sources.states(&keys).await?.into_iter();
        let wanted = std::array::from_fn(|_| entries.next().flatten());
        Ok((wanted, entries.flatten().filter_map(|pause| pause.expires_at).max()))
    }

    /// Calls the source, unless it is `paused_until` some time. Its asking for a pause ends the run.
    pub async fn call(&mut self, call: SourceCall, paused_until: Option<Time>) -> Flow<SourceAnswer> {
        let until = match paused_until {
            Some(until) => until,
            None => match self.run.call(call).await.map_err(Halt)? {
                SourceAnswer::BackOff(scope, length) => self.pause(scope, length.min(LONGEST_PAUSE)).await?,
                answer => return Ok(answer),
            },
        };
        let error = format!("the source asked to be left alone until {until}");
        Err(Outcome::Throttled { delay: until.since(self.connectors.now()), error }.into())
    }

    async fn pause(&self, scope: BackOffScope, length: Duration) -> Result<Time, Error> {
        let (scope, key) = match scope {
            BackOffScope::Channel => (self.notes.scope.clone(), &*self.place.pause),
            BackOffScope::Connection => (self.notes.scope.clone(), PAUSE),
            BackOffScope::Connector => (self.shared_scope(), PAUSE),
        };
        let (bridges, until) = (&self.connectors.engine.bridges, self.connectors.now() + length);
        if bridges.state(&scope, key).await?.and_then(|pause| pause.expires_at) < Some(until) {
            let pause = Write::Set { value: Bytes::new(), expires_in: Some(length) };
            bridges.commit(Change::write(scope, key.to_owned(), pause)).await??;
        }
        Ok(until)
    }

    fn shared_scope(&self) -> Scope {
        Scope { connection: None, ..self.notes.scope.clone() }
    }

    /// Puts the job off while it waits for something that began at `since`: the longer that has
    /// taken, the less often it looks.
    pub fn bide(&self, since: Time) -> Halt {
        let delay = self.connectors.now().since(since) / 8;
        Outcome::Snooze(delay.clamp(Duration::from_millis(20), Duration::from_secs(10))).into()
    }
}

/// Whether a connection has a say in its retries. If not, the policy of each queue stands.
fn sets_retries(options: &ContentOptions) -> bool {
    options.retry_on_failure.or(options.exponential_retry_delay).is_some()
        || options.retry_delay.or(options.max_retry_delay).is_some()
        || options.max_retries.is_some()
}
