//! Durable steps, sleeps, signals and awaited children. The host keeps the records and does the waiting.

use std::{error::Error as StdError, fmt, iter, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Body, CallError, Context, Error, IntoBody, Options, Result,
    body::{decode, parse_json, unwritable},
    error::Cause,
    host::Host,
};

/// A job that waits or fails runs again from its start, and recalls the steps that it has made. Each
/// method here makes one step, whose `name` is used once in a run.
impl Context {
    /// Runs `body` unless it has finished before, and gives its value, which is kept as JSON. The step
    /// commits once, with the state writes, jobs and blobs made so far.
    ///
    /// If `body` fails and may be retried, the attempt ends here. An [`Error::Fatal`] from this method
    /// is therefore final, and what `body` wrote is discarded: handle it, or pass it on with `?`.
    pub fn step<T: Serialize + DeserializeOwned>(&self, name: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let unreadable = |cause: Cause| Error::from(cause.during("recalling the step", name));
        if let Some(recalled) = self.host.begin_step(name) {
            return decode(&recalled.map_err(Error::Fatal)?).map_err(unreadable);
        }
        // Even the first run gets the value as it was recorded, so that later ones see no other.
        let recorded = body().and_then(|value| {
            let json =
                serde_json::to_vec(&value).map_err(|error| unwritable(error).during("recording the step", name))?;
            Ok((decode(&json).map_err(unreadable)?, json))
        });
        let (message, is_fatal) = match recorded {
            Ok((value, json)) => {
                self.host.finish_step(&json);
                return Ok(value);
            }
            Err(Error::Retry(message)) => (message, false),
            Err(Error::Fatal(message) | Error::BadRequest(message)) => (message, true),
            Err(other @ (Error::Snooze(_) | Error::Abandon(_))) => return Err(other),
        };
        self.host.fail_step(&message, is_fatal);
        Err(Error::Fatal(message))
    }

    /// Waits until `duration` after the job first came here. Meanwhile it holds no sandbox.
    pub fn sleep(&self, name: &str, duration: Duration) {
        self.host.sleep(name, duration);
    }

    /// Waits for the signal `name` and gives its body, or nothing if `timeout` passes first. A signal
    /// that came earlier counts.
    pub fn wait_for_signal(&self, name: &str, timeout: Duration) -> Option<Body> {
        self.host.wait_for_signal(name, timeout)
    }

    /// Adds a job to `queue`, waits for it, and reads its result as JSON. If it ends with no result,
    /// that is an [`Error::Fatal`].
    pub fn call<T: DeserializeOwned>(&self, name: &str, queue: &str, payload: impl IntoBody) -> Result<T> {
        self.call_with(name, queue, payload, &Options::new())
    }

    /// Like [`Self::call`], with a delay, a priority or other options.
    pub fn call_with<T: DeserializeOwned>(
        &self,
        name: &str,
        queue: &str,
        payload: impl IntoBody,
        options: &Options,
    ) -> Result<T> {
        let joined = self.fan_out_with(name, [Child::new(queue, payload)?.options(options.clone())])?;
        let result = joined.results().next().ok_or_else(|| Error::fatal(format!("step {name:?} has no child")))??;
        parse_json(&result.bytes).map_err(|fault| Error::Fatal(format!("the result of step {name:?} {fault}")))
    }

    /// Adds a job to `queue` for each of `payloads`, and waits until all of them have ended.
    pub fn fan_out(
        &self,
        name: &str,
        queue: &str,
        payloads: impl IntoIterator<Item = impl IntoBody>,
    ) -> Result<Joined<'_>, CallError> {
        let children = payloads.into_iter().map(|payload| Child::new(queue, payload));
        self.fan_out_with(name, children.collect::<Result<Vec<_>, _>>()?)
    }

    /// Like [`Self::fan_out`], for children that each have their own queue and options.
    pub fn fan_out_with(&self, name: &str, children: impl IntoIterator<Item = Child>) -> Result<Joined<'_>, CallError> {
        for Child { queue, payload, options } in children {
            self.host.add_child(&queue, payload, &options).map_err(|cause| cause.during("enqueueing to", &queue))?;
        }
        Ok(Joined { counts: self.host.join(name), name: name.into(), host: &self.host })
    }
}

/// A job for [`Context::fan_out_with`] to add.
#[derive(Clone, Debug)]
#[must_use]
pub struct Child {
    queue: String,
    payload: Body,
    options: Options,
}

impl Child {
    /// A plain job. Fails if `payload` cannot be written as JSON.
    pub fn new(queue: &str, payload: impl IntoBody) -> Result<Self, CallError> {
        let payload = payload.into_body().map_err(|error| unwritable(error).during("enqueueing to", queue))?;
        Ok(Self { queue: queue.into(), payload, options: Options::new() })
    }

    /// Sets its options, of which `unique` is refused.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }
}

/// How many of a step's children ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Counts {
    pub done: u32,
    pub dead: u32,
    pub cancelled: u32,
    pub expired: u32,
}

/// Children that have all ended.
pub struct Joined<'a> {
    /// How they ended.
    pub counts: Counts,
    name: String,
    host: &'a Host,
}

impl Joined<'_> {
    /// Each child's result or failure, in the order of their adding. They are fetched a page at a time.
    pub fn results(&self) -> impl Iterator<Item = Result<Body, ChildFailure>> {
        let Counts { done, dead, cancelled, expired } = self.counts;
        let mut start = 0;
        let pages = iter::from_fn(move || {
            let page =
                (start < done + dead + cancelled + expired).then(|| self.host.child_results(&self.name, start))?;
            start += page.len() as u32;
            Some(page).filter(|page| !page.is_empty())
        });
        pages.flatten()
    }
}

/// A child that ended with no result. `?` makes it an [`Error::Fatal`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChildFailure {
    /// The child's id.
    pub id: String,
    /// `dead`, `cancelled` or `expired`.
    pub state: String,
    /// Why.
    pub message: String,
}

impl fmt::Display for ChildFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "child job {} is {}: {}", self.id, self.state, self.message)
    }
}

impl StdError for ChildFailure {}
