//! `wharfie:worker/steps`: the rules for a run's steps, and which effects go with which.
//!
//! A read stays among the run's checks if running again would repeat it: one outside any step does,
//! and one in a body goes with its step.

use std::{
    collections::{HashMap, HashSet},
    mem,
    time::Duration,
};

use sha2::{Digest, Sha256};
use wasmtime::{Result, component::Resource};
use wharfie_model::{
    BadInput,
    attempt::Outcome,
    cut,
    flow::{Census, Child, Step, StepKind, check_room},
    job::{Body, JobState},
    limits::{ERROR_BYTES, LABEL_BYTES, PAYLOAD_BYTES, check_size},
    quoted,
    state::Draft,
};

use super::{
    Reply,
    jobs::{Children, Options},
    wharfie::worker::steps,
};
use crate::{
    ending::Stop,
    guest::Guest,
    host::{Host, Refused},
    steps::{BodyEnd, Leg, Pause, Steps},
};

/// About what is held for each step beside its name.
const STEP_OVERHEAD: usize = 64;

/// The steps that a run has come by.
#[derive(Default)]
pub struct Trail {
    names: HashSet<String>,
    bytes: usize,
    open: Option<OpenStep>,
    /// How often it has waited for each signal.
    signals: HashMap<String, u32>,
    /// The children of the next `join`.
    gathered: Children,
    /// Why one of them cannot be enqueued at the moment, which matters only if the `join` is not on record.
    undeclared: Option<String>,
    /// The number of each `join`.
    joins: HashMap<String, u32>,
}

/// A step whose body is running, and the run's effects from before it.
struct OpenStep {
    name: String,
    state: Draft,
    jobs: usize,
    blobs: usize,
}

impl Trail {
    /// What makes the job's idempotency key the open step's own.
    pub fn key_suffix(&self) -> Option<String> {
        let digest = Sha256::digest(&self.open.as_ref()?.name);
        Some(format!("-{:016x}", u64::from_be_bytes(*digest.first_chunk()?)))
    }

    /// Refuses an answer that would commit a part of a step.
    pub fn check_closed(&self) -> Result<(), Stop> {
        let Some(OpenStep { name, .. }) = &self.open else { return Ok(()) };
        Err(misuse(format!("the handler answered inside step {}; let the step end first", quoted(name))))
    }

    fn enter(&mut self, name: &str) -> Result<(), Stop> {
        check_size("a step's name", name.len(), LABEL_BYTES)?;
        if name.is_empty() {
            return Err(misuse("a step's name is empty; give it at least one character".into()));
        } else if let Some(open) = &self.open {
            return Err(misuse(format!(
                "step {} began inside step {}; steps run one at a time and do not nest, so make it before or after",
                quoted(name),
                quoted(&open.name)
            )));
        } else if !self.names.insert(name.into()) {
            let name = quoted(name);
            return Err(misuse(format!(
                "two steps are named {name}; give each its own name, and in a loop add the index"
            )));
        }
        self.count(0)
    }

    fn count(&mut self, bytes: usize) -> Result<(), Stop> {
        self.bytes += bytes;
        Ok(check_room(self.names.len(), self.bytes)?)
    }
}

impl steps::Host for Guest {
    async fn begin(&mut self, name: String) -> Result<Option<Result<Vec<u8>, String>>> {
        let Some((_, Step { kind, value, .. })) = self.recall(&name).await? else {
            let (state, jobs, blobs) = (self.state.clone(), self.children.jobs.len(), self.blobs.len());
            self.trail().open = Some(OpenStep { name, state, jobs, blobs });
            return Ok(None);
        };
        let bytes = value.map(|value| value.bytes).unwrap_or_default();
        match kind {
            StepKind::Run => Ok(Some(Ok(bytes.into()))),
            StepKind::Failed => Ok(Some(Err(String::from_utf8_lossy(&bytes).into()))),
            _ => Err(changed_kind(&name).into()),
        }
    }

    async fn finish(&mut self, value: Vec<u8>) -> Result<()> {
        let open = self.close_step()?;
        check_size("a step's value", value.len(), PAYLOAD_BYTES).map_err(Stop::from)?;
        self.trail().count(value.len())?;
        let leg = self.take_leg(open.name, &open.state)?;
        Ok(self.record(leg, BodyEnd::Finished(value.into())).await?)
    }

    async fn fail(&mut self, message: String, is_fatal: bool) -> Result<()> {
        let (open, message) = (self.close_step()?, cut(message, ERROR_BYTES));
        let is_last_try = self.task.attempt >= self.task.max_attempts;
        if !(is_fatal || is_last_try) || steps_of(&**self.host)?.is_throttled() {
            return Err(Stop::Ended(Outcome::Retry(message)).into());
        }
        self.trail().count(message.len())?;
        let mut leg = self.take_leg(open.name, &Draft::default())?;
        self.state = open.state.reads_untouched_by(&open.state);
        self.meter.hold(0, self.state.weight())?;
        leg.state = open.state;
        leg.jobs.truncate(open.jobs);
        leg.blobs.truncate(open.blobs);
        Ok(self.record(leg, BodyEnd::Failed { message, is_last_try }).await?)
    }

    async fn sleep(&mut self, name: String, duration: u64) -> Result<()> {
        match self.recall_or_wait(&name, Pause::Sleep(Duration::from_millis(duration))).await?.1.kind {
            StepKind::Sleep(_) => Ok(()),
            _ => Err(changed_kind(&name).into()),
        }
    }

    async fn wait_for_signal(&mut self, signal: String, timeout: u64) -> Result<Option<steps::Body>> {
        let waits = self.trail().signals.entry(signal.clone()).and_modify(|waits| *waits += 1).or_insert(1);
        let name = if *waits == 1 { signal.clone() } else { format!("{signal} #{waits}") };
        match self.recall_or_wait(&name, Pause::Signal(signal, Duration::from_millis(timeout))).await?.1 {
            Step { kind: StepKind::Signal { .. }, value, .. } => Ok(value.map(body)),
            _ => Err(changed_kind(&name).into()),
        }
    }

    fn add_child(&mut self, queue: String, payload: steps::Body, options: Option<Resource<Options>>) -> Reply<()> {
        let child = self.prepare_child(&queue, payload, options)?.and_then(|child| match child.job.keys.unique {
            Some(_) => {
                Err(BadInput::Invalid("an awaited child cannot be `unique`; leave that option out".into()).into())
            }
            None => Ok(child),
        });
        let Trail { gathered, undeclared, .. } = &mut **self.trail.get_or_insert_default();
        match child {
            Ok(child) => Ok(Ok(gathered.keep(child, &mut self.meter)?)),
            Err(Refused::Undeclared(cause)) => {
                undeclared.get_or_insert(cause);
                Ok(Ok(()))
            }
            Err(refused) => {
                *undeclared = None;
                self.meter.hold(mem::take(gathered).bytes, 0)?;
                Ok(Err(refused.into()))
            }
        }
    }

    async fn join(&mut self, name: String) -> Result<steps::Counts> {
        let Children { jobs, bytes } = mem::take(&mut self.trail().gathered);
        let (number, step) = match self.trail().undeclared.take() {
            Some(cause) => self.recall(&name).await?.ok_or(Stop::Ended(Outcome::Retry(cause)))?,
            None => self.recall_or_wait(&name, Pause::Children(jobs)).await?,
        };
        let StepKind::Children(Census { done, dead, cancelled, expired, .. }) = step.kind else {
            return Err(changed_kind(&name).into());
        };
        self.meter.hold(bytes, name.len())?;
        self.trail().joins.insert(name, number);
        Ok(steps::Counts { done, dead, cancelled, expired })
    }

    async fn results(&mut self, name: String, start: u32) -> Result<Vec<Result<steps::Body, steps::ChildFailure>>> {
        let Some(&number) = self.trail().joins.get(&name) else {
            return Err(misuse(format!("no step named {} has awaited children; join them first", quoted(&name))).into());
        };
        let children = steps_of(&**self.host)?.children(number, start).await.map_err(Stop::from)?;
        Ok(children.into_iter().map(result_of).collect())
    }
}

impl Guest {
    fn trail(&mut self) -> &mut Trail {
        self.trail.get_or_insert_default()
    }

    /// Enters a step. If it is on record, so is all that came before it, which is discarded.
    async fn recall(&mut self, name: &str) -> Result<Option<(u32, Step)>, Stop> {
        self.trail().enter(name)?;
        let steps = steps_of(&**self.host)?;
        let before = steps.weight();
        let recalled = steps.recall(name).await?;
        self.meter.hold(before, steps.weight() + name.len() + STEP_OVERHEAD)?;
        if let Some((_, step)) = &recalled {
            self.trail().count(step.value.as_ref().map_or(0, |value| value.bytes.len()))?;
            self.take_leg(String::new(), &self.state.clone())?;
        }
        Ok(recalled)
    }

    async fn recall_or_wait(&mut self, name: &str, pause: Pause) -> Result<(u32, Step), Stop> {
        if let Some(recalled) = self.recall(name).await? {
            return Ok(recalled);
        }
        let leg = self.take_leg(name.into(), &Draft::default())?;
        Err(Stop::Ended(steps_of(&**self.host)?.wait(leg, pause).await?))
    }

    fn close_step(&mut self) -> Result<OpenStep, Stop> {
        self.trail()
            .open
            .take()
            .ok_or_else(|| misuse("the guest ended a step while none was open; begin one first".into()))
    }

    /// Takes the run's effects, and leaves it the reads of `outside` that those do not outdate.
    fn take_leg(&mut self, name: String, outside: &Draft) -> Result<Leg, Stop> {
        let kept = outside.reads_untouched_by(&self.state);
        let (state, children) = (mem::replace(&mut self.state, kept), mem::take(&mut self.children));
        self.meter.hold(state.weight() + children.bytes, self.state.weight())?;
        Ok(Leg { name, state, jobs: children.jobs, blobs: mem::take(&mut self.blobs) })
    }

    async fn record(&mut self, leg: Leg, end: BodyEnd) -> Result<(), Stop> {
        steps_of(&**self.host)?.record(leg, end).await?;
        self.task.attempt = 1;
        Ok(())
    }
}

fn steps_of(host: &dyn Host) -> Result<&dyn Steps, Stop> {
    host.steps().ok_or_else(|| {
        misuse(
            "steps need a job that Wharfie stores and retries, which a reply hook, a connector's call and a task \
             relayed from another system are not; enqueue a job, and make the steps there"
                .into(),
        )
    })
}

fn misuse(message: String) -> Stop {
    BadInput::Invalid(message).into()
}

fn changed_kind(name: &str) -> Stop {
    misuse(format!("step {} is on record as another kind of step; give this one a name of its own", quoted(name)))
}

fn body(Body { content_type, bytes }: Body) -> steps::Body {
    steps::Body { content_type: content_type.to_string(), bytes: bytes.into() }
}

fn result_of(Child { job, state, result, error }: Child) -> Result<steps::Body, steps::ChildFailure> {
    result.map(body).ok_or_else(|| steps::ChildFailure {
        id: job.to_string(),
        state: state.unwrap_or(JobState::Cancelled).to_string(),
        message: error.unwrap_or_else(|| "it was cancelled before it had a result".into()),
    })
}
