//! Backing up, restoring, moving to PostgreSQL, and refusing a newer release's data.

mod migrating;
mod refusals;
mod restoring;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Db, Ran, Reply, Server, Site, assert_mentions, eventually, pattern, postgres, wharfie};

/// The stores that this machine can run.
fn stores() -> Vec<Db> {
    if postgres::is_installed() { vec![Db::Sqlite, Db::Postgres] } else { vec![Db::Sqlite] }
}

/// A command with the settings that `site`'s servers have for their data.
fn on(site: &Site, verb: &str) -> Command {
    let mut command = wharfie(site.home());
    command.args([verb, "--data", "data"]);
    if let Some(url) = &site.database {
        command.env("WHARFIE_DATABASE", url).env("WHARFIE_BLOBS", "blobs");
    }
    command
}

async fn restore(site: &Site, file: &Path) -> Ran {
    Ran::of(on(site, "restore").arg(file)).await
}

/// Starts a server that has the key in `file`, in place of the one that tests share.
async fn start_with_key(site: &Site, file: &Path) -> Server {
    site.start_with(site.serve_command().env_remove("WHARFIE_SECRETS_KEY").env("WHARFIE_SECRETS_KEY_FILE", file)).await
}

/// Uploads the [`pattern`] of this length, and gives the blob's path.
async fn upload(server: &Server, length: usize) -> String {
    let blob = server.send_body(Method::POST, "/v1/blobs", pattern(0..length)).await.json(201);
    format!("/v1/blobs/{}", blob["id"].as_str().unwrap())
}

async fn assert_blob(server: &Server, path: &str, length: usize) {
    let reply = server.send(Method::GET, path).await;
    assert!(reply.status == 200 && reply.bytes == pattern(0..length), "{path}: {}", reply.status);
}

/// Every file under `folder`, but the index that SQLite rebuilds from its log.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.append(&mut files(&path));
        } else if !path.ends_with("wharfie.db-shm") {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}

/// One of each thing that a copy could lose.
struct Belongings {
    running: String,
    finished: Value,
    keyed: Value,
    blobs: Vec<(String, usize)>,
}

impl Belongings {
    async fn make(server: &Server, large_blob: usize) -> Self {
        server.set_secret("PASSWORD", "swordfish").await;
        server.deploy("probe", "probe", "[allow]\nsecrets = [\"PASSWORD\"]").await;
        server.namespace("acme", json!({"workers": 3})).await;
        let steps = json!([{"log": "nul \u{0} and é"}, {"set": {"key": "kept", "value": [1, null]}}]);
        let finished = server.enqueue("probe", "?tag=old", &json!({ "steps": steps })).await;
        server.ended(&finished).await;
        let mut blobs = Vec::new();
        for length in [0, 5, large_blob] {
            blobs.push((upload(server, length).await, length));
        }
        Self {
            running: server.under_way(json!([{"await_key": "gate"}, {"add": {"key": "runs", "amount": 1}}])).await,
            finished: server.job(&finished).await,
            keyed: Self::enqueue_once(server).await,
            blobs,
        }
    }

    async fn enqueue_once(server: &Server) -> Value {
        let request = server.request(Method::POST, "/v1/queues/probe/jobs?delay=1h").header("idempotency-key", "once");
        let reply = Reply::to(request.json(&json!({}))).await;
        assert!(reply.status < 300, "{reply:?}");
        reply.json(reply.status)["id"].take()
    }

    async fn assert_at(&self, server: &Server) {
        assert_eq!(server.job(self.finished["id"].as_str().unwrap()).await, self.finished);
        assert_eq!(server.all_jobs("queue=probe&tag=old").await.len(), 1);
        assert_eq!(server.state("probe", "kept").await, Some(json!([1, null])));
        assert_eq!(server.get("/v1/namespaces/acme").await["ceilings"]["workers"], 3);
        assert_eq!(Self::enqueue_once(server).await, self.keyed);
        for (path, length) in &self.blobs {
            assert_blob(server, path, *length).await;
        }
        server.probe(json!([{"secret": "PASSWORD"}])).await;
        assert_eq!(server.get("/v1/nodes").await["nodes"].as_array().unwrap().len(), 1);
        server.open_gate("gate").await;
        assert_eq!(server.ended(&self.running).await["state"], "done");
        assert_eq!(server.state("probe", "runs").await, Some(json!(1)));
    }
}
