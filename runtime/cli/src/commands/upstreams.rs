//! `wharfie upstreams`.

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;
use wharfie_model::name::Name;

use super::Format;
use crate::{
    client::Client,
    output::{self, table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// List a worker's upstreams
    List {
        /// The worker
        worker: Name,
    },
    /// Point an upstream at another URL, from the next job on
    Set {
        #[command(flatten)]
        upstream: Upstream,
        /// The URL, which may name secrets like '{{secrets.NAME}}'
        // Its id must differ from that of the global `--url`.
        #[arg(value_name = "URL")]
        new_url: String,
    },
    /// Go back to the manifest's URL
    Unset(Upstream),
}

#[derive(Args)]
pub struct Upstream {
    /// The worker
    worker: Name,
    /// The upstream's name in its manifest
    upstream: Name,
}

impl Upstream {
    fn request(&self, client: &Client, method: Method) -> RequestBuilder {
        client.request(method, &["workers", &self.worker, "upstreams", &self.upstream])
    }
}

#[derive(Deserialize)]
struct Upstreams {
    upstreams: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    kind: Option<String>,
    declared: Option<String>,
    r#override: Option<String>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let request = match self {
            Self::List { worker } => client.get(&["workers", &worker, "upstreams"]),
            Self::Set { upstream, new_url } => upstream.request(client, Method::PUT).json(&json!({ "url": new_url })),
            Self::Unset(upstream) => upstream.request(client, Method::DELETE),
        };
        format.one(&client.read(request).await?, show)
    }
}

fn show(Upstreams { upstreams }: &Upstreams) -> Result<()> {
    if upstreams.is_empty() {
        output::note("No upstreams. Declare them under [upstreams.NAME] in the manifest.");
        return Ok(());
    }
    let rows = upstreams.iter().map(|Entry { name, kind, declared, r#override }| {
        let kind = kind.as_deref().unwrap_or("undeclared").to_owned();
        let replaced = declared.as_ref().filter(|_| r#override.is_some());
        [name.clone(), kind, words::optional(r#override.as_ref().or(declared.as_ref())), words::optional(replaced)]
    });
    table::sparse(["NAME", "KIND", "URL", "IN MANIFEST"], rows)
}
