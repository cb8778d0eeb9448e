//! The real host, reached through the component's imports. `memory` has the same methods.
//!
//! The linker drops the methods that a worker never calls, and their imports with them.

use std::time::{Duration, UNIX_EPOCH};

use self::bindings::wharfie::worker::{config, job, jobs, log, page, secrets, state, types};
pub use self::reply::serve;
pub(crate) use self::{
    blobs::{BlobSink, BlobSource},
    http::ResponseBody,
    reply::RequestHead,
    sql::OpenTransaction,
};
use crate::{Body, Level, Options, Refusal, error::Cause, options::Due};

mod blobs;
mod http;
mod reply;
pub mod source_export;
mod sql;
mod steps;
mod streams;
mod task_export;

#[allow(unsafe_code, reason = "generated calls across the component boundary")]
mod bindings {
    wit_bindgen::generate!({ world: "imports" });
}

pub(crate) struct Host {
    pub(crate) queue: String,
}

impl Host {
    pub(crate) fn id(&self) -> String {
        job::id()
    }

    pub(crate) fn content_type(&self) -> String {
        job::content_type()
    }

    pub(crate) fn headers(&self) -> Vec<(String, String)> {
        job::headers()
    }

    pub(crate) fn key(&self) -> Option<String> {
        job::key()
    }

    pub(crate) fn tags(&self) -> Vec<String> {
        job::tags()
    }

    pub(crate) fn attempt(&self) -> u32 {
        job::attempt()
    }

    pub(crate) fn max_attempts(&self) -> u32 {
        job::max_attempts()
    }

    pub(crate) fn checkpoint(&self) -> Option<Vec<u8>> {
        job::checkpoint()
    }

    pub(crate) fn idempotency_key(&self) -> String {
        job::idempotency_key()
    }

    pub(crate) fn describe_failure(&self, code: &str, details: &str) -> Result<(), Cause> {
        Ok(job::describe_failure(code, details)?)
    }

    pub(crate) fn report_progress(&self, fraction: f64, message: &str) {
        job::report_progress(fraction, message);
    }

    pub(crate) fn config(&self, key: &str) -> Option<String> {
        config::get(key)
    }

    pub(crate) fn all_config(&self) -> String {
        config::all()
    }

    pub(crate) fn secret(&self, name: &str) -> Result<String, Cause> {
        Ok(secrets::get(name)?)
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Cause> {
        Ok(state::get(key)?)
    }

    pub(crate) fn set(&self, key: &str, value: &[u8], expires_in: Option<Duration>) -> Result<(), Cause> {
        Ok(state::set(key, value, expires_in.map(milliseconds))?)
    }

    pub(crate) fn delete(&self, key: &str) -> Result<(), Cause> {
        Ok(state::delete(key)?)
    }

    pub(crate) fn add(&self, key: &str, amount: i64) -> Result<(), Cause> {
        Ok(state::add(key, amount)?)
    }

    pub(crate) fn list_keys(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: u32,
    ) -> Result<(Vec<String>, Option<String>), Cause> {
        let page = state::list_keys(prefix, after, limit)?;
        Ok((page.keys, page.next))
    }

    pub(crate) fn enqueue(&self, queue: &str, payload: Body) -> Result<String, Cause> {
        Ok(jobs::enqueue(queue, &payload.into(), None)?)
    }

    pub(crate) fn enqueue_with(&self, queue: &str, payload: Body, options: &Options) -> Result<String, Cause> {
        Ok(jobs::enqueue(queue, &payload.into(), Some(options.into()))?)
    }

    pub(crate) fn add_item(&self, json: &str) {
        page::add_item(json);
    }

    pub(crate) fn add_channel(&self, json: &str) {
        page::add_channel(json);
    }

    pub(crate) fn reject_item(&self, id: &str, cause: &str) {
        page::reject(id, cause);
    }

    pub(crate) fn log(&self, level: Level, message: &str) {
        let level = match level {
            Level::Debug => log::Level::Debug,
            Level::Info => log::Level::Info,
            Level::Warn => log::Level::Warn,
            Level::Error => log::Level::Error,
        };
        log::write(level, message);
    }
}

/// Rounds up, so that nothing happens early and a short length does not become none.
fn milliseconds(length: Duration) -> u64 {
    length.as_secs().saturating_mul(1_000).saturating_add(length.subsec_nanos().div_ceil(1_000_000).into())
}

impl From<&Options> for jobs::Options {
    fn from(options: &Options) -> Self {
        let Options { due, priority, ttl, attempts, headers, key, unique, tags } = options;
        let options = Self::new();
        match *due {
            Some(Due::After(delay)) => options.set_delay(milliseconds(delay)),
            Some(Due::At(time)) => options.set_at(milliseconds(time.duration_since(UNIX_EPOCH).unwrap_or_default())),
            None => {}
        }
        if let Some(priority) = *priority {
            options.set_priority(priority);
        }
        if let Some(ttl) = *ttl {
            options.set_ttl(milliseconds(ttl));
        }
        if let Some(attempts) = *attempts {
            options.set_attempts(attempts);
        }
        for (name, value) in headers {
            options.set_header(name, value);
        }
        if let Some(key) = key {
            options.set_key(key);
        }
        if let Some(unique) = unique {
            options.set_unique(&unique.value, unique.replace);
        }
        for tag in tags {
            options.add_tag(tag);
        }
        options
    }
}

impl From<types::Body> for Body {
    fn from(types::Body { content_type, bytes }: types::Body) -> Self {
        Self { content_type, bytes }
    }
}

impl From<Body> for types::Body {
    fn from(Body { content_type, bytes }: Body) -> Self {
        Self { content_type, bytes }
    }
}

impl From<types::Error> for Cause {
    fn from(error: types::Error) -> Self {
        match error {
            types::Error::Denied(message) => Self::new(Refusal::Denied, message),
            types::Error::Invalid(message) => Self::new(Refusal::Invalid, message),
            types::Error::TooLarge(message) => Self::new(Refusal::TooLarge, message),
            types::Error::Other(message) => Self::new(Refusal::Other, message),
        }
    }
}
