//! Durable steps as a guest meets them, driven through `tests/guests/flow`.

mod commits;
mod crashes;
mod failures;
mod waits;

use reqwest::Method;
use serde_json::Value;

use crate::support::{Db, Reply, Server, Site, eventually};

const QUEUES: &str = "
[queues.flows]
retry = { attempts = 3, delay = '1ms' }
[queues.children]
[queues.effects]
";

/// A site whose cache already holds the guest `flow`.
pub async fn site(db: Db) -> Site {
    Site::new(db).await.with_guest("flow").await
}

/// A server with the guest `flow` as worker `flows`, with these further manifest `sections`.
async fn serve(db: Db, sections: &str) -> Server {
    let server = site(db).await.start(&[]).await;
    deploy(&server, sections).await;
    server
}

async fn deploy(server: &Server, sections: &str) {
    server.deploy("flows", "flow", &format!("{QUEUES}{sections}")).await;
}

async fn put(server: &Server, key: &str, value: i64) {
    let request = server.request(Method::PUT, &format!("/v1/workers/flows/state/{key}")).body(value.to_string());
    assert_eq!(Reply::to(request).await.status, 204);
}

/// The number under a state key, which is 0 if it is absent.
async fn number(server: &Server, key: &str) -> i64 {
    server.state("flows", key).await.map_or(0, |value| value.as_i64().unwrap())
}

async fn until_at_gate(server: &Server, id: &str, gate: &str) {
    let is_there = async || (server.job(id).await["progress"]["message"] == gate).then_some(());
    eventually(&format!("the flow is at {gate}"), is_there).await;
}

async fn signal(server: &Server, id: &str, name: &str, body: Value) {
    let reply = server.post(&format!("/v1/jobs/{id}/signals/{name}"), &body).await;
    assert!(reply.status < 300, "{reply:?}");
}

async fn result(server: &Server, id: &str) -> Value {
    let mut job = server.ended(id).await;
    assert_eq!(job["state"], "done", "{job}");
    job["result"].take()
}

/// How each of a job's attempts ended.
async fn endings(server: &Server, id: &str) -> Vec<String> {
    let history = server.job(id).await;
    history["attempts"].as_array().unwrap().iter().map(|attempt| attempt["outcome"].as_str().unwrap().into()).collect()
}
