//! `wharfie enqueue`.

use std::{
    ffi::OsString,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde::Serialize;
use wharfie_model::{
    job::{Body, JobState},
    limits::PAYLOAD_BYTES,
    name::Name,
    time::{Period, Time},
};

use super::{Format, input, jobs};
use crate::{
    client::{
        Client, Reply,
        shapes::{Encoding, Job},
    },
    exit::Status,
    output::{self, words},
};

/// A wait ends only with the job, so it is cut into pieces to catch failed attempts on the way.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Enqueue {
    /// The queue
    queue: Name,
    /// JSON or text, or `-` to read standard input [default: an empty payload]
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    /// Wait for the job, for ever or like --wait=30s, and print its result
    #[arg(long, value_name = "LENGTH", require_equals = true)]
    wait: Option<Option<Period>>,
    #[command(flatten)]
    options: Options,
    /// A header for the handler to read; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Send the payload untouched, as this type [default: JSON, text or bytes, by its look]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
}

/// The options that go in the query.
#[derive(Args, Default, Serialize)]
struct Options {
    /// Run it after this long, like 90s or "1h 30m"
    #[arg(long, value_name = "LENGTH", conflicts_with = "at")]
    delay: Option<Period>,
    /// Run it at this time, like 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    /// Higher runs first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i16>,
    /// Let it expire if it has not started within this long
    #[arg(long, value_name = "LENGTH")]
    ttl: Option<Period>,
    /// How many tries it gets [default: the queue's]
    #[arg(long, value_name = "N")]
    attempts: Option<NonZeroU32>,
}

fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).context("write it as NAME=VALUE")?;
    Ok((
        format!("wharfie-header-{name}").parse().context("use letters, digits, `-`, `_` and `.` in the name")?,
        HeaderValue::from_bytes(value.as_bytes()).context("the value cannot hold line breaks or control characters")?,
    ))
}

impl Enqueue {
    /// A job with no options that is waited for. Its payload is given to [`Self::submit`].
    pub fn awaited(queue: Name) -> Self {
        let (payload, options, headers) = Default::default();
        Self { queue, payload, wait: Some(None), options, headers, content_type: None }
    }

    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let argument = self.payload.clone().unwrap_or_default();
        if let (Some(None), None, Some(text)) = (self.wait, &self.content_type, argument.to_str()) {
            ensure!(
                text.parse::<Period>().unwrap_or_default().0.is_zero(),
                "`{text}` would be the payload; write --wait={text} to limit the wait, \
                 or pass --content-type text/plain to send it"
            );
        }
        let bytes = input::argument_or_stdin(argument, PAYLOAD_BYTES)?;
        let payload = match &self.content_type {
            Some(content_type) => Body::new(content_type, bytes),
            None => input::payload(bytes)?,
        };
        payload.check("the payload")?;
        self.submit(client, format, payload).await
    }

    /// Adds the job, and prints its id or its result.
    pub(super) async fn submit(&self, client: &Client, format: Format, payload: Body) -> Result<()> {
        let mut request = client.request(Method::POST, &["queues", &self.queue, "jobs"]).query(&self.options);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = request.header(CONTENT_TYPE, &*payload.content_type).body(payload.bytes);
        let accepted: Reply<Job> = client.read(request).await?;
        let Some(limit) = self.wait else { return format.one(&accepted, |job| output::line(job.id)) };

        let id = accepted.value.id;
        let waited = wait(client, &id.to_string(), limit.map_or(Duration::MAX, |limit| limit.0)).await;
        let Reply { value: job, sent } = waited.with_context(|| format!("{id} was accepted, but the wait failed"))?;
        if format == Format::Json {
            output::json(&sent)?;
        } else if job.state == JobState::Done {
            print_result(client, &job).await?;
        }
        verdict(&job)
    }
}

async fn wait(client: &Client, id: &str, limit: Duration) -> Result<Reply<Job>> {
    let started = Instant::now();
    let mut told_of = None;
    loop {
        let piece = Period(limit.saturating_sub(started.elapsed()).min(LOOK_EVERY));
        let reply: Reply<Job> = client.read(client.get(&["jobs", id]).query(&[("wait", piece)])).await?;
        let job = &reply.value;
        if job.state.is_finished() || started.elapsed() >= limit {
            return Ok(reply);
        }
        if told_of.replace(job.attempt_count) != Some(job.attempt_count) {
            output::note(progress(job));
        }
    }
}

fn progress(job: &Job) -> String {
    let due_in = job.due_at.map(|due| due.since(Timestamp::now().into())).filter(|_| job.state == JobState::Scheduled);
    let when = words::optional(due_in.map(|wait| format!(" in {}", Period::seconds(wait.as_secs() + 1))));
    match (&job.error, due_in) {
        (Some(error), _) => {
            let (number, id, cause) = (job.attempt_count, job.id, jobs::gist(error, 500));
            format!("Attempt {number} of {id} failed, and will be retried{when}: {cause}")
        }
        (None, Some(_)) => format!("Waiting for {}, which is due{when}", job.id),
        (None, None) => format!("Waiting for {}", job.id),
    }
}

async fn print_result(client: &Client, job: &Job) -> Result<()> {
    match job.result_encoding {
        None => Ok(()),
        Some(Encoding::Json) => output::json(&job.result),
        Some(_) => output::content(&client.send(client.get(&["jobs", &job.id.to_string(), "result"])).await?),
    }
}

fn verdict(Job { id, state, error, .. }: &Job) -> Result<()> {
    match state {
        JobState::Done => Ok(()),
        _ if state.is_finished() => {
            let cause = words::optional(error.as_ref().map(|error| format!(": {error}")));
            Err(Status::JobFailed.because(format!("{id} is {state}{cause}")))
        }
        _ => Err(Status::JobUnfinished
            .because(format!("the wait is over, and {id} is still {state}; look again with `wharfie jobs show {id}`"))),
    }
}
