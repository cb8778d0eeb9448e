//! Jobs with steps: showing the steps and their children, sending signals, and moving to a version.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use reqwest::{Method, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::value::RawValue;
use wharfie_model::{
    flow::Census,
    id::JobId,
    job::{JobState, check_label},
    limits::SIGNAL_BYTES,
    time::Time,
};

use super::gist;
use crate::{
    client::{
        Client,
        shapes::{Flow, Job},
    },
    commands::{Format, enqueue::IDEMPOTENCY_KEY, input},
    output::{self, table, words},
};

/// How many of a job's latest steps `show` prints.
const STEPS_SHOWN: u32 = 100;
/// How much of a value a row holds, in characters.
const VALUE_SHOWN: usize = 60;

#[derive(Deserialize)]
struct StepPage {
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    number: u32,
    name: String,
    kind: String,
    state: String,
    at: Time,
    until: Option<Time>,
    counts: Option<Census>,
    value: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Child {
    id: JobId,
    state: Option<JobState>,
    result: Option<Box<RawValue>>,
    error: Option<String>,
}

pub fn brief(flow: &Flow) -> String {
    let version = flow.version.map(|version| format!(", on version {version}"));
    let signals = words::counted(flow.kept_signals.into(), "signal");
    let signals = (flow.kept_signals > 0).then(|| format!("; {signals} kept"));
    [words::counted(flow.steps.into(), "step"), words::optional(version), words::optional(signals)].concat()
}

fn value(json: Option<&RawValue>) -> String {
    words::shortened(json.map_or("", RawValue::get), VALUE_SHOWN)
}

fn counts(census: Census) -> String {
    let Census { total, done, dead, cancelled, expired, duplicate } = census;
    let others = [(dead, "dead"), (cancelled, "cancelled"), (expired, "expired"), (duplicate, "duplicate")];
    let others = others.into_iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}"));
    format!("{done} of {total} done{}", words::joined(others, ""))
}

pub async fn show_steps(job: &Job, client: &Client) -> Result<()> {
    let Some(flow) = job.flow.as_ref().filter(|flow| flow.steps > 0) else { return Ok(()) };
    let page = [("cursor", flow.steps.saturating_sub(STEPS_SHOWN)), ("limit", STEPS_SHOWN)];
    let request = client.get(&["jobs", &job.id.to_string(), "steps"]).query(&page);
    let StepPage { steps } = client.read(request).await?.value;
    let rows = steps.iter().map(|step| {
        [
            step.number.to_string(),
            step.name.clone(),
            step.kind.clone(),
            step.state.replace('_', " "),
            words::time(step.at),
            words::optional(step.until.map(words::time)),
            words::optional(step.counts.map(counts)),
            value(step.value.as_deref()),
        ]
    });
    output::line("")?;
    table::sparse(["STEP", "NAME", "KIND", "STATE", "AT", "UNTIL", "CHILDREN", "VALUE"], rows)?;
    if let Some(step) = steps.iter().rfind(|step| step.counts.is_some()) {
        output::note(format_args!("\nList a step's children with `wharfie jobs children {} {}`.", job.id, step.number));
    }
    Ok(())
}

pub(super) async fn list_children(id: JobId, step: u32, most: usize, client: &Client, format: Format) -> Result<()> {
    let path = ["jobs", &id.to_string(), "steps", &step.to_string(), "children"];
    format.many(
        client.list(&path, &(), "children", most).await?,
        "The step has no children.",
        |children: Vec<Child>| {
            let rows = children.iter().map(|child| {
                [
                    child.id.to_string(),
                    child.state.map_or("unfinished".into(), |state| state.to_string()),
                    value(child.result.as_deref()),
                    words::optional(child.error.as_deref().map(|error| gist(error, VALUE_SHOWN))),
                ]
            });
            table::sparse(["ID", "STATE", "RESULT", "ERROR"], rows)
        },
    )
}

pub(super) async fn move_to(id: JobId, version: Option<u32>, client: &Client, format: Format) -> Result<()> {
    let request = client.request(Method::POST, &["jobs", &id.to_string(), "move"]).query(&[("to", version)]);
    format.one(&client.read(request).await?, |job: &Job| {
        // A token that may not read jobs is shown no flow.
        match job.flow.as_ref().and_then(|flow| flow.version).or(version) {
            Some(version) => output::line(format_args!("Moved {id} to version {version}")),
            None => output::line(format_args!("Moved {id} to the active version")),
        }
    })
}

#[derive(Args)]
pub struct Signal {
    /// The job's id
    id: JobId,
    /// The signal's name
    name: String,
    /// JSON or text, or `-` to read standard input [default: an empty payload]
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    /// Makes the command safe to repeat: for 24 hours, a repeat sends nothing
    #[arg(long, value_name = "TEXT", value_parser = |key: &str| check_label("the key", key).map(|()| key.to_owned()))]
    idempotency_key: Option<String>,
    /// Send the payload untouched, as this type [default: JSON, text or bytes, by its look]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
}

#[derive(Deserialize)]
struct Accepted {
    outcome: String,
}

impl Signal {
    pub(super) async fn send(self, client: &Client, format: Format) -> Result<()> {
        let Self { id, name, payload, idempotency_key, content_type } = self;
        check_label("the signal's name", &name)?;
        let payload = input::payload(payload.unwrap_or_default(), content_type.as_deref(), SIGNAL_BYTES)?;
        let mut request = client.request(Method::POST, &["jobs", &id.to_string(), "signals", &name]);
        if let Some(key) = idempotency_key {
            request = request.header(IDEMPOTENCY_KEY, key.as_bytes());
        }
        let request = request.header(CONTENT_TYPE, &*payload.content_type).body(payload.bytes);
        format.one(&client.read(request).await?, |Accepted { outcome }| match outcome.as_str() {
            "kept" => output::line(format_args!("Kept the signal until {id} waits for it")),
            "repeat" => output::line(format_args!("{id} has had this signal, with the same --idempotency-key")),
            _ => output::line(format_args!("Delivered the signal to {id}")),
        })
    }
}
