//! The host of unit tests, held in memory. `component` has the same methods.

mod outside;
mod page;
mod reply;
mod steps;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

pub use self::reply::Replier;
pub(crate) use self::{
    outside::{BlobSink, BlobSource, OpenTransaction, Outside, ResponseBody},
    reply::RequestHead,
    steps::{Flows, Halt, Recorded, Trail},
};
use crate::{
    Body, Level, Options,
    error::Cause,
    testing::{Enqueued, TestJob, TestPage},
};

/// A test has no component to give a type.
#[doc(hidden)]
#[macro_export]
macro_rules! __declare_task {
    ($($options:tt)*) => {};
}

pub(crate) struct Host {
    pub(crate) queue: String,
    pub(crate) job: TestJob,
    pub(crate) effects: RefCell<Effects>,
    pub(crate) outside: Rc<RefCell<Outside>>,
    pub(crate) flows: Rc<RefCell<Flows>>,
    pub(crate) trail: RefCell<Trail>,
    pub(crate) page: RefCell<TestPage>,
    pub(crate) log: RefCell<Vec<(Level, String)>>,
    pub(crate) progress: RefCell<Vec<(f64, String)>>,
    pub(crate) failure: RefCell<Option<(String, serde_json::Value)>>,
}

/// What commits together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effects {
    pub(crate) state: BTreeMap<String, Entry>,
    pub(crate) jobs: Vec<Enqueued>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) value: Vec<u8>,
    pub(crate) expires_in: Option<Duration>,
}

impl Host {
    pub(crate) fn id(&self) -> String {
        self.job.id.clone()
    }

    pub(crate) fn content_type(&self) -> String {
        self.job.content_type.clone()
    }

    pub(crate) fn headers(&self) -> Vec<(String, String)> {
        self.job.headers.clone().into_iter().collect()
    }

    pub(crate) fn key(&self) -> Option<String> {
        self.job.key.clone()
    }

    pub(crate) fn tags(&self) -> Vec<String> {
        self.job.tags.iter().cloned().collect()
    }

    pub(crate) fn attempt(&self) -> u32 {
        if self.trail.borrow().has_stepped { 1 } else { self.job.attempt }
    }

    pub(crate) fn max_attempts(&self) -> u32 {
        self.job.max_attempts
    }

    pub(crate) fn checkpoint(&self) -> Option<Vec<u8>> {
        self.job.checkpoint.clone()
    }

    pub(crate) fn idempotency_key(&self) -> String {
        match &self.trail.borrow().open {
            Some((step, ..)) => format!("{}-{step}", self.job.idempotency_key),
            None => self.job.idempotency_key.clone(),
        }
    }

    pub(crate) fn describe_failure(&self, code: &str, details: &str) -> Result<(), Cause> {
        let details = serde_json::from_str(details).map_err(|error| Cause::invalid(error.to_string()))?;
        self.failure.replace(Some((code.into(), details)));
        Ok(())
    }

    pub(crate) fn report_progress(&self, fraction: f64, message: &str) {
        self.progress.borrow_mut().push((fraction, message.into()));
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Cause> {
        Ok(self.effects.borrow().state.get(checked(key)?).map(|entry| entry.value.clone()))
    }

    pub(crate) fn set(&self, key: &str, value: &[u8], expires_in: Option<Duration>) -> Result<(), Cause> {
        self.effects.borrow_mut().state.insert(checked(key)?.into(), Entry { value: value.into(), expires_in });
        Ok(())
    }

    pub(crate) fn delete(&self, key: &str) -> Result<(), Cause> {
        self.effects.borrow_mut().state.remove(checked(key)?);
        Ok(())
    }

    pub(crate) fn add(&self, key: &str, amount: i64) -> Result<(), Cause> {
        let count = self.get(key)?.map_or(Ok(0), |digits| serde_json::from_slice::<i64>(&digits));
        let count = count.map_err(|_| Cause::invalid("its value is not a 64-bit whole number".into()))?;
        let sum = count.checked_add(amount).ok_or_else(|| Cause::invalid("the sum does not fit in 64 bits".into()))?;
        let expires_in = self.effects.borrow().state.get(key).and_then(|entry| entry.expires_in);
        self.set(key, sum.to_string().as_bytes(), expires_in)
    }

    pub(crate) fn list_keys(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<String>, Option<String>), Cause> {
        let effects = self.effects.borrow();
        let mut matching = effects.state.keys().filter(|key| key.starts_with(prefix) && Some(key.as_str()) > after);
        let keys: Vec<String> = matching.by_ref().take(limit as usize).cloned().collect();
        let next = matching.next().and(keys.last().cloned());
        Ok((keys, next))
    }

    pub(crate) fn enqueue(&self, queue: &str, payload: Body) -> Result<String, Cause> {
        self.enqueue_with(queue, payload, &Options::new())
    }

    pub(crate) fn enqueue_with(&self, queue: &str, payload: Body, options: &Options) -> Result<String, Cause> {
        Ok(self.add_job(queue, payload, options).id)
    }

    fn add_job(&self, queue: &str, payload: Body, options: &Options) -> Enqueued {
        let jobs = &mut self.effects.borrow_mut().jobs;
        let id = format!("child-{}", jobs.len() + 1);
        let job = Enqueued { id, queue: queue.into(), payload, options: options.clone() };
        jobs.push(job.clone());
        job
    }

    pub(crate) fn log(&self, level: Level, message: &str) {
        self.log.borrow_mut().push((level, message.into()));
    }
}

fn checked(key: &str) -> Result<&str, Cause> {
    if key.is_empty() {
        Err(Cause::invalid("the key is empty; give it at least one character".into()))
    } else {
        Ok(key)
    }
}
