//! `wharfie:worker/jobs`: the jobs that an attempt enqueues, held until it commits.

use std::time::Duration;

use wasmtime::{Result, component::Resource};
use wharfie_model::{
    BadInput,
    job::{JobOptions, NewJob, check_label},
    limits::{ATTEMPT_JOB_BYTES, ATTEMPT_JOBS, HEADER_BYTES, TAGS, check_size, show_bytes},
    time::{Period, Time},
};

use super::{Reply, wharfie::worker::jobs};
use crate::{ending::Stop, guest::Guest, host::Refused, meter::Meter};

/// About what a header or a label takes beside its text.
const ENTRY_OVERHEAD: usize = 128;

/// The jobs enqueued so far.
#[derive(Default)]
pub struct Children {
    pub jobs: Vec<NewJob>,
    pub bytes: usize,
}

/// The `options` resource. Its setters cannot fail, so `enqueue` reports what was wrong.
#[derive(Default)]
pub struct Options {
    options: JobOptions,
    header_bytes: usize,
    fault: Option<BadInput>,
}

impl Options {
    fn set_header(&mut self, name: String, value: String) -> Result<(), BadInput> {
        let replaced = self.options.headers.get(&name).map_or(0, |old| name.len() + old.len());
        let bytes = self.header_bytes - replaced + name.len() + value.len();
        check_size("the set of headers", bytes, HEADER_BYTES)?;
        self.options.headers.insert(name, value);
        self.header_bytes = bytes;
        Ok(())
    }

    fn set_key(&mut self, key: String) -> Result<(), BadInput> {
        check_label("`key`", &key)?;
        self.options.key = Some(key);
        Ok(())
    }

    fn set_unique(&mut self, value: String, replace: bool) -> Result<(), BadInput> {
        check_label("`unique`", &value)?;
        (self.options.unique, self.options.replace) = (Some(value), replace);
        Ok(())
    }

    fn add_tag(&mut self, tag: String) -> Result<(), BadInput> {
        check_label("a tag", &tag)?;
        let tags = &mut self.options.tags;
        if tags.contains(&tag) {
            return Ok(());
        } else if tags.len() == TAGS {
            return Err(BadInput::TooLarge(format!("the job has more than the limit of {TAGS} tags; drop some")));
        }
        tags.push(tag);
        Ok(())
    }

    fn weight(&self) -> usize {
        let JobOptions { headers, key, unique, tags, .. } = &self.options;
        let labels: usize = tags.iter().chain(key).chain(unique).map(|label| ENTRY_OVERHEAD + label.len()).sum();
        self.header_bytes + ENTRY_OVERHEAD * headers.len() + labels
    }
}

impl jobs::Host for Guest {
    fn enqueue(&mut self, queue: String, payload: jobs::Body, options: Option<Resource<Options>>) -> Reply<String> {
        match self.prepare_child(&queue, payload, options)? {
            Ok(child) => {
                let id = child.job.id.to_string();
                self.children.keep(child, &mut self.meter)?;
                Ok(Ok(id))
            }
            Err(refused) => Ok(Err(refused.into())),
        }
    }
}

impl jobs::HostOptions for Guest {
    fn new(&mut self) -> Result<Resource<Options>> {
        Ok(self.resources.push(Options::default())?)
    }

    fn set_delay(&mut self, handle: Resource<Options>, delay: u64) -> Result<()> {
        self.resources.get_mut(&handle)?.options.delay = Some(Period(Duration::from_millis(delay)));
        Ok(())
    }

    fn set_at(&mut self, handle: Resource<Options>, unix_time: u64) -> Result<()> {
        self.resources.get_mut(&handle)?.options.at = Some(Time(0) + Duration::from_millis(unix_time));
        Ok(())
    }

    fn set_priority(&mut self, handle: Resource<Options>, priority: i16) -> Result<()> {
        self.resources.get_mut(&handle)?.options.priority = priority;
        Ok(())
    }

    fn set_ttl(&mut self, handle: Resource<Options>, ttl: u64) -> Result<()> {
        self.resources.get_mut(&handle)?.options.ttl = Some(Period(Duration::from_millis(ttl)));
        Ok(())
    }

    fn set_attempts(&mut self, handle: Resource<Options>, attempts: u32) -> Result<()> {
        self.resources.get_mut(&handle)?.options.attempts = Some(attempts);
        Ok(())
    }

    fn set_header(&mut self, handle: Resource<Options>, name: String, value: String) -> Result<()> {
        self.resize_options(&handle, |options| options.set_header(name, value))
    }

    fn set_key(&mut self, handle: Resource<Options>, key: String) -> Result<()> {
        self.resize_options(&handle, |options| options.set_key(key))
    }

    fn set_unique(&mut self, handle: Resource<Options>, value: String, replace: bool) -> Result<()> {
        self.resize_options(&handle, |options| options.set_unique(value, replace))
    }

    fn add_tag(&mut self, handle: Resource<Options>, tag: String) -> Result<()> {
        self.resize_options(&handle, |options| options.add_tag(tag))
    }

    fn drop(&mut self, handle: Resource<Options>) -> Result<()> {
        self.take_options(handle).map(drop)
    }
}

impl Guest {
    pub(super) fn prepare_child(
        &mut self,
        queue: &str,
        payload: jobs::Body,
        options: Option<Resource<Options>>,
    ) -> Result<Result<NewJob, Refused>> {
        let Options { options, fault, .. } = match options {
            Some(handle) => self.take_options(handle)?,
            None => Options::default(),
        };
        Ok(match fault {
            Some(fault) => Err(fault.into()),
            None => self.host.prepare_job(queue, payload.into(), options),
        })
    }

    /// Makes a change that takes memory, or keeps its fault for `enqueue`.
    fn resize_options(
        &mut self,
        handle: &Resource<Options>,
        change: impl FnOnce(&mut Options) -> Result<(), BadInput>,
    ) -> Result<()> {
        let options = self.resources.get_mut(handle)?;
        let before = options.weight();
        if let Err(fault) = change(options) {
            options.fault.get_or_insert(fault);
        }
        Ok(self.meter.hold(before, options.weight())?)
    }

    fn take_options(&mut self, handle: Resource<Options>) -> Result<Options> {
        let options = self.resources.delete(handle)?;
        self.meter.hold(options.weight(), 0)?;
        Ok(options)
    }
}

impl Children {
    pub(super) fn keep(&mut self, child: NewJob, meter: &mut Meter) -> Result<(), Stop> {
        let weight = child.job.weight() + child.job.payload.content_type.len();
        self.bytes += weight;
        self.jobs.push(child);
        if self.jobs.len() > ATTEMPT_JOBS || self.bytes > ATTEMPT_JOB_BYTES {
            return Err(Stop::Total(BadInput::TooLarge(format!(
                "the attempt enqueued more than the limit of {ATTEMPT_JOBS} jobs or {}; \
                 enqueue some and answer `again` for the rest",
                show_bytes(ATTEMPT_JOB_BYTES)
            ))));
        }
        meter.hold(0, weight)
    }
}
