//! `wharfie enqueue`: one job here, and many in [`file`].

mod file;
mod options;
mod wait;

use std::{ffi::OsString, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::{Method, header::CONTENT_TYPE};
use wharfie_model::{
    job::{Body, JobState, check_label},
    limits::PAYLOAD_BYTES,
    name::Name,
    time::Period,
};

use self::{file::FileOptions, options::Options};
use super::{Format, input};
use crate::{
    client::{
        Client, Reply,
        shapes::{Duplicate, Job},
    },
    output,
};

pub(super) const IDEMPOTENCY_KEY: &str = "idempotency-key";

// Flags that resume a file are added to a command line that may have them already.
#[derive(Args)]
#[command(args_override_self = true)]
pub struct Enqueue {
    /// The queue
    queue: Name,
    /// JSON or text, or `-` to read standard input [default: an empty payload]
    #[arg(allow_negative_numbers = true, conflicts_with = "FileOptions")]
    payload: Option<OsString>,
    /// Wait for the job, for ever or like --wait=30s, and print its result
    #[arg(long, value_name = "DURATION", require_equals = true, conflicts_with = "FileOptions")]
    wait: Option<Option<Period>>,
    #[command(flatten)]
    options: Options,
    /// Makes the command safe to repeat: for 24 hours, a repeat adds nothing
    #[arg(long, value_name = "TEXT", value_parser = |key: &str| check_label("the key", key).map(|()| key.to_owned()))]
    idempotency_key: Option<String>,
    /// Send the payload untouched, as this type [default: JSON, text or bytes, by its look]
    #[arg(long, value_name = "TYPE", conflicts_with = "FileOptions")]
    content_type: Option<String>,
    #[command(flatten)]
    many: Option<FileOptions>,
}

impl Enqueue {
    /// A job with no options that is waited for. Its payload is given to [`Self::submit`].
    pub fn awaited(queue: Name) -> Self {
        let (payload, options, idempotency_key, content_type, many) = Default::default();
        Self { queue, payload, wait: Some(None), options, idempotency_key, content_type, many }
    }

    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        if let Some(many) = &self.many {
            return file::enqueue(&self, many, client, format).await;
        }
        let argument = self.payload.clone().unwrap_or_default();
        if let (Some(None), None, Some(text)) = (self.wait, &self.content_type, argument.to_str()) {
            ensure!(
                text.parse::<Period>().unwrap_or_default().0.is_zero(),
                "`{text}` would be the payload; write --wait={text} to limit the wait, \
                 or pass --content-type text/plain to send it"
            );
        }
        let payload = input::payload(argument, self.content_type.as_deref(), PAYLOAD_BYTES)?;
        payload.check("the payload")?;
        self.submit(client, format, payload).await
    }

    /// Adds the job, and prints its id or its result.
    pub(super) async fn submit(&self, client: &Client, format: Format, payload: Body) -> Result<()> {
        let mut request = self.options.put_on(client.request(Method::POST, &["queues", &self.queue, "jobs"]));
        if let Some(key) = &self.idempotency_key {
            request = request.header(IDEMPOTENCY_KEY, key.as_bytes());
        }
        let request = request.header(CONTENT_TYPE, &*payload.content_type).body(payload.bytes);
        let accepted: Reply<Job> = client.read(request).await?;
        let id = accepted.value.id;
        if let Some(duplicate) = accepted.value.duplicate {
            let cause = match duplicate {
                Duplicate::Twin => "has the same --unique and is unfinished",
                Duplicate::Replaced => "has the same --unique, and now has this payload",
                Duplicate::Repeat => "was added with the same --idempotency-key",
            };
            output::note(format_args!("A duplicate, so no job was added: {id} {cause}."));
        }
        let Some(limit) = self.wait else { return format.one(&accepted, |job| output::line(job.id)) };

        let waited = wait::until_ended(client, id, limit.map_or(Duration::MAX, |limit| limit.0)).await;
        let Reply { value: job, sent } = waited.with_context(|| format!("{id} was accepted, but the wait failed"))?;
        if format == Format::Json {
            output::json(&sent)?;
        } else if job.state == JobState::Done {
            wait::print_result(client, &job).await?;
        }
        wait::verdict(&job)
    }
}
