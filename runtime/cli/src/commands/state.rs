//! `wharfie state`.

use std::{ffi::OsString, num::NonZeroUsize};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::{Method, RequestBuilder};
use wharfie_model::{limits::STATE_VALUE_BYTES, name::Name, time::Period};

use super::{Format, input};
use crate::{
    client::Client,
    output::{self, escape},
};

#[derive(Subcommand)]
pub enum Verb {
    /// Print a key's value
    Get(Entry),
    /// Set a key's value
    Set {
        #[command(flatten)]
        entry: Entry,
        /// The value, stored as it is typed, or `-` to read standard input
        #[arg(allow_negative_numbers = true)]
        value: OsString,
        /// Let the key expire after this long, like 90s or 7d
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Period>,
    },
    /// Delete a key
    Delete(Entry),
    /// List keys, in order
    List {
        /// The worker
        worker: Name,
        /// This connection's keys, in place of the worker's own
        #[arg(long, value_name = "NAME")]
        connection: Option<Name>,
        /// Only keys that start with this
        #[arg(long)]
        prefix: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "1000")]
        limit: NonZeroUsize,
    },
}

#[derive(Args)]
pub struct Entry {
    /// The worker
    worker: Name,
    /// The key
    #[arg(value_parser = parse_key)]
    key: String,
    /// This connection's key, in place of the worker's own
    #[arg(long, value_name = "NAME")]
    connection: Option<Name>,
}

fn parse_key(key: &str) -> Result<String> {
    ensure!(!matches!(key, "" | "." | ".."), "a URL cannot name a key that is empty, `.` or `..`");
    Ok(key.to_owned())
}

impl Entry {
    fn request(&self, client: &Client, method: Method) -> RequestBuilder {
        client
            .request(method, &["workers", &self.worker, "state", &self.key])
            .query(&[("connection", &self.connection)])
    }
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Get(entry) => output::content(&client.send(entry.request(client, Method::GET)).await?),
            Self::Set { entry, value, ttl } => {
                let value = input::argument_or_stdin(value, STATE_VALUE_BYTES)?;
                client.send(entry.request(client, Method::PUT).query(&[("ttl", ttl)]).body(value)).await.map(drop)
            }
            Self::Delete(entry) => client.send(entry.request(client, Method::DELETE)).await.map(drop),
            Self::List { worker, connection, prefix, limit } => {
                let (path, filter) = (
                    ["workers", &worker, "state"],
                    [("prefix", prefix.as_deref()), ("connection", connection.as_deref())],
                );
                format.many(client.list(&path, &filter, "keys", limit.get()).await?, "No keys found.", |keys| {
                    keys.into_iter().try_for_each(|key: String| output::line(escape::inline(&key)))
                })
            }
        }
    }
}
