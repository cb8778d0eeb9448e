//! Steps under test. As on a server, a call that ends the run does not return: here it unwinds.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt, mem,
    panic::resume_unwind,
    time::Duration,
};

use super::{Effects, Host};
use crate::{Body, ChildFailure, Counts, Error, Options, Result, error::Cause, testing::Enqueued};

type OnChild = Box<dyn FnMut(&Enqueued) -> Result<Body>>;

/// What a test gives its flows, and the steps that they have recorded.
#[derive(Default)]
pub(crate) struct Flows {
    pub(crate) signals: BTreeMap<String, VecDeque<Body>>,
    pub(crate) on_child: Option<OnChild>,
    pub(crate) waited: Duration,
    /// The job whose steps these are.
    pub(crate) job: String,
    pub(crate) steps: Vec<(String, Recorded)>,
}

#[derive(Clone)]
pub(crate) enum Recorded {
    Step(Result<Vec<u8>, String>),
    Sleep,
    Signal(Option<Body>),
    Join(Vec<Result<Body, ChildFailure>>),
}

/// How far one run has come.
#[derive(Default)]
pub(crate) struct Trail {
    /// What stands whatever becomes of the run.
    pub(crate) committed: Effects,
    pub(crate) blobs: BTreeSet<String>,
    /// The open step, and the effects and blobs from before it.
    pub(crate) open: Option<(String, Effects, BTreeSet<String>)>,
    pub(crate) has_stepped: bool,
    names: BTreeSet<String>,
    /// How often it has waited for each signal.
    waits: BTreeMap<String, u32>,
    children: Vec<(String, Body, Options)>,
}

/// Why the host ended a run.
pub(crate) enum Halt {
    Waited,
    Failed(Error),
}

fn halt(halt: Halt) -> ! {
    resume_unwind(Box::new(halt))
}

fn misuse(message: String) -> ! {
    halt(Halt::Failed(Error::Fatal(message)))
}

fn changed_kind(name: &str) -> ! {
    misuse(format!("step {name:?} was recorded as another kind of step; give this one a name of its own"))
}

impl Trail {
    pub(crate) fn starting_from(committed: Effects, blobs: BTreeSet<String>) -> Self {
        Self { committed, blobs, ..Self::default() }
    }
}

impl fmt::Debug for Flows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.steps.iter().map(|(name, _)| name)).finish()
    }
}

impl Host {
    pub(crate) fn begin_step(&self, name: &str) -> Option<Result<Vec<u8>, String>> {
        match self.recall(name) {
            Some(Recorded::Step(result)) => return Some(result),
            Some(_) => changed_kind(name),
            None => self.trail.borrow_mut().open = Some((name.into(), self.effects.borrow().clone(), self.blob_ids())),
        }
        None
    }

    pub(crate) fn finish_step(&self, value: &[u8]) {
        let Some((name, ..)) = self.trail.borrow_mut().open.take() else { return };
        self.record(&name, Recorded::Step(Ok(value.into())));
    }

    pub(crate) fn fail_step(&self, message: &str, is_fatal: bool) {
        if !is_fatal && self.attempt() < self.max_attempts() {
            halt(Halt::Failed(Error::Retry(message.into())));
        }
        let Some((name, effects, blobs)) = self.trail.borrow_mut().open.take() else { return };
        self.go_back_to(effects, &blobs);
        self.record(&name, Recorded::Step(Err(message.into())));
    }

    pub(crate) fn sleep(&self, name: &str, duration: Duration) {
        match self.recall(name) {
            Some(Recorded::Sleep) => {}
            Some(_) => changed_kind(name),
            None => self.wait(name, Recorded::Sleep, duration),
        }
    }

    pub(crate) fn wait_for_signal(&self, signal: &str, timeout: Duration) -> Option<Body> {
        let waits = *self.trail.borrow_mut().waits.entry(signal.into()).and_modify(|waits| *waits += 1).or_insert(1);
        let name = &if waits == 1 { signal.to_owned() } else { format!("{signal} #{waits}") };
        match self.recall(name) {
            Some(Recorded::Signal(body)) => body,
            Some(_) => changed_kind(name),
            None => {
                let body = self.flows.borrow_mut().signals.get_mut(signal).and_then(VecDeque::pop_front);
                let waited = if body.is_some() { Duration::ZERO } else { timeout };
                self.wait(name, Recorded::Signal(body), waited)
            }
        }
    }

    pub(crate) fn add_child(&self, queue: &str, payload: Body, options: &Options) -> Result<(), Cause> {
        let children = &mut self.trail.borrow_mut().children;
        if options.unique.is_some() {
            children.clear();
            return Err(Cause::invalid("an awaited child cannot be `unique`; leave that option out".into()));
        }
        children.push((queue.into(), payload, options.clone()));
        Ok(())
    }

    pub(crate) fn join(&self, name: &str) -> Counts {
        let children = mem::take(&mut self.trail.borrow_mut().children);
        let ends = match self.recall(name) {
            Some(Recorded::Join(ends)) => ends,
            Some(_) => changed_kind(name),
            None => {
                let ends =
                    children.into_iter().map(|(queue, payload, options)| self.run_child(&queue, payload, &options));
                self.wait(name, Recorded::Join(ends.collect()), Duration::ZERO)
            }
        };
        let count = |state| ends.iter().filter(|end| end.as_ref().err().map(|it| &*it.state) == state).count() as u32;
        Counts { done: count(None), dead: count(Some("dead")), cancelled: count(Some("cancelled")), expired: 0 }
    }

    pub(crate) fn child_results(&self, name: &str, start: u32) -> Vec<Result<Body, ChildFailure>> {
        let Some(Recorded::Join(ends)) = self.recorded(name) else { changed_kind(name) };
        ends.into_iter().skip(start as usize).collect()
    }

    fn run_child(&self, queue: &str, payload: Body, options: &Options) -> Result<Body, ChildFailure> {
        let child = self.add_job(queue, payload, options);
        let mut flows = self.flows.borrow_mut();
        let on_child = flows.on_child.as_mut().expect("the test should answer children with `TestWorker::on_child`");
        on_child(&child).map_err(|error| {
            let state = if matches!(error, Error::Abandon(_)) { "cancelled" } else { "dead" };
            ChildFailure { id: child.id, state: state.into(), message: error.to_string() }
        })
    }

    fn recorded(&self, name: &str) -> Option<Recorded> {
        self.flows.borrow().steps.iter().find(|(step, _)| step == name).map(|(_, recorded)| recorded.clone())
    }

    fn recall(&self, name: &str) -> Option<Recorded> {
        let mut trail = self.trail.borrow_mut();
        if let Some((open, ..)) = &trail.open {
            misuse(format!("step {name:?} began inside step {open:?}; steps do not nest, so make it before or after"));
        } else if !trail.names.insert(name.into()) {
            misuse(format!("two steps are named {name:?}; give each its own name, and in a loop add the index"));
        }
        let recorded = self.recorded(name)?;
        self.go_back_to(trail.committed.clone(), &trail.blobs);
        Some(recorded)
    }

    fn record(&self, name: &str, recorded: Recorded) {
        let mut trail = self.trail.borrow_mut();
        (trail.committed, trail.blobs, trail.has_stepped) = (self.effects.borrow().clone(), self.blob_ids(), true);
        self.flows.borrow_mut().steps.push((name.into(), recorded));
    }

    fn wait(&self, name: &str, recorded: Recorded, waited: Duration) -> ! {
        self.record(name, recorded);
        self.flows.borrow_mut().waited += waited;
        halt(Halt::Waited)
    }

    fn blob_ids(&self) -> BTreeSet<String> {
        self.outside.borrow().blobs.keys().cloned().collect()
    }

    fn go_back_to(&self, effects: Effects, blobs: &BTreeSet<String>) {
        self.effects.replace(effects);
        self.outside.borrow_mut().blobs.retain(|id, _| blobs.contains(id));
    }
}
