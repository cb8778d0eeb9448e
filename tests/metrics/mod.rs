//! What an operator watches and bills from: usage, activity, metrics, status and logs.

mod logs;
mod prometheus;
mod status;
mod usage;

use std::process::Output;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, Site, assert_mentions, eventually, wharfie};

async fn send(api: &Api, method: Method, path: &str) -> Reply {
    Reply::to(api.request(method, path)).await
}

/// A client with a new token of `api`'s namespace, which names no namespace.
async fn with_token(api: &Api, token: Value) -> Api {
    let token = api.post("/v1/tokens", &token).await.json(201)["token"].as_str().unwrap().to_owned();
    Api { token, prefix: String::new(), ..api.clone() }
}

async fn reader(api: &Api) -> Api {
    with_token(api, json!({"name": "reader", "actions": ["read"]})).await
}

async fn declare(api: &Api, queue: &str) {
    let reply = Reply::to(api.request(Method::PUT, &format!("/v1/queues/{queue}")).json(&json!({}))).await;
    assert!(reply.status < 300, "{reply:?}");
}

async fn greet(api: &Api, times: usize) {
    for _ in 0..times {
        assert_eq!(api.run("hello", &json!({"name": "Ada"})).await["state"], "done");
    }
}

/// Leaves a dead letter in the queue `hello`, after one attempt.
async fn kill_a_job(api: &Api) {
    assert_eq!(api.ended(&api.enqueue("hello", "?attempts=1", &json!(7)).await).await["state"], "dead");
}

async fn scrape(api: &Api) -> String {
    let reply = send(api, Method::GET, "/metrics").await;
    assert_eq!(reply.status, 200, "{reply:?}");
    String::from_utf8(reply.bytes.into()).unwrap()
}

#[track_caller]
fn sample(metrics: &str, series: &str) -> f64 {
    let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("there is no {series} in:\n{metrics}")).parse().unwrap()
}

/// The exit status and the output of a command line in which no argument holds a space.
async fn command(server: &Server, line: &str) -> (i32, String) {
    let mut command = wharfie(server.site.home());
    command.env("WHARFIE_URL", &server.url).env("WHARFIE_TOKEN", &server.token).args(line.split(' '));
    let Output { status, stdout, .. } = command.output().await.unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap())
}
