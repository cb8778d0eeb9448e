//! `wharfie:worker/steps`.

use std::time::Duration;

use super::{Host, bindings::wharfie::worker::steps, milliseconds};
use crate::{Body, ChildFailure, Counts, Options, error::Cause};

impl Host {
    pub(crate) fn begin_step(&self, name: &str) -> Option<Result<Vec<u8>, String>> {
        steps::begin(name)
    }

    pub(crate) fn finish_step(&self, value: &[u8]) {
        steps::finish(value);
    }

    pub(crate) fn fail_step(&self, message: &str, is_fatal: bool) {
        steps::fail(message, is_fatal);
    }

    pub(crate) fn sleep(&self, name: &str, duration: Duration) {
        steps::sleep(name, milliseconds(duration));
    }

    pub(crate) fn wait_for_signal(&self, name: &str, timeout: Duration) -> Option<Body> {
        steps::wait_for_signal(name, milliseconds(timeout)).map(Into::into)
    }

    pub(crate) fn add_child(&self, queue: &str, payload: Body, options: &Options) -> Result<(), Cause> {
        Ok(steps::add_child(queue, &payload.into(), (*options != Options::new()).then(|| options.into()))?)
    }

    pub(crate) fn join(&self, name: &str) -> Counts {
        let steps::Counts { done, dead, cancelled, expired } = steps::join(name);
        Counts { done, dead, cancelled, expired }
    }

    pub(crate) fn child_results(&self, name: &str, start: u32) -> Vec<Result<Body, ChildFailure>> {
        let failure = |steps::ChildFailure { id, state, message }| ChildFailure { id, state, message };
        steps::results(name, start).into_iter().map(|result| result.map(Into::into).map_err(failure)).collect()
    }
}
