//! Tokens, their scopes, and the audit log.

mod audit;
mod commands;
mod rows;
mod scopes;
mod tokens;
mod walk;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, Site, eventually, guests};

/// Sends a `line` like `PUT /v1/queues/mail`.
async fn send(api: &Api, line: &str, body: &str) -> Reply {
    let (method, path) = line.split_once(' ').unwrap();
    let request = api.request(method.parse::<Method>().unwrap(), path).body(body.to_owned());
    Reply::to(if path.starts_with("/conductor") { request.header("x-authorization", &api.token) } else { request })
        .await
}

/// The same, for a request that must succeed.
async fn done(api: &Api, line: &str, body: &str) -> Reply {
    let reply = send(api, line, body).await;
    assert!(reply.status < 300, "{line}: {reply:?}");
    reply
}

/// One text field of each entry of a list.
fn column<'a>(entries: &'a Value, field: &str) -> Vec<&'a str> {
    entries.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

/// Leases the next job of `queue`, and gives the lease's token.
async fn lease(api: &Api, queue: &str) -> String {
    let taken = send(api, &format!("POST /v1/queues/{queue}/leases?wait=1m&duration=1h"), "").await.json(200);
    taken["leases"][0]["token"].as_str().unwrap().into()
}
