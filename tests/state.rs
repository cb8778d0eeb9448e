//! Transactional state: no update is lost, and a hot key neither thrashes nor deadlocks.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Db, Server, assert_mentions, eventually, given_enough_time};

on_both_stores!(
    an_attempt_reads_its_own_writes,
    state_expires,
    each_worker_has_state_of_its_own,
    many_jobs_on_one_counter_count_exactly_and_seldom_run_twice,
    blind_adds_never_conflict,
    keys_taken_in_opposite_orders_do_not_deadlock,
    a_write_from_outside_makes_a_stale_attempt_run_again_for_free,
    adding_to_what_is_not_a_number_fails_that_job_and_commits_nothing,
);

fn attempts_of(jobs: &[Value]) -> u64 {
    jobs.iter().map(|job| job["attempt_count"].as_u64().unwrap()).sum()
}

async fn an_attempt_reads_its_own_writes(db: Db) {
    let server = Server::with_probe(db, "").await;
    let set = |key: &str| json!({"set": {"key": key, "value": 1}});
    server.probe(json!([set("user/ada"), set("user/bob"), set("user/zoë\u{0}"), set("users"), set("team/a")])).await;
    let steps = json!([
        {"delete": "user/bob"}, set("user/cy"), {"add": {"key": "user/ada", "amount": 4}},
        {"get": "user/ada"}, {"get": "user/bob"}, {"list": "user/"},
    ]);
    let expected = json!([5, null, ["user/ada", "user/cy", "user/zoë\u{0}"]]);
    assert_eq!(server.probe(steps.clone()).await.as_array().unwrap()[3..], expected.as_array().unwrap()[..]);
    assert_eq!(server.probe(json!([steps[3], steps[4], steps[5]])).await, expected);
}

async fn state_expires(db: Db) {
    let server = Server::with_probe(db, "").await;
    let set = |key: &str, ms: u64| json!({"set": {"key": key, "value": 7, "expires_in_ms": ms}});
    server.probe(json!([set("brief", 100), set("lasting", 3_600_000)])).await;
    eventually("the key has expired", async || server.state("probe", "brief").await.is_none().then_some(())).await;
    assert_eq!(server.probe(json!([{"list": ""}, {"increment": "brief"}])).await, json!([["lasting"], 1]));
}

async fn each_worker_has_state_of_its_own(db: Db) {
    let server = Server::with_probe(db, "").await;
    server.deploy("prob", "probe", "").await;
    server.probe(json!([{"set": {"key": "secret", "value": 1}}])).await;
    let other = server.run("prob", &json!({"steps": [{"list": ""}, {"get": "secret"}, {"get": "e//secret"}]})).await;
    assert_eq!(other["result"], json!([[], null, null]));
}

async fn many_jobs_on_one_counter_count_exactly_and_seldom_run_twice(db: Db) {
    let server = Server::start(db).await;
    server.deploy("counter", "counter", "").await;
    server.enqueue_all("counter", vec![json!({"counter": "a"}); 500]).await;
    assert_eq!(server.drained("counter").await["done"], 500);
    assert_eq!(server.state("counter", "a").await, Some(json!(500)));

    let jobs = server.all_jobs("queue=counter").await;
    let mut values = Vec::from_iter(jobs.iter().map(|job| job["result"]["value"].as_u64().unwrap()));
    values.sort_unstable();
    assert!(values.into_iter().eq(1..=500));
    // Each stall of a second lets all that wait run once in vain. Without turns, every job would many times.
    assert!(attempts_of(&jobs) < 1_500, "{} attempts", attempts_of(&jobs));
}

async fn blind_adds_never_conflict(db: Db) {
    let server = Server::with_probe(db, "").await;
    server.enqueue_all("probe", vec![json!({"steps": [{"add": {"key": "total", "amount": 3}}]}); 1_000]).await;
    server.drained("probe").await;
    assert_eq!(server.state("probe", "total").await, Some(json!(3_000)));
    assert_eq!(attempts_of(&server.all_jobs("queue=probe").await), 1_000);
}

async fn keys_taken_in_opposite_orders_do_not_deadlock(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 1 }").await;
    let orders = [["a", "b"], ["b", "a"], ["b", "c"], ["c", "a"]].into_iter().cycle().take(200);
    server.enqueue_all("probe", orders.map(|keys| json!({"steps": keys.map(|key| json!({"increment": key}))}))).await;
    assert_eq!(server.drained("probe").await["done"], 200);
    assert_eq!(server.probe(json!([{"get": "a"}, {"get": "b"}, {"get": "c"}])).await, json!([150, 150, 100]));
}

async fn a_write_from_outside_makes_a_stale_attempt_run_again_for_free(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 1 }").await;
    // The key never rests, so every run is stale: ten are free, and the next spends the one attempt.
    let job = given_enough_time(Duration::from_millis(150), async |run| {
        server.delete("/v1/workers/probe/state/runs").await;
        let steps = json!([{"get": "moving"}, {"sleep_ms": run.as_millis()}, {"increment": "runs"}]);
        let id = server.enqueue("probe", "", &json!({ "steps": steps })).await;
        let write = async {
            loop {
                server.send_body(Method::PUT, "/v1/workers/probe/state/moving", "1").await;
                tokio::time::sleep(run / 5).await;
            }
        };
        tokio::select! {
            job = server.ended(&id) => Some(job).filter(|job| job["state"] != "done"),
            never = write => never,
        }
    })
    .await;
    assert_eq!((&job["state"], &job["attempt_count"]), (&json!("dead"), &json!(11)), "{job}");
    assert_eq!(job["attempts"][9]["outcome"], "conflict");
    assert_mentions(&job["error"], &["\"moving\" changed"]);
    assert_eq!(server.state("probe", "runs").await, None);
}

async fn adding_to_what_is_not_a_number_fails_that_job_and_commits_nothing(db: Db) {
    let server = Server::with_probe(db, "").await;
    server.probe(json!([{"set": {"key": "name", "value": "Ada"}}])).await;
    let job =
        server.run("probe", &json!({"steps": [{"increment": "other"}, {"add": {"key": "name", "amount": 1}}]})).await;
    assert_eq!(job["state"], "dead");
    assert_mentions(&job["error"], &["\"name\"", "not a 64-bit whole number"]);
    assert_eq!(server.probe(json!([{"get": "name"}, {"get": "other"}])).await, json!(["Ada", null]));
}
