//! `wharfie audit`.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::Value;
use wharfie_model::{
    audit::{Deed, Entry},
    time::Time,
};

use super::{Format, jobs::time_or_age};
use crate::{
    client::Client,
    output::{table, words},
};

#[derive(Args, Serialize)]
pub struct Audit {
    /// Only what this token did, or `operator`, or a part of the server such as `discovery`
    #[arg(long)]
    actor: Option<String>,
    /// Only this action, like secret.set, or those on this kind of thing, like secret
    #[arg(long)]
    action: Option<String>,
    /// Only what was done to the thing of this name
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,
    /// Only since this time, or since this long ago, like 2h
    #[arg(long, value_name = "TIME|DURATION", value_parser = time_or_age)]
    since: Option<Time>,
    /// Only before this time, or before this long ago
    #[arg(long, value_name = "TIME|DURATION", value_parser = time_or_age)]
    until: Option<Time>,
    /// The most entries to show
    #[arg(long, default_value = "50")]
    #[serde(skip)]
    limit: NonZeroUsize,
}

impl Audit {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let listing = client.list(&["audit"], &self, "entries", self.limit.get()).await?;
        format.many(listing, "No entries.", |entries| {
            table::sparse(["TIME", "ACTOR", "VIA", "FROM", "ACTION", "SUBJECT", "DETAIL"], entries.into_iter().map(row))
        })
    }
}

fn row(Entry { at, actor, via, address, deed: Deed { action, subject, detail } }: Entry) -> [String; 7] {
    let particulars = detail.as_object().into_iter().flatten().map(|(name, value)| match value {
        Value::String(text) => format!("{name}={}", words::shortened(text, 24)),
        other => format!("{name}={other}"),
    });
    let detail = words::shortened(&words::joined(particulars, " "), 120);
    [words::time(at), actor, words::optional(via), words::optional(address), action, subject, detail]
}
