//! Outside workers: processes that consume a queue through the lease routes.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use wharfie_model::rate::EARLY_BY;

use crate::support::{Db, Reply, Server, assert_mentions, given_enough_time, time};

on_both_stores!(
    a_long_poll_wakes_for_a_new_job_and_completes_it,
    a_result_is_typed_as_a_payload_is,
    a_failure_is_retried_unless_it_is_fatal,
    an_extended_lease_outlasts_its_first_term_and_shows_progress,
    a_released_job_comes_back_with_no_attempt_spent,
    many_pollers_get_each_job_once,
    a_lease_survives_a_crash_and_a_stop,
    an_expired_leases_job_is_lent_again_and_its_late_answer_refused,
    the_holder_of_a_cancelled_job_is_told_at_its_next_answer,
    a_keys_jobs_are_lent_one_at_a_time_in_order_through_retries,
    a_paused_queue_lends_nothing_until_it_is_resumed,
    no_more_is_on_loan_than_the_concurrency,
    jobs_are_lent_no_faster_than_the_rate,
    a_workers_queue_and_bad_requests_are_refused,
);

/// Long enough for a poll that was sent to be waiting. A test holds even if it is not.
const SETTLING: Duration = Duration::from_millis(300);

/// A server with a queue `out` that no worker consumes.
async fn server(db: Db, settings: Value) -> Server {
    let server = Server::start(db).await;
    server.put("/v1/queues/out", &settings).await.json(200);
    server
}

async fn post(server: &Server, path: &str, body: &'static str) -> Reply {
    server.send_body(Method::POST, path, body).await
}

async fn take(server: &Server, query: &str) -> Vec<Value> {
    let mut reply = post(server, &format!("/v1/queues/out/leases?{query}"), "").await.json(200);
    serde_json::from_value(reply["leases"].take()).unwrap()
}

/// The next lease, of a length that no test outlasts.
async fn next(server: &Server) -> Value {
    take(server, "wait=1m&duration=1h").await.pop().expect("no job was lent")
}

/// The next lease, from a poll that is already waiting when `cause` happens.
async fn next_after(server: &Server, cause: impl Future) -> Value {
    let later = async {
        sleep(SETTLING).await;
        cause.await
    };
    // A poll that is not woken outlasts the patience for any test.
    let poll = timeout(Duration::from_secs(120), take(server, "wait=5m&duration=1h"));
    tokio::join!(poll, later).0.expect("the poll was not woken").remove(0)
}

fn path(lease: &Value, verb: &str) -> String {
    format!("/v1/leases/{}/{verb}", lease["token"].as_str().unwrap())
}

async fn answer(server: &Server, lease: &Value, verb: &str, body: &'static str) {
    let reply = post(server, &path(lease, verb), body).await;
    assert_eq!(reply.status, 204, "{reply:?}");
}

async fn assert_lost(server: &Server, lease: &Value) {
    for verb in ["complete", "fail", "extend", "release"] {
        post(server, &path(lease, verb), "").await.assert_problem(409, &["no longer holds"]);
    }
}

fn payloads(leases: &[Value]) -> Vec<&Value> {
    leases.iter().map(|lease| &lease["job"]["payload"]).collect()
}

fn of_attempts(job: &Value, field: &str) -> Value {
    job["attempts"].as_array().unwrap().iter().map(|attempt| attempt[field].clone()).collect()
}

async fn a_long_poll_wakes_for_a_new_job_and_completes_it(db: Db) {
    let server = server(db, json!({})).await;
    assert!(take(&server, "").await.is_empty());
    assert!(take(&server, "wait=50ms").await.is_empty());

    let large = json!("x".repeat(100_000));
    let lease = next_after(&server, server.enqueue("out", "?tag=t", &large)).await;
    let job = &lease["job"];
    assert_eq!(json!([job["payload"], job["state"], job["tags"]]), json!([large, "running", ["t"]]));
    assert_eq!(job.get("attempts"), None);
    assert_eq!(server.count("out", "running").await, 1);

    answer(&server, &lease, "complete", r#"{"sent": true}"#).await;
    let job = server.job(job["id"].as_str().unwrap()).await;
    assert_eq!((&job["result"], of_attempts(&job, "outcome")), (&json!({"sent": true}), json!(["done"])));
    assert_lost(&server, &lease).await;
}

async fn a_result_is_typed_as_a_payload_is(db: Db) {
    let server = server(db, json!({})).await;
    for (body, result, encoding) in
        [("", Value::Null, "json"), ("[1]", json!([1]), "json"), ("ok", json!("ok"), "text")]
    {
        let id = server.enqueue("out", "", &json!(1)).await;
        let lease = next(&server).await;
        let broken = server.request(Method::POST, &path(&lease, "complete")).header("content-type", "application/json");
        Reply::to(broken.body("{oops")).await.assert_problem(400, &["the result", "line 1"]);
        answer(&server, &lease, "complete", body).await;
        let job = server.job(&id).await;
        assert_eq!(json!([job["state"], job["result"], job["result_encoding"]]), json!(["done", result, encoding]));
    }
}

async fn a_failure_is_retried_unless_it_is_fatal(db: Db) {
    let server = server(db, json!({"retry": {"delay": "10ms"}})).await;
    let id = server.enqueue("out", "", &json!(1)).await;
    for (count, body) in (0..).zip([r#"{"error": "busy"}"#, "no paper", "", r#"{"error": "gone", "fatal": true}"#]) {
        let lease = next(&server).await;
        assert_eq!(lease["job"]["attempt_count"], count);
        post(&server, &path(&lease, "fail"), r#"{"fatl": true}"#).await.assert_problem(400, &["`fatl`"]);
        answer(&server, &lease, "fail", body).await;
    }
    let job = server.job(&id).await;
    assert_eq!(json!([job["state"], job["error"]]), json!(["dead", "gone"]));
    assert_eq!(of_attempts(&job, "outcome"), json!(["failed", "failed", "failed", "fatal"]));
    let errors = of_attempts(&job, "error");
    assert_eq!([&errors[0], &errors[1]], ["busy", "no paper"]);
    assert_mentions(&errors[2], &["no reason"]);

    let id = server.enqueue("out", "?attempts=1", &json!(2)).await;
    answer(&server, &next(&server).await, "fail", "").await;
    assert_eq!(server.job(&id).await["state"], "dead");
}

async fn an_extended_lease_outlasts_its_first_term_and_shows_progress(db: Db) {
    let server = server(db, json!({"retry": {"delay": "1ms"}})).await;
    let extend = async |lease: &Value, body| post(&server, &path(lease, "extend?duration=1h"), body).await;
    let (id, lease, term) = given_enough_time(Duration::from_secs(1), async |term| {
        let id = server.enqueue("out", "", &json!(1)).await;
        let lease = take(&server, &format!("duration={}s", term.as_secs())).await.remove(0);
        let reply = extend(&lease, r#"{"progress": {"fraction": 0.5, "message": "halfway"}}"#).await;
        if reply.status == 409 && Timestamp::now() >= time(&lease["expires_at"]) {
            post(&server, &format!("/v1/jobs/{id}/cancel"), "").await.json(200);
            return None;
        }
        assert!(time(&reply.json(200)["expires_at"]) > time(&lease["expires_at"]) + SignedDuration::from_mins(59));
        Some((id, lease, term))
    })
    .await;
    extend(&lease, "").await.json(200);
    assert_eq!(server.job(&id).await["progress"], json!({"fraction": 0.5, "message": "halfway"}));

    assert!(take(&server, &format!("wait={}s", term.as_secs() + 2)).await.is_empty());
    answer(&server, &lease, "complete", "").await;
    assert_eq!(of_attempts(&server.job(&id).await, "outcome"), json!(["done"]));
}

async fn a_released_job_comes_back_with_no_attempt_spent(db: Db) {
    let server = server(db, json!({})).await;
    let id = server.enqueue("out", "?attempts=1", &json!(1)).await;
    let first = next(&server).await;
    let second = next_after(&server, answer(&server, &first, "release", "")).await;
    assert_lost(&server, &first).await;
    answer(&server, &second, "release?delay=1h", "").await;
    assert_eq!(server.job(&id).await["state"], "scheduled");
    assert!(take(&server, "").await.is_empty());
}

async fn many_pollers_get_each_job_once(db: Db) {
    let server = server(db, json!({})).await;
    let lent = std::sync::Mutex::new(Vec::new());
    let poll = async |max: usize| loop {
        for lease in take(&server, &format!("max={max}&wait=5m&duration=1h")).await {
            lent.lock().unwrap().push(lease["job"]["payload"].as_u64().unwrap());
            answer(&server, &lease, "complete", "").await;
        }
    };
    let feed = async {
        for start in (0..300).step_by(30) {
            server.enqueue_all("out", (start..start + 30).map(Value::from)).await;
        }
        server.until_count("out", "done", 300).await;
    };
    tokio::select! {
        () = feed => {}
        _ = join_all((1..=12).map(poll)) => {}
    }
    let mut lent = lent.into_inner().unwrap();
    lent.sort_unstable();
    assert_eq!(lent, Vec::from_iter(0..300));
}

async fn a_lease_survives_a_crash_and_a_stop(db: Db) {
    let mut server = server(db, json!({"retry": {"delay": "1ms"}})).await;
    let site = server.site.clone();
    for signal in [Signal::KILL, Signal::TERM] {
        let id = server.enqueue("out", "", &json!(1)).await;
        let lease = next(&server).await;
        server.stop(signal).await;

        server = site.start(&[]).await;
        assert!(take(&server, "wait=1s").await.is_empty());
        assert_eq!(server.job(&id).await["state"], "running");
        answer(&server, &lease, "complete", "").await;
        assert_eq!(of_attempts(&server.job(&id).await, "outcome"), json!(["done"]));
    }
}

async fn an_expired_leases_job_is_lent_again_and_its_late_answer_refused(db: Db) {
    let server = server(db, json!({"retry": {"delay": "1ms"}})).await;
    let id = server.enqueue("out", "", &json!(1)).await;
    let late = take(&server, "duration=1s").await.remove(0);
    let lease = next(&server).await;
    assert!(Timestamp::now() >= time(&late["expires_at"]));
    assert_lost(&server, &late).await;
    answer(&server, &lease, "complete", "2").await;
    let job = server.job(&id).await;
    assert_eq!((&job["result"], of_attempts(&job, "outcome")), (&json!(2), json!(["interrupted", "done"])));
}

async fn the_holder_of_a_cancelled_job_is_told_at_its_next_answer(db: Db) {
    let server = server(db, json!({})).await;
    let id = server.enqueue("out", "", &json!(1)).await;
    let lease = next(&server).await;
    assert_eq!(post(&server, &format!("/v1/jobs/{id}/cancel"), "").await.json(200)["state"], "cancelled");
    assert_lost(&server, &lease).await;
}

async fn a_keys_jobs_are_lent_one_at_a_time_in_order_through_retries(db: Db) {
    let server = server(db, json!({"retry": {"delay": "10ms"}})).await;
    for (query, payload) in [("?key=a", "a1"), ("?key=a&priority=9", "a2"), ("?key=a", "a3"), ("?key=b", "b1")] {
        server.enqueue("out", query, &json!(payload)).await;
    }
    let heads = take(&server, "max=10&duration=1h").await;
    assert_eq!(payloads(&heads), ["a1", "b1"]);
    answer(&server, &heads[0], "fail", "").await;
    for expected in ["a1", "a2", "a3"] {
        let leases = take(&server, "max=10&wait=1m&duration=1h").await;
        assert_eq!(payloads(&leases), [expected]);
        assert!(take(&server, "").await.is_empty());
        answer(&server, &leases[0], "complete", "").await;
    }
}

async fn a_paused_queue_lends_nothing_until_it_is_resumed(db: Db) {
    let server = server(db, json!({})).await;
    assert_eq!(post(&server, "/v1/queues/out/pause", "").await.json(200)["paused"], true);
    let id = server.enqueue("out", "", &json!(1)).await;
    assert!(take(&server, "wait=200ms").await.is_empty());
    assert_eq!(server.job(&id).await["waiting_for"]["reason"], "pause");
    assert_eq!(next_after(&server, post(&server, "/v1/queues/out/resume", "")).await["job"]["id"], id);
}

async fn no_more_is_on_loan_than_the_concurrency(db: Db) {
    let server = server(db, json!({"concurrency": 2})).await;
    let ids = server.enqueue_all("out", (0..5).map(Value::from)).await;
    let leases = join_all((0..4).map(|_| take(&server, "max=10&duration=1h"))).await.concat();
    assert_eq!(leases.len(), 2);
    assert_eq!(server.job(&ids[2]).await["waiting_for"]["reason"], "concurrency");
    assert_eq!(next_after(&server, answer(&server, &leases[0], "complete", "")).await["job"]["id"], ids[2]);
    assert!(take(&server, "max=10&wait=100ms").await.is_empty());
}

async fn jobs_are_lent_no_faster_than_the_rate(db: Db) {
    let server = server(db, json!({"rate": "10/s"})).await;
    server.enqueue_all("out", (0..12).map(Value::from)).await;
    let started = server.now().await;
    let leases = join_all((0..12).map(|_| next(&server))).await;
    let elapsed = server.now().await.duration_since(started).unsigned_abs();
    assert!(elapsed >= Duration::from_millis(1100) - EARLY_BY, "{elapsed:?}");
    assert!(leases.iter().all(|lease| lease["job"]["attempt_count"] == 0));
}

async fn a_workers_queue_and_bad_requests_are_refused(db: Db) {
    let server = server(db, json!({})).await;
    server.deploy("hello", "hello", "").await;
    let id = server.enqueue("out", "", &json!(1)).await;
    for (path, status, cause) in [
        ("/v1/queues/hello/leases", 409, "worker \"hello\""),
        ("/v1/queues/outt/leases", 404, "did you mean \"out\""),
        ("/v1/queues/out/leases?max=0", 400, "1 to 1000"),
        ("/v1/queues/out/leases?max=1001", 400, "1 to 1000"),
        ("/v1/queues/out/leases?wait=6m", 400, "5m"),
        ("/v1/queues/out/leases?duration=999ms", 400, "1s to 24h"),
        ("/v1/queues/out/leases?duration=25h", 400, "1s to 24h"),
        (&format!("/v1/leases/{id}/complete"), 400, "not a lease token"),
    ] {
        post(&server, path, "").await.assert_problem(status, &[cause]);
    }
    let lease = next(&server).await;
    post(&server, &format!("/ns/other{}", path(&lease, "complete")), "").await.assert_problem(404, &["namespace"]);
    post(&server, &path(&lease, "extend"), r#"{"progress": 0.5}"#)
        .await
        .assert_problem(400, &["`progress`", "fraction"]);
    answer(&server, &lease, "complete", "").await;
}
