//! Versions of a worker: taking over, going back, and uploads that must change nothing.

use std::fs;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, Site, guests};

on_both_stores!(
    an_upload_takes_over_while_running_attempts_finish_on_the_old_version,
    deploys_under_load_lose_and_fail_no_job,
    a_known_upload_and_a_rollback_activate_old_versions,
    a_deploy_that_drops_a_queue_with_unfinished_jobs_is_refused,
    a_queue_has_one_consumer,
    a_damaged_cache_is_rebuilt_from_the_store,
);

/// A manifest section that only makes a version differ from the others.
fn version_marker(number: u32) -> String {
    format!("[limits]\ntimeout = '{}s'", 300 + number)
}

async fn roll_back(server: &Server, query: &str) -> Reply {
    server.post(&format!("/v1/workers/probe/rollback{query}"), &Value::Null).await
}

async fn an_upload_takes_over_while_running_attempts_finish_on_the_old_version(db: Db) {
    let server = Server::with_probe(db, "").await;
    let slow = server.under_way(json!([{"await_key": "go"}, {"echo": "old"}])).await;
    server.deploy("probe", "hello", "").await;

    let new = server.run("probe", &json!({"name": "Ada"})).await;
    assert_eq!((&new["result"]["greeting"], &new["attempts"][0]["version"]), (&json!("Hello, Ada!"), &json!(2)));
    server.open_gate("go").await;
    let old = server.ended(&slow).await;
    assert_eq!((&old["result"][2], &old["attempts"][0]["version"]), (&json!("old"), &json!(1)));
}

async fn deploys_under_load_lose_and_fail_no_job(db: Db) {
    let server = Server::with_probe(db, "").await;
    for number in 2..12 {
        server.enqueue_all("probe", vec![json!({"steps": [{"add": {"key": "runs", "amount": 1}}]}); 100]).await;
        server.deploy("probe", "probe", &version_marker(number)).await;
        let first = server.post("/v1/queues/probe/jobs?wait=2m&priority=1", &json!({})).await.json(200);
        assert_eq!(first["attempts"][0]["version"], number);
    }
    assert_eq!(server.drained("probe").await["done"], 1_010);
    assert_eq!(server.state("probe", "runs").await, Some(json!(1_000)));
    assert!(server.all_jobs("queue=probe").await.iter().all(|job| job["attempt_count"] == 1));
}

async fn a_known_upload_and_a_rollback_activate_old_versions(db: Db) {
    let server = Server::with_probe(db, "").await;
    roll_back(&server, "").await.assert_problem(409, &["no earlier"]);
    server.deploy("probe", "hello", "").await;

    let known = server.upload("probe", guests::component("probe"), "").await.json(200);
    assert_eq!((&known["version"], known["versions"].as_array().unwrap().len()), (&json!(1), 2));
    assert_eq!(server.probe(json!([{"echo": 1}])).await, json!([1]));

    assert_eq!(roll_back(&server, "").await.json(200)["version"], 2);
    assert_eq!(server.run("probe", &json!({"name": "Ada"})).await["result"]["greeting"], "Hello, Ada!");
    assert_eq!(roll_back(&server, "?to=1").await.json(200)["version"], 1);
    roll_back(&server, "?to=9").await.assert_problem(404, &["no version 9"]);
}

async fn a_deploy_that_drops_a_queue_with_unfinished_jobs_is_refused(db: Db) {
    let server = Server::with_probe(db, "[queues.kept]").await;
    server.deploy("probe", "probe", "[queues.kept]\n[queues.idle]\n[queues.busy]").await;
    let finished = server.ended(&server.enqueue("idle", "", &json!({})).await).await;
    server.enqueue("busy", "?delay=1h", &json!({})).await;
    server
        .upload("probe", guests::component("probe"), "[queues.idle]")
        .await
        .assert_problem(409, &["\"busy\"", "1 unfinished"]);
    roll_back(&server, "").await.assert_problem(409, &["\"busy\""]);
    assert_eq!(server.get("/v1/workers/probe").await["version"], 2);

    server.deploy("probe", "probe", "[queues.busy]").await;
    server.post("/v1/queues/idle/jobs", &json!({})).await.assert_problem(404, &["\"idle\""]);
    assert_eq!(server.job(finished["id"].as_str().unwrap()).await, finished);
}

async fn a_queue_has_one_consumer(db: Db) {
    let server = Server::with_probe(db, "").await;
    server
        .upload("hello", guests::component("hello"), "[queues.probe]")
        .await
        .assert_problem(409, &["worker \"probe\""]);
    assert_eq!(server.get("/v1/workers").await["workers"].as_array().unwrap().len(), 1);
}

async fn a_damaged_cache_is_rebuilt_from_the_store(db: Db) {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "").await;
    let site = server.site.clone();
    server.stop(Signal::TERM).await;
    for file in fs::read_dir(site.cache()).unwrap() {
        // Each is a link to code that other sites share.
        let path = file.unwrap().path();
        fs::remove_file(&path).unwrap();
        fs::write(path, "code for another engine").unwrap();
    }
    assert_eq!(site.start(&[]).await.run("hello", &json!({"name": "Ada"})).await["state"], "done");
}

#[tokio::test]
async fn a_restart_runs_the_cached_code_without_compiling_again() {
    let site = Site::bare(None);
    let server = site.start(&[]).await;
    server.deploy("hello", "hello", "").await;
    let written_at = || {
        Vec::from_iter(
            fs::read_dir(site.cache()).unwrap().map(|file| file.unwrap().metadata().unwrap().modified().unwrap()),
        )
    };
    let before = written_at();
    server.stop(Signal::TERM).await;
    assert_eq!(site.start(&[]).await.run("hello", &json!({"name": "Ada"})).await["state"], "done");
    assert_eq!((written_at(), before.len()), (before, 1));
}

#[tokio::test]
async fn a_bad_upload_says_what_is_wrong_and_changes_nothing() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let before = server.get("/v1/workers").await;
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let (hello, mut needy) = (guests::component("hello"), guests::component("probe"));
    // The same length, so that the component stays well formed.
    let (known, unknown) = (b"wharfie:worker/log@", b"wharfie:worker/gpu@");
    while let Some(at) = needy.windows(known.len()).position(|bytes| bytes == known) {
        needy[at..at + known.len()].copy_from_slice(unknown);
    }
    let cases: [(Vec<u8>, &str, &[&str]); 8] = [
        (b"#!/bin/sh".to_vec(), "", &["not WebAssembly"]),
        (Vec::new(), "", &["empty"]),
        (hello[..hello.len() / 2].to_vec(), "", &["cut short"]),
        (wat("(module)"), "", &["core WebAssembly module", "wasm32-wasip2"]),
        (wat("(component)"), "", &["wharfie:worker/task"]),
        (needy, "", &["wharfie:worker/gpu"]),
        (hello.clone(), "[limits]\nmemory = '128 KiB'", &["128 KiB", "MiB"]),
        (hello, "[limits]\ntimeuot = '1s'", &["wharfie.toml:3:1", "did you mean `timeout`"]),
    ];
    for (component, sections, parts) in cases {
        server.upload("probe", component, sections).await.assert_problem(400, parts);
    }
    assert_eq!(server.get("/v1/workers").await, before);
    server.probe(json!([])).await;
}

#[tokio::test]
async fn a_bare_component_consumes_a_queue_of_its_name_unless_the_run_is_dry() {
    let server = Server::start(Db::Sqlite).await;
    let put = async |query: &str| {
        server.send_body(Method::PUT, &format!("/v1/workers/greeter{query}"), guests::component("hello")).await
    };
    assert!(put("?dry_run=true").await.status < 300);
    assert_eq!(server.get("/v1/workers").await["workers"], json!([]));
    assert_eq!(put("").await.json(201)["queues"], json!(["greeter"]));
    assert_eq!(server.run("greeter", &json!({"name": "Ada"})).await["state"], "done");
}
