//! Cancelling, retrying and deleting jobs, by id or by filter.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use reqwest::Method;
use serde_json::json;
use wharfie_model::id::JobId;

use super::filter::Filter;
use crate::{
    client::{
        Client, Refusal,
        shapes::{Count, Job},
    },
    commands::{Format, confirm::Consent},
    output::{self, words},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Cancel,
    Retry { record: bool },
    Delete,
}

impl Change {
    /// Its name in commands and routes, its past tense, and the jobs that it covers by default.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Cancel => ("cancel", "Cancelled", "unfinished"),
            Self::Retry { .. } => ("retry", "Retried", "dead"),
            Self::Delete => ("delete", "Deleted", "dead"),
        }
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("choice").required(true).multiple(true)
    .args(["ids", "all", "queue", "worker", "connection", "state", "tag", "error", "since", "until"]))]
pub struct Chosen {
    /// The jobs; or choose them with the options
    #[arg(value_name = "ID", conflicts_with_all = ["Filter", "all"])]
    ids: Vec<JobId>,
    #[command(flatten)]
    filter: Filter,
    /// Choose from all jobs, with no filter
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Chosen {
    pub(super) async fn apply(self, change: Change, client: &Client, format: Format) -> Result<()> {
        if !self.ids.is_empty() {
            return each(&self.ids, change, client, format).await;
        }
        let (verb, past, usual_state) = change.words();
        self.consent.to(&format!("{verb} {}", self.filter.describe(usual_state)))?;
        let all = [("all", self.all.then_some(true))];
        let request = client.request(Method::POST, &["jobs", verb]).query(&self.filter).query(&all);
        format.one(&client.read(request).await?, |Count { count }| {
            output::line(format_args!("{past} {}", words::counted(*count, "job")))
        })
    }
}

/// Goes on past a job that the server refuses, as `rm` goes on past a missing file.
async fn each(ids: &[JobId], change: Change, client: &Client, format: Format) -> Result<()> {
    let mut refused = 0;
    for id in ids {
        match one(&id.to_string(), change, client, format).await {
            Err(error) if ids.len() > 1 && error.is::<Refusal>() => {
                output::error(&error);
                refused += 1;
            }
            ended => ended?,
        }
    }
    ensure!(refused == 0, "could not {} {refused} of the {} jobs", change.words().0, ids.len());
    Ok(())
}

async fn one(id: &str, change: Change, client: &Client, format: Format) -> Result<()> {
    let (verb, past, _) = change.words();
    let say_so = || output::line(format_args!("{past} {id}"));
    if change == Change::Delete {
        client.send(client.request(Method::DELETE, &["jobs", id])).await?;
        return if format == Format::Json { output::json(&json!({"id": id})) } else { say_so() };
    }
    let record = (change == Change::Retry { record: true }).then_some(true);
    let request = client.request(Method::POST, &["jobs", id, verb]).query(&[("record", record)]);
    format.one(&client.read(request).await?, |_: &Job| say_so())?;
    if record.is_some() {
        output::note(format_args!("If it fails again, run: wharfie replay {id}"));
    }
    Ok(())
}
