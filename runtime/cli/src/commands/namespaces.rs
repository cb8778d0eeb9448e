//! `wharfie namespaces`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wharfie_model::{
    limits::show_bytes,
    manifest::Size,
    name::Name,
    namespace::{Ceilings, Status},
    rate::Rate,
    time::{Period, Time},
};

use super::{Format, confirm::Consent};
use crate::{
    client::Client,
    output::{self, table, words},
};

const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub enum Verb {
    /// Make a namespace; a ceiling that is left out gets its default
    Create {
        /// The namespace
        name: Name,
        #[command(flatten)]
        changes: Changes,
    },
    /// Change some of a namespace's ceilings, which apply to its deployed workers too
    Set {
        /// The namespace
        name: Name,
        #[command(flatten)]
        changes: Changes,
    },
    /// List the namespaces
    List,
    /// Show a namespace with its ceilings, and how much of them it takes up
    Show {
        /// The namespace
        name: Name,
    },
    /// Start nothing in a namespace and take no new jobs; it keeps all that it has
    Suspend {
        /// The namespace
        name: Name,
    },
    /// Let a suspended namespace work again
    Resume {
        /// The namespace
        name: Name,
    },
    /// Delete a namespace with everything in it
    Delete {
        /// The namespace
        name: Name,
        /// Wait until all of it is gone
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Ceilings")]
pub struct Changes {
    /// Memory for one attempt
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Time for one attempt
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
    /// Attempts at once, on each node
    #[arg(long, value_name = "COUNT")]
    concurrency: Option<u32>,
    /// New jobs on each node, like 100/s
    #[arg(long, value_name = "RATE")]
    enqueue_rate: Option<Rate>,
    /// Lift the limit on the enqueue rate
    #[arg(long, conflicts_with = "enqueue_rate")]
    #[serde(skip)]
    no_enqueue_rate: bool,
    /// Unfinished jobs
    #[arg(long, value_name = "COUNT")]
    backlog: Option<u64>,
    /// Stored bytes
    #[arg(long, value_name = "SIZE")]
    storage: Option<Size>,
    /// Workers
    #[arg(long, value_name = "COUNT")]
    workers: Option<u32>,
    /// The hosts that it may call, like api.github.com,*.example.com; "" for none
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    hosts: Option<Vec<String>>,
    /// The private addresses that those hosts may have, like 10.1.0.0/16; "" for none
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    private_addresses: Option<Vec<String>>,
    /// The mounted folders that it may ask for; "" for none
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    folders: Option<Vec<String>>,
    /// What it may use of bridges, like camunda:acme-*; "" for none
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    bridges: Option<Vec<String>>,
}

impl Changes {
    /// Just the ceilings that were given.
    fn body(mut self) -> Value {
        let lists = [&mut self.hosts, &mut self.private_addresses, &mut self.folders, &mut self.bridges];
        lists.into_iter().flatten().for_each(|list| list.retain(|entry| !entry.is_empty()));
        let mut body = json!(self);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|field, value| !value.is_null() || (self.no_enqueue_rate && field == "enqueue_rate"));
        }
        body
    }
}

#[derive(Deserialize)]
struct Namespace {
    name: Name,
    status: Status,
    created_at: Option<Time>,
    ceilings: Option<Ceilings>,
    held: Held,
}

#[derive(Deserialize)]
struct Held {
    workers: u64,
    backlog: u64,
    storage: usize,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let request = match self {
            Self::Create { name, changes } => {
                // The API would replace the ceilings of one that exists.
                let exists = client.find::<Namespace>(&["namespaces", &name]).await?.is_some();
                ensure!(!exists, "namespace \"{name}\" exists already; change it with `wharfie namespaces set`");
                client.request(Method::PUT, &["namespaces", &name]).json(&changes.body())
            }
            Self::Set { name, changes } => client.request(Method::PATCH, &["namespaces", &name]).json(&changes.body()),
            Self::Show { name } => client.get(&["namespaces", &name]),
            Self::Suspend { name } => client.request(Method::POST, &["namespaces", &name, "suspend"]),
            Self::Resume { name } => client.request(Method::POST, &["namespaces", &name, "resume"]),
            Self::List => {
                let namespaces = client.list(&["namespaces"], &(), "namespaces", usize::MAX).await?;
                return format.many(namespaces, "No namespaces.", list);
            }
            Self::Delete { name, wait, consent } => {
                consent.to(&format!("delete namespace {name} with its workers, jobs, state, blobs and secrets"))?;
                let leaving = client.read::<Namespace>(client.request(Method::DELETE, &["namespaces", &name])).await?;
                let is_same = |it: Namespace| it.created_at == leaving.value.created_at;
                while wait && client.find(&["namespaces", &name]).await?.is_some_and(is_same) {
                    tokio::time::sleep(LOOK_EVERY).await;
                }
                let verb = if wait { "Deleted" } else { "Deleting" };
                return format.one(&leaving, |_| output::line(format_args!("{verb} {name}")));
            }
        };
        format.one(&client.read(request).await?, show)
    }
}

fn list(namespaces: Vec<Namespace>) -> Result<()> {
    let rows = namespaces.into_iter().map(|Namespace { name, status, ceilings, held, .. }| {
        let storage = words::optional(ceilings.map(|_| show_bytes(held.storage)));
        [name.to_string(), words::variant(status), held.workers.to_string(), held.backlog.to_string(), storage]
    });
    table::list(["NAME", "STATUS", "WORKERS", "BACKLOG", "STORAGE"], rows)
}

fn show(Namespace { name, status, created_at, ceilings, held }: &Namespace) -> Result<()> {
    let Some(ceilings) = ceilings else {
        return table::fields([
            ("Namespace", name.to_string()),
            ("Workers", held.workers.to_string()),
            ("Backlog", held.backlog.to_string()),
            ("Ceilings", "none".into()),
        ]);
    };
    let or_none = |list: String| if list.is_empty() { "none".into() } else { list };
    table::fields([
        ("Namespace", name.to_string()),
        ("Status", words::variant(status)),
        ("Created", words::optional(created_at.map(words::time))),
        ("Workers", format!("{} of {}", held.workers, ceilings.workers)),
        ("Backlog", format!("{} of {}", held.backlog, ceilings.backlog)),
        ("Storage", format!("{} of {}", show_bytes(held.storage), ceilings.storage)),
        ("Memory", ceilings.memory.to_string()),
        ("Timeout", ceilings.timeout.to_string()),
        ("Concurrency", ceilings.concurrency.to_string()),
        ("Enqueue rate", ceilings.enqueue_rate.map_or_else(|| "any".into(), |rate| rate.to_string())),
        ("Hosts", or_none(words::joined(&ceilings.hosts, ", "))),
        ("Private addresses", or_none(words::joined(&ceilings.private_addresses, ", "))),
        ("Folders", or_none(words::joined(&ceilings.folders, ", "))),
        ("Bridges", or_none(words::joined(&ceilings.bridges, ", "))),
    ])
}
