//! What a guest must do in any language. `tests/guests/polyglot` says what each queue's handler does.

use axum::{http::StatusCode, response::IntoResponse};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Reply, Server, Site, assert_mentions, eventually,
    postgres::{self, psql},
    upstream::MockUpstream,
};

const MANIFEST: &str = include_str!("../guests/polyglot/wharfie.toml");

/// Checks every promise on one server, so that `component` is compiled once.
pub async fn check(site: &Site, component: Vec<u8>) {
    let api = MockUpstream::start(async |request| {
        (StatusCode::CREATED, [("x-seen", "yes")], request.into_body()).into_response()
    });
    let (api, server) = (api.await, site.start(&[]).await);
    let database = postgres::is_installed().then(|| postgres::shared().new_database());
    server.set_secret("TOKEN", "open sesame").await;
    server.set_secret("DB", database.as_deref().unwrap_or("postgres://127.0.0.1:1/none")).await;
    let sections = MANIFEST.replace("name = \"polyglot\"", "").replace("http://127.0.0.1:1", &api.url);
    server.upload("polyglot", component.clone(), &sections).await.json(201);

    payloads_come_back_unchanged(&server).await;
    only_done_and_again_commit(&server).await;
    a_job_knows_its_details(&server).await;
    state_and_jobs_commit(&server).await;
    a_step_runs_once_across_waits(&server).await;
    blobs_config_and_logs_work(&server).await;
    calls_reach_only_upstreams(&server, &api).await;
    an_exception_gives_its_message_and_stack(&server).await;
    chance_and_time_move_on(&server).await;
    a_reply_hook_answers(&server).await;
    a_connector_delivers(&server).await;
    if let Some(database) = database {
        only_a_committed_transaction_stays(&server, &database).await;
    }

    assert_eq!(counts(&server, 2).await, [1, 1]);
    server.upload("polyglot", component, &format!("{sections}\n[limits]\njobs_per_instance = 3")).await.json(201);
    an_instance_is_reused_until_its_number_or_a_failure(&server).await;
    chance_and_time_move_on(&server).await;
    calls_reach_only_upstreams(&server, &api).await;
    blobs_config_and_logs_work(&server).await;
}

async fn result(server: &Server, queue: &str, payload: Value) -> Value {
    let mut job = server.run(queue, &payload).await;
    assert_eq!(job["state"], "done", "{job}");
    job["result"].take()
}

/// Runs a job that has one try.
async fn tried_once(server: &Server, queue: &str, payload: Value) -> Value {
    server.ended(&server.enqueue(queue, "?attempts=1", &payload).await).await
}

async fn counts(server: &Server, jobs: usize) -> Vec<Value> {
    let mut counts = Vec::new();
    for _ in 0..jobs {
        counts.push(result(server, "count", json!({})).await);
    }
    counts
}

/// The first attempt's log, with each line like `info: text`.
async fn logs(server: &Server, queue: &str, payload: Value) -> Vec<String> {
    let job = tried_once(server, queue, payload).await;
    let lines = job["attempts"][0]["logs"].as_array().unwrap().iter();
    lines.map(|line| ["level", "message"].map(|field| line[field].as_str().unwrap()).join(": ")).collect()
}

async fn payloads_come_back_unchanged(server: &Server) {
    let payload = json!({"text": "Zoë 🚢 \"\n", "list": [1, -2.5, true, null], "empty": {}});
    assert_eq!(result(server, "echo", payload.clone()).await, payload);
    let request = server.request(Method::POST, "/v1/queues/shout/jobs?wait=2m");
    let job = Reply::to(request.header("content-type", "text/plain").body("not json")).await.json(200);
    assert_eq!([&job["result"], &job["result_content_type"]], ["NOT JSON", "text/plain"], "{job}");
}

async fn only_done_and_again_commit(server: &Server) {
    assert_eq!(result(server, "outcome", json!("done")).await, Value::Null);
    assert_eq!(result(server, "outcome", json!("again")).await, json!({"page": 2}));
    for (kind, state, outcome, error) in [
        ("abandon", "cancelled", None, "not wanted"),
        ("retry", "dead", Some("failed"), "not now"),
        ("fatal", "dead", Some("fatal"), "not ever"),
    ] {
        let job = tried_once(server, "outcome", json!(kind)).await;
        assert_eq!(job["state"], state, "{job}");
        assert!(outcome.is_none_or(|outcome| job["attempts"][0]["outcome"] == outcome), "{job}");
        assert_mentions(&job["error"], &[error]);
        assert_eq!(job["attempts"][0]["failure"]["code"] == "NO_STOCK", kind == "fatal", "{job}");
    }
    server.enqueue("outcome", "", &json!("snooze")).await;
    server.until_count("outcome", "scheduled", 1).await;
    for (kind, runs) in [("done", 1), ("again", 2), ("abandon", 0), ("retry", 0), ("fatal", 0), ("snooze", 0)] {
        assert_eq!(server.state("polyglot", &format!("outcome-{kind}")).await.unwrap_or(json!(0)), runs, "{kind}");
    }
}

async fn a_job_knows_its_details(server: &Server) {
    let request = server.request(Method::POST, "/v1/queues/details/jobs?wait=2m&key=k&tag=t&attempts=4");
    let job = Reply::to(request.header("wharfie-header-colour", "red").json(&json!({}))).await.json(200);
    let key = job["result"]["idempotency_key"].as_str().unwrap_or_else(|| panic!("{job}"));
    let expected = json!({
        "id": job["id"], "queue": "details", "content_type": "application/json", "colour": "red", "key": "k",
        "tags": ["t"], "attempt": 1, "max_attempts": 4, "idempotency_key": key,
    });
    assert_eq!(job["result"], expected);
}

async fn state_and_jobs_commit(server: &Server) {
    let keys = ["kept-brief", "kept-total", "kept-value"];
    assert_eq!(result(server, "state", json!([1])).await, json!({"before": null, "total": 2, "keys": keys}));
    assert_eq!(result(server, "state", json!([2])).await, json!({"before": [1], "total": 4, "keys": keys}));

    let spawned = result(server, "spawn", json!("hi")).await;
    assert_eq!(server.ended(spawned["plain"].as_str().unwrap()).await["result"], "hi");
    let later = server.job(spawned["later"].as_str().unwrap()).await;
    let options = ["priority", "key", "unique", "tags", "headers", "result"].map(|field| &later[field]);
    assert_eq!(json!(options), json!([3, "k", "u", ["t"], {"colour": "red"}, null]));
    assert_mentions(&spawned["refused"], &["may not enqueue", "[allow]"]);
}

async fn a_step_runs_once_across_waits(server: &Server) {
    assert_eq!(result(server, "steps", json!({"n": 7})).await, json!({"kept": {"n": 7}, "child": {"n": 7}}));
    assert_eq!(server.state("polyglot", "stepped").await, Some(json!(1)));
}

async fn blobs_config_and_logs_work(server: &Server) {
    let blob = result(server, "blobs", json!("é!")).await;
    assert_eq!(blob, json!({"id": blob["id"], "size": 6, "content_type": "text/plain", "text": "é!é!"}));
    let all = json!({"label": "blue", "sizes": [1, 2]});
    let config = json!({"label": "blue", "absent": null, "all": all, "secret": "open sesame"});
    assert_eq!(result(server, "config", json!({})).await, config);
    let lines = logs(server, "log", json!("x")).await;
    assert_eq!(lines[..4], ["debug: debug x", "info: info x", "warn: warn x", "error: error x"]);
    assert!(lines.len() == 5 && lines[4].ends_with(": printed x"), "{lines:?}");
}

async fn calls_reach_only_upstreams(server: &Server, api: &MockUpstream) {
    let seen = result(server, "http", json!({"id": 1})).await;
    assert_eq!(json!([seen["status"], seen["seen"], seen["body"]]), json!([201, "yes", {"id": 1}]));
    assert_mentions(&seen["refused"], &["[upstreams."]);
    let request = api.requests().pop().unwrap();
    assert_eq!(format!("{} {}", request.method(), request.uri()), "POST /orders?page=2");
    assert_eq!(["x-colour", "content-type"].map(|name| &request.headers()[name]), ["red", "application/json"]);
}

async fn only_a_committed_transaction_stays(server: &Server, database: &str) {
    psql(database, "CREATE TABLE notes (id int, body text)");
    let row = json!({"id": 1, "body": "it's", "yes": true, "nothing": null, "doc": {"a": [1]}});
    assert_eq!(result(server, "sql", json!("it's")).await, json!({"affected": 1, "rows": [row], "code": "22012"}));
}

async fn an_exception_gives_its_message_and_stack(server: &Server) {
    let job = tried_once(server, "crash", json!("Mondays")).await;
    assert_eq!(job["attempts"][0]["outcome"], "failed", "{job}");
    assert_mentions(&job["error"], &["cannot cope with Mondays", "explode"]);
    assert_eq!(server.state("polyglot", "crashed").await, None);
}

async fn chance_and_time_move_on(server: &Server) {
    let began = Timestamp::now().as_millisecond() as f64;
    let (first, second) = (result(server, "chance", json!({})).await, result(server, "chance", json!({})).await);
    let [ones, others] = [&first, &second].map(|seen| seen["random"].as_array().unwrap());
    assert!(!ones.is_empty() && ones.iter().zip(others).all(|(one, other)| one != other), "{first} {second}");
    assert!(first["now"].as_f64().unwrap() >= began - 1.0, "{first}");
}

async fn a_reply_hook_answers(server: &Server) {
    let post = |below: &str| server.client.post(format!("{}/hooks/polyglot/web{below}", server.url)).json(&[1]);
    let reply = Reply::to(post("/a?b=c").header("x-colour", "red")).await;
    assert_eq!(reply.json(201), json!({"method": "POST", "path": "/a", "query": "b=c", "colour": "red", "body": [1]}));
    assert_eq!(reply.headers["x-seen"], "yes");
    assert_eq!(Reply::to(post("/crash")).await.status, 500);
    assert_eq!(server.state("polyglot", "requests").await, Some(json!(1)));
}

async fn a_connector_delivers(server: &Server) {
    server.declare("items").await;
    let connection = json!({"worker": "polyglot", "destination": {"queue": "items"}});
    server.put("/v1/connections/acme", &connection).await.json(200);
    let items = eventually("two records and their binaries have come", async || {
        Some(server.all_jobs("queue=items").await).filter(|items| items.len() == 4)
    });
    let items = items.await;
    let find = |field: &str| items.iter().map(|job| &job["payload"]).find(|item| item[field] == "doc-2").unwrap();
    assert_eq!(find("id")["title"], "Document 2");
    let blob = format!("/v1/blobs/{}", find("record")["blob"].as_str().unwrap());
    assert_eq!(server.send(Method::GET, &blob).await.bytes, "The text of doc-2");
}

async fn an_instance_is_reused_until_its_number_or_a_failure(server: &Server) {
    assert_eq!(counts(server, 4).await, [1, 2, 3, 1]);
    let lines = logs(server, "count", json!({"fail": true})).await;
    assert!(lines.len() == 1 && lines[0].ends_with(": job 2"), "{lines:?}");
    assert_eq!(counts(server, 3).await, [1, 2, 3]);
}
