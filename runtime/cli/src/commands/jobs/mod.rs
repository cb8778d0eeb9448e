//! `wharfie jobs`.

mod change;
mod filter;
mod flow;
mod view;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Subcommand;
use wharfie_model::id::JobId;

use self::{
    change::{Change, Chosen},
    filter::Filter,
    flow::Signal,
};
pub use self::{
    filter::{state_among, time_or_age},
    view::gist,
};
use super::Format;
use crate::client::Client;

#[derive(Subcommand)]
pub enum Verb {
    /// List jobs: the unfinished in line, then the finished, latest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "50")]
        limit: NonZeroUsize,
    },
    /// Show a job with its payload, result, attempts and steps, and what it waits for
    Show {
        /// The job's id
        id: JobId,
    },
    /// List the children that a job's step awaits, with how each has ended
    Children {
        /// The job's id
        id: JobId,
        /// The step's number, as `jobs show` gives it
        step: u32,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "50")]
        limit: NonZeroUsize,
    },
    /// Send an unfinished job a signal, which is kept until it waits for it
    Signal(Signal),
    /// Have a job in mid-flow go on with another version of its worker
    Move {
        /// The job's id
        id: JobId,
        /// The version [default: the active one]
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
    },
    /// Cancel unfinished jobs; a running one is stopped and commits nothing
    Cancel(Chosen),
    /// Run finished jobs again; a filter chooses dead ones unless it has --state
    Retry {
        #[command(flatten)]
        chosen: Chosen,
        /// Record their attempts until they end again, for `wharfie replay`
        #[arg(long, requires = "ids", conflicts_with_all = ["Filter", "all"])]
        record: bool,
    },
    /// Delete finished jobs; a filter chooses dead ones unless it has --state
    Delete(Chosen),
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::List { filter, limit } => {
                let jobs = client.list(&["jobs"], &filter, "jobs", limit.get()).await?;
                format.many(jobs, "No jobs found. Add one with `wharfie enqueue QUEUE PAYLOAD`.", view::list)
            }
            Self::Show { id } => {
                let job = client.read(client.get(&["jobs", &id.to_string()])).await?;
                format.one(&job, view::show)?;
                if format == Format::Json { Ok(()) } else { flow::show_steps(&job.value, client).await }
            }
            Self::Children { id, step, limit } => flow::list_children(id, step, limit.get(), client, format).await,
            Self::Signal(signal) => signal.send(client, format).await,
            Self::Move { id, to } => flow::move_to(id, to, client, format).await,
            Self::Cancel(chosen) => chosen.apply(Change::Cancel, client, format).await,
            Self::Retry { chosen, record } => chosen.apply(Change::Retry { record }, client, format).await,
            Self::Delete(chosen) => chosen.apply(Change::Delete, client, format).await,
        }
    }
}
