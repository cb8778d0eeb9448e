//! Wharfie with Camunda. The cluster is a stand-in, which the official SDK is held against too.

mod cluster;
mod faults;
mod inbound;
mod jobs;
mod sdk;
mod secrets;
mod settings;

use serde_json::{Value, json};

use self::cluster::{Cluster, Fault};
use crate::support::{Db, Reply, Server, Site, assert_mentions, eventually};

const WORK: &str = "[bridges.camunda.jobs.work]\n";
const RESULTS: &str = "results for default";

impl Cluster {
    /// A node on `site` that works for this cluster.
    async fn node(&self, site: &Site) -> Server {
        site.start_with(site.serve_command().envs(self.environment())).await
    }

    /// A new node with `probe` deployed.
    async fn worker(&self, db: Db, sections: &str) -> Server {
        let node = self.node(&Site::new(db).await).await;
        node.deploy("probe", "probe", sections).await;
        node
    }

    /// The story of a new job of the type `work`.
    async fn run(&self, headers: Value, variables: Value) -> Value {
        self.story(&self.add("work", headers, variables)).await
    }
}

fn is_troubled_by(cause: &str) -> impl Fn(&Value) -> bool {
    move |health| health["reason"].as_str().is_some_and(|reason| reason.contains(cause))
}

/// Asserts that a job's one command raised an incident whose message holds each of `parts`.
#[track_caller]
fn assert_incident(story: &Value, parts: &[&str]) {
    assert_eq!(json!([story[0][0], story[0][1]["retries"], story[1]]), json!(["failure", 0, null]), "{story}");
    assert_mentions(&story[0][1]["errorMessage"], parts);
}
