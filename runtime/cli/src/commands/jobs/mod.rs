//! `wharfie jobs`.

mod change;
mod filter;
mod view;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Subcommand;
use wharfie_model::id::JobId;

use self::{
    change::{Change, Chosen},
    filter::Filter,
};
pub use self::{filter::state_among, view::gist};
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
    /// Show a job with its payload, result and attempts, and what it waits for
    Show {
        /// The job's id
        id: JobId,
    },
    /// Cancel unfinished jobs; a running one is stopped and commits nothing
    Cancel(Chosen),
    /// Run finished jobs again; a filter chooses dead ones unless it has --state
    Retry(Chosen),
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
            Self::Show { id } => format.one(&client.read(client.get(&["jobs", &id.to_string()])).await?, view::show),
            Self::Cancel(chosen) => chosen.apply(Change::Cancel, client, format).await,
            Self::Retry(chosen) => chosen.apply(Change::Retry, client, format).await,
            Self::Delete(chosen) => chosen.apply(Change::Delete, client, format).await,
        }
    }
}
