//! The verbs of `wharfie connections` that only a connector's connections have.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::Subcommand;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use wharfie_connectors::Status;
use wharfie_model::{id::JobId, name::Name, time::Time};

use crate::{
    client::{Client, download},
    commands::{Format, confirm::Consent},
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// Read the source now, and restart channels that have failed
    Sync {
        /// The connection
        name: Name,
    },
    /// Read what the source had between two times
    Backfill {
        /// The connection
        name: Name,
        /// The start, like 2030-01-01T00:00:00Z
        #[arg(long, value_name = "TIME")]
        from: Option<Time>,
        /// The end, which is not included
        #[arg(long, value_name = "TIME")]
        to: Option<Time>,
    },
    /// Forget the cursors, and read everything again
    Reset {
        /// The connection
        name: Name,
        #[command(flatten)]
        consent: Consent,
    },
    /// Destroy a record in the source, and print the id of the job that does
    Dispose {
        /// The connection
        name: Name,
        /// The record's id
        id: String,
        /// The version that may be destroyed
        #[arg(long)]
        record_version: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// List what the source has as CSV, submitting nothing
    Report {
        /// The connection
        name: Name,
        /// Write it to this file, once it is whole
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Deserialize)]
struct Begun {
    job: JobId,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let (name, action, body) = match self {
            Self::Report { name, output } => return report(client, &name, output).await,
            Self::Sync { name } => (name, "sync", json!({})),
            Self::Backfill { name, from, to } => (name, "backfill", json!({"from": from, "to": to})),
            Self::Reset { name, consent } => {
                consent.to(&format!("have connection {name} send everything again"))?;
                (name, "reset", json!({}))
            }
            Self::Dispose { name, id, record_version, consent } => {
                consent.to(&format!("destroy {id} in the source of connection {name}"))?;
                (name, "dispose", json!({"id": id, "version": record_version}))
            }
        };
        let request = client.request(Method::POST, &["connections", &name, action]).json(&body);
        format.one(&client.read(request).await?, |begun: &Begun| output::line(begun.job))
    }
}

async fn report(client: &Client, name: &Name, path: Option<PathBuf>) -> Result<()> {
    let response = client.open(client.get(&["connections", name, "report"]).timeout(download::TRANSFER_TIME)).await?;
    match path {
        Some(path) => download::save(response, &path).await.with_context(|| format!("cannot write {}", path.display())),
        None if io::stdout().is_terminal() => output::content(&response.bytes().await?),
        None => download::copy(response, output::verbatim).await,
    }
}

/// Shows how the reading of a connection's source is going.
pub(super) fn show(status: &Status) -> Result<()> {
    let counts = json!(status.counts);
    let counts = counts.as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    let last_error = status.last_error.as_ref();
    output::line("")?;
    table::fields([
        ("Health", words::variant(status.health)),
        ("Last success", words::optional(status.last_success.map(words::time))),
        ("Last error", words::optional(last_error.map(|it| format!("{}: {}", words::time(it.at), it.message)))),
        ("Counts", words::joined(counts.map(|(what, count)| format!("{} {count}", what.replace('_', " "))), ", ")),
        ("Channels", status.channel_count.to_string()),
    ])?;
    if status.channels.is_empty() {
        return Ok(());
    }
    output::line("")?;
    let rows = status.channels.iter().map(|channel| {
        [
            channel.id.clone(),
            words::variant(channel.health),
            channel.pending.to_string(),
            words::optional(channel.last_success.map(words::time)),
            words::optional(channel.next_poll.map(words::time)),
            words::optional(channel.error.as_ref().map(|error| words::shortened(error, 80))),
        ]
    });
    table::sparse(["CHANNEL", "HEALTH", "PENDING", "LAST SUCCESS", "NEXT POLL", "ERROR"], rows)
}
