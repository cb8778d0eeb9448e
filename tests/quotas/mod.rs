//! Quotas on a tenant's enqueue rate, backlog and stored bytes.

mod attempts;
mod counting;
mod refusals;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, assert_mentions, eventually, text};

const KIB: u64 = 1 << 10;
const HOOKS: &str = "
[queues.probe]
[hooks.inbox]
verify = 'none'
queue = 'probe'
[hooks.web]
verify = 'none'
reply = true
";

/// The namespace `acme` with these ceilings, and a queue `out` that no worker consumes.
async fn acme(server: &Server, ceilings: Value) -> Api {
    let acme = server.namespace("acme", ceilings).await;
    acme.declare("out").await;
    acme
}

/// The backlog and the stored bytes of `acme`.
async fn held(server: &Server) -> (u64, u64) {
    let held = server.get("/v1/namespaces/acme").await["held"].take();
    (held["backlog"].as_u64().unwrap(), held["storage"].as_u64().unwrap())
}

/// Sets the ceiling on storage to so much above what `acme` holds, and gives it.
async fn leave_room(server: &Server, bytes: u64) -> u64 {
    let ceiling = held(server).await.1 + bytes;
    server.namespace("acme", json!({"storage": format!("{ceiling} B")})).await;
    ceiling
}

fn filler(bytes: u64) -> String {
    "x".repeat(bytes as usize)
}

fn batch(jobs: usize) -> Value {
    vec![json!({"payload": {}}); jobs].into()
}

/// Asserts a 429 that says when to try again.
#[track_caller]
fn assert_refused(reply: &Reply, parts: &[&str]) {
    reply.assert_problem(429, parts);
    assert!(reply.headers["retry-after"].to_str().unwrap().parse::<u64>().unwrap() > 0);
}

/// The same for a stranger, who learns no figure.
#[track_caller]
fn assert_refused_discreetly(reply: &Reply) {
    assert_refused(reply, &["quota"]);
    assert!(!text(&reply.json(429)["detail"]).contains(|it: char| it.is_ascii_digit()), "{reply:?}");
}
