//! Flows under test. No wait takes any time, but the handler runs again after each, as on a server.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Duration,
};

use super::{Enqueued, TestWorker};
use crate::{
    Context, Error, IntoBody, Result,
    host::{Halt, Recorded},
};

impl TestWorker {
    /// Sends a signal ahead of the run that waits for it. Each wait takes the oldest, or else times out.
    ///
    /// Panics if `body` cannot be written as JSON.
    #[track_caller]
    pub fn signal(&mut self, name: &str, body: impl IntoBody) {
        let body = body.into_body().expect("the signal should be writable as JSON");
        self.flows.borrow_mut().signals.entry(name.into()).or_default().push_back(body);
    }

    /// Has `answer` stand for each awaited child. [`Error::Abandon`] cancels one, and any other error kills it.
    pub fn on_child<T: IntoBody>(&mut self, mut answer: impl FnMut(&Enqueued) -> Result<T> + 'static) {
        self.flows.borrow_mut().on_child = Some(Box::new(move |child| Ok(answer(child)?.into_body()?)));
    }

    /// The names of the steps that the last job has recorded, in order. After a failure, the next run
    /// with the same [`TestJob::id`](super::TestJob::id) recalls them.
    pub fn steps(&self) -> Vec<String> {
        self.flows.borrow().steps.iter().map(|(name, _)| name.clone()).collect()
    }

    /// How long all sleeps and timed-out waits would have taken.
    pub fn waited(&self) -> Duration {
        self.flows.borrow().waited
    }

    /// Calls `handler` as one attempt, and again after each wait.
    pub(super) fn call_through_waits<T>(&mut self, handler: impl Fn(&Context) -> Result<T>) -> Result<T> {
        {
            let mut flows = self.flows.borrow_mut();
            if std::mem::replace(&mut flows.job, self.job.id.clone()) != self.job.id {
                flows.steps.clear();
            }
        }
        let answer = loop {
            let halted = |context: &Context| match catch_unwind(AssertUnwindSafe(|| handler(context))) {
                Ok(answer) => answer.map_err(Halt::Failed),
                Err(panic) => Err(*panic.downcast().unwrap_or_else(|other| resume_unwind(other))),
            };
            match self.call(halted) {
                Ok(answer) => break Ok(answer),
                Err(Halt::Failed(error)) => break Err(error),
                Err(Halt::Waited) => {}
            }
        };
        let mut flows = self.flows.borrow_mut();
        match answer {
            Ok(_) => flows.job.clear(),
            // A dead job that is retried goes on at the step that killed it.
            Err(Error::Fatal(_)) => _ = flows.steps.pop_if(|(_, step)| matches!(step, Recorded::Step(Err(_)))),
            Err(_) => {}
        }
        answer
    }
}
