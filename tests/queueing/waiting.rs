//! Every unfinished job says what it waits for.

use super::*;
use crate::support::{Db, assert_mentions};

on_both_stores!(
    a_job_names_its_time_its_keys_head_or_its_attempt,
    a_job_names_the_limit_or_the_pause_that_holds_it,
    a_job_that_nothing_would_run_says_so,
    a_job_that_is_only_in_line_says_so,
);

/// What a job waits for once that is `reason`, on which a listing must agree.
async fn waits_for(server: &Server, id: &str, reason: &str) -> Value {
    let read = async || {
        let (job, listing) = (server.job(id).await, server.all_jobs("").await);
        assert!(job["waiting_for"].is_object(), "{job}");
        let listed = listing.iter().find(|listed| listed["id"] == id)?;
        (job["waiting_for"]["reason"] == reason && listed["waiting_for"] == job["waiting_for"]).then_some(job)
    };
    eventually(&format!("{id} waits for {reason}"), read).await["waiting_for"].take()
}

async fn a_job_names_its_time_its_keys_head_or_its_attempt(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { delay = '1h' }").await;
    let later = server.enqueue("probe", "?at=2100-01-01T00:00:00Z", &json!({})).await;
    assert_eq!(time(&waits_for(&server, &later, "time").await["until"]), time(&json!("2100-01-01T00:00:00Z")));
    let failed = server.enqueue("probe", "", &json!({"then": {"retry": "no"}})).await;
    assert_mentions(&waits_for(&server, &failed, "time").await["detail"], &["retry"]);

    let head = server.enqueue("probe", "?key=k", &held_at("go")).await;
    waits_for(&server, &head, "attempt").await;
    let behind = server.post("/v1/queues/probe/jobs?key=k", &json!({})).await.json(202);
    assert_eq!(behind["waiting_for"]["job"], head);
    assert_eq!(waits_for(&server, &id_of(&behind), "key").await, behind["waiting_for"]);
    server.open_gate("go").await;
    assert_eq!(server.ended(&id_of(&behind)).await["waiting_for"], Value::Null);
}

async fn a_job_names_the_limit_or_the_pause_that_holds_it(db: Db) {
    let sections = "[queues.probe]\nconcurrency = 1\n[queues.slow]\nrate = '1/h'\n[queues.keyed]\nkey_rate = '1/h'";
    let server = Server::with_probe(db, sections).await;
    let ids = server.enqueue_all("probe", [held_at("never"), json!({})]).await;
    assert_mentions(&waits_for(&server, &ids[1], "concurrency").await["detail"], &["1"]);
    server.send(Method::POST, "/v1/queues/probe/pause").await.json(200);
    assert_mentions(&waits_for(&server, &ids[1], "pause").await["detail"], &["resume"]);

    for (queue, reason, detail) in [("slow", "rate", "1/h"), ("keyed", "time", "rate")] {
        server.ended(&server.enqueue(queue, "?key=k", &json!({})).await).await;
        let id = server.enqueue(queue, "?key=k", &json!({})).await;
        assert_mentions(&waits_for(&server, &id, reason).await["detail"], &[detail]);
    }
}

async fn a_job_that_nothing_would_run_says_so(db: Db) {
    let server = Site::new(db).await.start(&["--api-only"]).await;
    server.deploy("probe", "probe", "").await;
    configure(&server, "outside", json!({})).await.json(200);
    for (queue, detail) in [("probe", "--only-workers"), ("outside", "lease")] {
        let id = server.enqueue(queue, "", &json!({})).await;
        assert_mentions(&waits_for(&server, &id, "consumer").await["detail"], &[detail]);
    }
}

async fn a_job_that_is_only_in_line_says_so(db: Db) {
    let server = Server::with_probe(db, "").await;
    let job = server.post("/v1/queues/probe/jobs", &json!({})).await.json(202);
    assert_eq!(job["waiting_for"]["reason"], "turn");
}
