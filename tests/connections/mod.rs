//! Connections: what each has of its own, what stops it, and what its deletion leaves.

mod commands;
mod definitions;
mod isolation;
mod parking;
mod triggers;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, Site, assert_mentions, eventually, guests};

async fn send(server: &Server, method: Method, name: &str, body: Value) -> Reply {
    Reply::to(server.request(method, &format!("/v1/connections/{name}")).json(&body)).await
}

/// Puts a connection of the worker `probe`.
async fn put(server: &Server, name: &str, mut body: Value) -> Reply {
    body["worker"] = json!("probe");
    send(server, Method::PUT, name, body).await
}

async fn create(server: &Server, names: &[&str]) {
    for name in names {
        put(server, name, json!({})).await.json(200);
    }
}

/// `verb` is `enable` or `disable`.
async fn switch(server: &Server, name: &str, verb: &str) -> Value {
    server.post(&format!("/v1/connections/{name}/{verb}"), &json!({})).await.json(200)
}

async fn delete(server: &Server, name: &str) {
    assert_eq!(server.delete(&format!("/v1/connections/{name}")).await.status, 204);
}

/// Has `probe` perform `steps` as a connection, and gives their outputs.
async fn probe_as(server: &Server, name: &str, steps: Value) -> Value {
    let path = format!("/v1/queues/probe/jobs?wait=2m&connection={name}");
    let mut job = server.post(&path, &json!({ "steps": steps })).await.json(200);
    assert_eq!(job["state"], "done", "{job}");
    job["result"].take()
}

fn names(page: &Value) -> Vec<&str> {
    page["connections"].as_array().unwrap().iter().map(|connection| connection["name"].as_str().unwrap()).collect()
}
