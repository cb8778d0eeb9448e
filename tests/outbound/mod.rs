//! Guests' calls to HTTP upstreams. Every upstream is a server on loopback that its test starts.

mod credentials;
mod limits;
mod pauses;
mod reach;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::{Db, Server, Site, eventually, upstream::MockUpstream};

/// The manifest's section for one upstream, with `more` lines.
fn upstream(name: &str, url: &str, more: &str) -> String {
    format!("[upstreams.{name}]\nurl = \"{url}\"\n{more}\n")
}

fn get(url: &str) -> Value {
    json!({"http": {"url": url}})
}

#[tokio::test]
async fn hundreds_of_jobs_share_about_as_many_connections_as_their_concurrency() {
    let mock = MockUpstream::start(async |_| "pong").await;
    let sections = format!("[queues.probe]\nconcurrency = 8\n{}", upstream("api", &mock.url, ""));
    let server = Server::with_probe(Db::Sqlite, &sections).await;
    let calls = [get("http://api.upstream/"), json!({"http": {"url": mock.url, "method": "POST", "body": "ping"}})];
    server.enqueue_all("probe", calls.iter().cycle().take(400).map(|call| json!({"steps": [call]}))).await;

    assert_eq!(server.drained("probe").await["done"], 400);
    assert_eq!(mock.requests().len(), 400);
    // A job may start just before the connection of the one before it is free again.
    assert!(mock.connections() <= 2 * 8, "{} connections", mock.connections());
}

#[tokio::test]
async fn the_host_frames_requests_and_follows_neither_redirects_nor_proxies() {
    let elsewhere = MockUpstream::start(async |_| "").await;
    let location = elsewhere.url.clone();
    let mock =
        MockUpstream::start(move |_| std::future::ready((StatusCode::FOUND, [("location", location.clone())]))).await;
    let site = Site::new(Db::Sqlite).await;
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, &elsewhere.url));
    let server =
        site.start_with(site.serve_command().envs(proxies).env_remove("NO_PROXY").env_remove("no_proxy")).await;
    server.deploy("probe", "probe", &upstream("api", &mock.url, "")).await;

    let post = |bytes: u64| json!({"http": {"url": mock.url, "method": "POST", "body_bytes": bytes}});
    let empty_post = json!({"http": {"url": mock.url, "method": "POST", "headers": {"user-agent": "mine"}}});
    let outputs = server.probe(json!([get("https://api.upstream/"), empty_post, post(5), post(1 << 20)])).await;
    assert_eq!((&outputs[0]["status"], &outputs[0]["headers"]["location"]), (&json!(302), &json!(elsewhere.url)));
    assert_eq!(elsewhere.connections(), 0);

    let requests = mock.requests();
    for (request, length) in requests.iter().zip([None, Some("0"), Some("5"), Some("1048576")]) {
        assert_eq!(request.headers().get("content-length").map(|value| value.to_str().unwrap()), length);
        assert!(!request.headers().contains_key("transfer-encoding"));
        assert_eq!(request.headers()["host"], mock.url.trim_start_matches("http://"));
    }
    assert_eq!(requests[3].body().len(), 1 << 20);
    assert!(requests[0].headers()["user-agent"].as_bytes().starts_with(b"wharfie/"));
    assert_eq!(requests[1].headers()["user-agent"], "mine");
}

#[tokio::test]
async fn a_post_after_a_stale_read_restarts_the_attempt_before_it_is_sent() {
    let gate = std::sync::Arc::new(tokio::sync::Semaphore::new(0));
    let waiting = gate.clone();
    let mock = MockUpstream::start(move |_| {
        let gate = waiting.clone();
        async move { _ = gate.acquire().await }
    })
    .await;
    let server = Server::with_probe(Db::Sqlite, &upstream("api", &mock.url, "")).await;
    let steps = json!([{"get": "price"}, get(&mock.url), {"http": {"url": mock.url, "method": "POST"}}]);
    let id = server.enqueue("probe", "?attempts=1", &json!({"steps": steps})).await;
    eventually("the price has been read", async || mock.requests().pop()).await;
    server.probe(json!([{"set": {"key": "price", "value": 2}}])).await;
    gate.close();

    let job = server.ended(&id).await;
    assert_eq!((&job["result"][0], &job["attempts"][0]["outcome"]), (&json!(2), &json!("conflict")), "{job}");
    assert_eq!(Vec::from_iter(mock.requests().iter().map(|request| request.method().as_str())), ["GET", "GET", "POST"]);
}
