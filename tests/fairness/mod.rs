//! Namespaces that share one node's slots and processors.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, assert_mentions, eventually};

on_both_stores!(a_namespace_runs_no_more_attempts_than_its_ceiling_and_the_rest_say_why);

async fn until_held_back(api: &Api, id: &str) -> Value {
    let is_held = |job: &Value| job["state"] == "ready" && job["waiting_for"]["reason"] == "ceiling";
    eventually("the job waits for the ceiling", async || Some(api.job(id).await).filter(is_held)).await
}

/// Each worker's processor time, once its namespace's usage has `attempts`.
async fn cpu_seconds(api: &Api, attempts: u64) -> BTreeMap<String, f64> {
    eventually("the attempts are counted", async || {
        let usage = api.get("/v1/usage").await["usage"][0].clone();
        let of = |it: &Value| (it["worker"].as_str().unwrap().to_owned(), it["cpu_seconds"].as_f64().unwrap());
        (usage["attempts"].as_u64() >= Some(attempts))
            .then(|| usage["workers"].as_array().unwrap().iter().map(of).collect())
    })
    .await
}

async fn a_namespace_runs_no_more_attempts_than_its_ceiling_and_the_rest_say_why(db: Db) {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "").await;
    let acme = server.namespace("acme", json!({"concurrency": 2})).await;
    acme.deploy("probe", "probe", "").await;
    acme.deploy("other", "probe", "").await;
    let first = acme.under_way(json!([{"await_key": "first"}])).await;
    let second = acme.under_way(json!([{"await_key": "second"}])).await;

    let behind = acme.enqueue("other", "", &json!({})).await;
    assert_mentions(&until_held_back(&acme, &behind).await["waiting_for"]["detail"], &["2 attempts", "concurrency"]);
    assert_eq!(server.run("hello", &json!({"name": "Ada"})).await["state"], "done", "no other namespace is held back");
    assert_eq!(acme.job(&behind).await["attempts"], json!([]));

    // One slot serves any number of jobs, of both workers.
    let more = acme.enqueue_all("probe", vec![json!({}); 20]).await;
    acme.open_gate("first").await;
    for id in more.iter().chain([&first, &behind]) {
        let job = acme.ended(id).await;
        assert_eq!((&job["state"], job["attempts"].as_array().unwrap().len()), (&json!("done"), 1), "{job}");
    }

    server.namespace("acme", json!({"concurrency": 1})).await;
    let late = eventually("the lower ceiling holds", async || {
        let id = acme.enqueue("other", "", &json!({})).await;
        let job = acme.get(&format!("/v1/jobs/{id}?wait=300ms")).await;
        (job["waiting_for"]["reason"] == "ceiling").then_some(id)
    })
    .await;
    server.namespace("acme", json!({"concurrency": 2})).await;
    assert_eq!(acme.ended(&late).await["state"], "done");
    assert_eq!(acme.job(&second).await["state"], "running");
}

#[tokio::test]
async fn a_reply_hook_counts_towards_the_ceiling() {
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", json!({"concurrency": 1})).await;
    acme.deploy("probe", "probe", "[hooks.web]\nverify = 'none'\nreply = true").await;
    let script = json!({"steps": [{"await_key": "gate"}]});
    let request = acme.client.post(format!("{}/ns/acme/hooks/probe/web", acme.url)).json(&script);
    let reply = tokio::spawn(Reply::to(request));

    // A job that comes before the request gets to run.
    let held = eventually("the request holds the slot", async || {
        let id = acme.enqueue("probe", "", &json!({})).await;
        let job = acme.get(&format!("/v1/jobs/{id}?wait=300ms")).await;
        (job["waiting_for"]["reason"] == "ceiling").then_some(id)
    })
    .await;
    acme.open_gate("gate").await;
    assert_eq!(reply.await.unwrap().status, 200);
    assert_eq!(acme.ended(&held).await["state"], "done");
}

#[tokio::test]
async fn many_workers_buy_no_more_processor_time_than_one_and_waiting_costs_none() {
    const WORKERS: usize = 16;
    let lone = Server::start(Db::Sqlite).await;
    let crowd = lone.namespace("crowd", json!({})).await;
    let workers = Vec::from_iter((0..WORKERS).map(|number| format!("worker-{number}")));
    for worker in &workers {
        crowd.deploy(worker, "probe", "").await;
    }
    lone.deploy("probe", "probe", "").await;
    lone.deploy("sleeper", "probe", "").await;

    // The lone worker spins for all the time that the crowd does, so a slow machine only adds to its part.
    let spinners = |count| vec![json!({"steps": ["spin"]}); count];
    lone.enqueue_all("probe", spinners(WORKERS)).await;
    lone.until_count("probe", "running", WORKERS as u64).await;
    for worker in &workers {
        crowd.enqueue_all(worker, spinners(1)).await;
    }
    for worker in &workers {
        crowd.until_count(worker, "running", 1).await;
    }
    assert_eq!(lone.run("sleeper", &json!({"steps": [{"sleep_ms": 1500}]})).await["state"], "done");
    let cancel = async |api: &Api| api.post("/v1/jobs/cancel?state=running", &json!({})).await.json(200);
    cancel(&crowd).await;
    cancel(&lone).await;

    let of_crowd = cpu_seconds(&crowd, WORKERS as u64).await.values().sum::<f64>();
    let of_default = cpu_seconds(&lone, WORKERS as u64 + 1).await;
    let (of_lone, of_sleeper) = (of_default["probe"], of_default["sleeper"]);
    assert!(of_lone > of_crowd * 0.7, "the lone worker got {of_lone} s, and the crowd {of_crowd} s");
    assert!(of_sleeper < of_crowd / 4.0, "the sleeper got {of_sleeper} s, and the crowd {of_crowd} s");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_api_and_the_store_cut_in_on_guests_only_while_those_spin() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let until_batching = async |wanted| {
        eventually("the policy changes", async || (server.prefers_batches() == wanted).then_some(())).await
    };
    until_batching(true).await;
    let id = server.enqueue("probe", "", &json!({"steps": ["spin"]})).await;
    until_batching(false).await;
    server.post(&format!("/v1/jobs/{id}/cancel"), &json!({})).await.json(200);
    until_batching(true).await;
}
