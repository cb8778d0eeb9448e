//! The options that choose jobs.

use anyhow::{Context, Result};
use clap::{
    Args,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};
use jiff::Timestamp;
use serde::Serialize;
use wharfie_model::{
    job::JobState,
    name::Name,
    quoted,
    time::{Period, Time},
};

use crate::output::words;

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only this queue's jobs
    #[arg(long)]
    queue: Option<Name>,
    /// Only this worker's jobs
    #[arg(long)]
    worker: Option<Name>,
    /// Only jobs that run as this connection
    #[arg(long)]
    connection: Option<Name>,
    /// Only jobs in this state
    #[arg(long, value_parser = state_among(|_| true))]
    state: Option<JobState>,
    /// Only jobs with this tag
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tag: Option<String>,
    /// Only jobs whose error holds this text
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// Only jobs created since this time, or since this long ago, like 2h
    #[arg(long, value_name = "TIME|DURATION", value_parser = time_or_age)]
    since: Option<Time>,
    /// Only jobs created before this time, or before this long ago
    #[arg(long, value_name = "TIME|DURATION", value_parser = time_or_age)]
    until: Option<Time>,
}

impl Filter {
    /// The chosen jobs in words. `usual_state` stands in when no state is given.
    pub fn describe(&self, usual_state: &str) -> String {
        let parts = [
            Some(format!("every {} job", self.state.map_or_else(|| usual_state.into(), |state| state.to_string()))),
            self.queue.as_ref().map(|queue| format!("in queue {queue}")),
            self.worker.as_ref().map(|worker| format!("of worker {worker}")),
            (self.queue.is_none() && self.worker.is_none()).then(|| "in any queue".into()),
            self.connection.as_ref().map(|connection| format!("of connection {connection}")),
            self.tag.as_ref().map(|tag| format!("tagged {}", quoted(tag))),
            self.error.as_ref().map(|text| format!("with {} in its error", quoted(text))),
            self.since.map(|time| format!("created since {}", words::time(time))),
            self.until.map(|time| format!("created before {}", words::time(time))),
        ];
        words::joined(parts.into_iter().flatten(), " ")
    }
}

/// Reads the name of a state that `is_allowed`.
pub fn state_among(is_allowed: fn(&JobState) -> bool) -> impl TypedValueParser<Value = JobState> {
    PossibleValuesParser::new(JobState::ALL.into_iter().filter(is_allowed).map(|state| state.to_string()))
        .try_map(|name| serde_json::from_value::<JobState>(name.into()))
}

pub fn time_or_age(text: &str) -> Result<Time> {
    let ago = text.parse().ok().map(|Period(age)| Time::from(Timestamp::now()).before(age));
    ago.or_else(|| text.parse().ok()).context("write a time like 2030-01-31T09:00:00Z, or a length like 2h")
}
