//! `wharfie nodes`.

use anyhow::Result;
use clap::Subcommand;

use super::Format;
use crate::{
    client::{Client, shapes::Node},
    output::{table, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// List the nodes that are running, or were lost recently
    List,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let Self::List = self;
        format.many(client.list_whole(&["nodes"], "nodes").await?, "No nodes.", |nodes| {
            table::list(["ID", "STATUS", "HOST", "LISTEN", "RELEASE", "WORKERS", "STARTED"], nodes.into_iter().map(row))
        })
    }
}

fn row(node: Node) -> [String; 7] {
    let status = if node.up { "up".into() } else { format!("lost since {}", words::time(node.seen_at)) };
    let workers = match node.workers.as_deref() {
        None => "all".into(),
        Some([]) => "none (API only)".into(),
        Some(names) => words::joined(names, ", "),
    };
    [node.id, status, node.host, node.listen, node.release, workers, words::time(node.started_at)]
}
