//! What an operator watches and bills from: usage, activity, metrics, status and logs.

mod logs;
mod prometheus;
mod status;
mod usage;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Db, Server, Site, assert_mentions, eventually, wharfie};

async fn reader(api: &Api) -> Api {
    api.mint("reader", json!({"actions": ["read"]})).await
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
    let reply = api.send(Method::GET, "/metrics").await;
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
    let ran = server.cli(line).await;
    (ran.status, ran.stdout)
}
