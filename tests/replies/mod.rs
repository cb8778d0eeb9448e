//! Hooks that a guest answers.

mod fence;

use futures_util::future::join_all;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use wharfie_model::limits::REPLY_BYTES;

use crate::support::{Db, Reply, Server, Site, assert_mentions, guests};

const WEB: &str = "[hooks.web]\nverify = 'none'\nreply = true\n";

on_both_stores!(effects_commit_before_the_response_and_only_with_a_good_one);

/// A request with no token to the hook `web`, for `probe` to follow `script`.
fn call(server: &Server, method: Method, below: &str, script: &Value) -> RequestBuilder {
    server.client.request(method, format!("{}/hooks/probe/web{below}", server.url)).json(script)
}

async fn follow(server: &Server, script: Value) -> Reply {
    Reply::to(call(server, Method::POST, "", &script)).await
}

async fn last_event(server: &Server) -> Value {
    server.get("/v1/workers/probe/hooks/web/events").await["events"][0].take()
}

/// Asserts that the caller gets a bare 500, and the operator the `reason`.
async fn assert_fails(server: &Server, script: Value, reason: &str) {
    let detail = follow(server, script).await.json(500)["detail"].take();
    assert_eq!(detail, "the hook failed; whoever runs this server can see why");
    assert_mentions(&last_event(server).await["reason"], &[reason]);
}

#[tokio::test]
async fn a_guest_sees_any_method_and_the_path_below_its_hook() {
    let server = Server::with_probe(Db::Sqlite, WEB).await;
    for (method, below, path) in [
        ("GET", "", "/"),
        ("PATCH", "/", "/"),
        ("DELETE", "/a%2Fb//%FF/", "/a%2Fb//%FF/"),
        ("PROPFIND", "/a?b=%20", "/a"),
    ] {
        let request = call(&server, method.parse().unwrap(), below, &json!({})).header("x-forwarded-prefix", "/lie");
        let seen = Reply::to(request).await.json(200);
        assert_eq!(
            [&seen["method"], &seen["path"], &seen["headers"]["x-forwarded-prefix"]],
            [method, path, "/hooks/probe/web"]
        );
    }
    let seen = Reply::to(server.client.get(format!("{}/ns/default/hooks/probe/web?b=%20", server.url))).await.json(200);
    assert_eq!([&seen["query"], &seen["headers"]["x-forwarded-prefix"]], ["b=%20", "/ns/default/hooks/probe/web"]);

    let head = Reply::to(call(&server, Method::HEAD, "", &json!({"body_bytes": 5}))).await;
    assert_eq!((head.bytes.len(), head.headers["content-length"].as_bytes()), (0, &b"5"[..]));
    let empty = follow(&server, json!({"status": 204, "body_bytes": 5})).await;
    assert_eq!((empty.status, empty.bytes.len()), (204, 0));

    follow(&server, json!({"steps": [{"log": "hello"}], "status": 201})).await.json(201);
    let event = last_event(&server).await;
    assert_eq!([&event["kind"], &event["logs"][0]["message"]], ["logged", "hello"]);
}

async fn effects_commit_before_the_response_and_only_with_a_good_one(db: Db) {
    let server = Server::with_probe(db, WEB).await;
    let (count, child) = (json!({"increment": "n"}), json!({"enqueue": {"queue": "probe", "payload": {}}}));

    assert_fails(&server, json!({"steps": [count, child, {"panic": "boom"}]}), "boom").await;
    assert_fails(&server, json!({"steps": [count, child], "status": 101}), "101").await;
    assert_eq!(follow(&server, json!({"steps": [count, child], "status": 502})).await.json(502)["outputs"][0], 1);
    assert_mentions(&last_event(&server).await["reason"], &["nothing was committed"]);
    assert_eq!((server.state("probe", "n").await, server.all_jobs("worker=probe").await), (None, Vec::new()));

    let outputs = follow(&server, json!({"steps": [count, child], "status": 404})).await.json(404)["outputs"].take();
    assert_eq!(server.state("probe", "n").await, Some(json!(1)));
    server.job(outputs[1].as_str().unwrap()).await;

    let replies = join_all((0..24).map(|_| follow(&server, json!({"steps": [count]})))).await;
    let mut counted = Vec::from_iter(replies.iter().map(|reply| reply.json(200)["outputs"][0].as_u64().unwrap()));
    counted.sort_unstable();
    assert_eq!(counted, Vec::from_iter(2..=25));
}

#[tokio::test]
async fn a_response_that_is_too_large_or_never_comes_is_cut_off() {
    let server = Server::with_probe(Db::Sqlite, WEB).await;
    assert_eq!(follow(&server, json!({"body_bytes": 1 << 20})).await.bytes.len(), 1 << 20);
    assert_fails(&server, json!({"steps": [{"increment": "n"}], "body_bytes": REPLY_BYTES + 1}), "32 MiB").await;
    assert_eq!(server.state("probe", "n").await, None);

    server.deploy("probe", "probe", &format!("{WEB}[limits]\ntimeout = '100ms'")).await;
    for step in ["spin", "sleep_forever"] {
        assert_fails(&server, json!({"steps": [step]}), "100ms").await;
    }
}

#[tokio::test]
async fn a_stock_component_runs_unchanged_and_a_manifest_must_fit_the_exports() {
    let server = Site::new(Db::Sqlite).await.with_guest("stock").await.start(&[]).await;
    let stock = || guests::component("stock");
    server.upload("stock", stock(), WEB).await.json(201);
    let body = "x".repeat(100_000);
    let reply =
        Reply::to(server.client.put(format!("{}/hooks/stock/web/a/b?c=d", server.url)).body(body.clone())).await;
    assert!(reply.bytes == format!("PUT /a/b?c=d\n{body}"), "{}", reply.status);

    for sections in ["", "[hooks.in]\nverify = 'none'"] {
        server.upload("stock", stock(), sections).await.assert_problem(400, &["can run no job", "reply = true"]);
    }
    server.upload("hello", guests::component("hello"), WEB).await.assert_problem(400, &["\"web\"", "does not export"]);
}

#[tokio::test]
async fn a_node_that_runs_no_guests_asks_the_caller_to_try_again() {
    let server = Site::new(Db::Sqlite).await.start(&["--api-only"]).await;
    server.deploy("probe", "probe", WEB).await;
    let reply = follow(&server, json!({})).await;
    reply.assert_problem(503, &["try again"]);
    assert!(reply.headers.contains_key("retry-after"));
    assert_eq!(last_event(&server).await["kind"], "failed");
}
