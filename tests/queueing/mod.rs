//! What a queue does with its jobs, seen through the API with the probe guest. This file holds what
//! the subjects share.

mod cancel;
mod dead_letters;
mod full_disk;
mod keys;
mod labels;
mod limits;
mod memory;
mod overrides;
mod pause;
mod removal;
mod unique;
mod waiting;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Reply, Server, Site, eventually, outcomes, postgres, time};

fn steps(steps: Value) -> Value {
    json!({ "steps": steps })
}

fn echo(value: impl Into<Value>) -> Value {
    steps(json!([{"echo": value.into()}]))
}

fn fatal(error: &str) -> Value {
    json!({"then": {"fatal": error}})
}

/// A job that runs until [`Server::open_gate`] is called with `gate`.
fn held_at(gate: &str) -> Value {
    steps(json!([{"await_key": gate}]))
}

/// A job that dies unless [`Server::open_gate`] has been called with `gate`.
fn failing_until(gate: &str) -> Value {
    steps(json!([{"require_key": gate}]))
}

async fn configure(server: &Server, queue: &str, settings: Value) -> Reply {
    server.put(&format!("/v1/queues/{queue}"), &settings).await
}

async fn exists(server: &Server, id: &str) -> bool {
    let reply = server.send(Method::GET, &format!("/v1/jobs/{id}")).await;
    assert!(matches!(reply.status, 200 | 404), "{reply:?}");
    reply.status == 200
}

/// Enqueues whole batch members to the queue `probe`, and gives their ids.
async fn batch(server: &Server, members: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut reply = server.post("/v1/queues/probe/jobs/batch", &Value::from_iter(members)).await.json(202);
    serde_json::from_value(reply["ids"].take()).unwrap()
}

async fn all_ended(server: &Server, ids: &[String]) -> Vec<Value> {
    let mut jobs = Vec::new();
    for id in ids {
        jobs.push(server.ended(id).await);
    }
    jobs
}

/// The ids that a listing gives, sorted.
async fn listed(server: &Server, query: &str) -> Vec<String> {
    let mut ids = Vec::from_iter(server.all_jobs(query).await.iter().map(id_of));
    ids.sort();
    ids
}

/// One node for each list of arguments, on one new database, with the probe deployed.
async fn cluster(arguments: &[&[&str]], sections: &str) -> Vec<Server> {
    let (url, mut nodes) = (postgres::shared().new_database(), Vec::new());
    for arguments in arguments {
        nodes.push(Site::on(Some(url.clone())).await.start(arguments).await);
    }
    nodes[0].deploy("probe", "probe", sections).await;
    nodes
}

fn id_of(job: &Value) -> String {
    job["id"].as_str().unwrap().to_owned()
}

fn attempts(job: &Value) -> &[Value] {
    job["attempts"].as_array().unwrap()
}

/// Asserts that each attempt began after the one before it had ended.
#[track_caller]
fn assert_in_sequence<'a>(attempts: impl IntoIterator<Item = &'a Value>) {
    for pair in Vec::from_iter(attempts).windows(2) {
        assert!(time(&pair[0]["finished_at"]) <= time(&pair[1]["started_at"]), "{} overlaps {}", pair[0], pair[1]);
    }
}
