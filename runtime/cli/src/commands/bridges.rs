//! `wharfie bridges`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Subcommand;
use serde::Deserialize;
use wharfie_model::time::Time;

use super::Format;
use crate::{
    client::Client,
    output::{table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// List the parts of each bridge on the server, with their health
    List,
}

#[derive(Deserialize)]
struct Part {
    bridge: String,
    part: String,
    reason: Option<String>,
    since: Time,
    counts: BTreeMap<String, u64>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let Self::List = self;
        format.many(
            client.list_whole(&["bridges"], "bridges").await?,
            "No bridge is at work on this server.",
            |parts| {
                table::list(["BRIDGE", "PART", "STATUS", "SINCE", "ACTIVITY", "REASON"], parts.into_iter().map(row))
            },
        )
    }
}

fn row(Part { bridge, part, reason, since, counts }: Part) -> [String; 6] {
    let activity = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}"))).join(", ");
    let status = if reason.is_some() { "unhealthy" } else { "healthy" };
    [bridge, part, status.into(), words::time(since), activity, reason.unwrap_or_default()]
}
