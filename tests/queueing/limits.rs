//! Limits on how many jobs run and how fast they start, judged from the attempts' own times.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::SignedDuration;
use rustix::process::Signal;

use super::*;
use crate::support::Db;

on_both_stores!(
    concurrency_is_reached_and_never_passed,
    a_rate_is_never_passed_and_retries_count,
    a_rate_saves_up_nothing_while_its_queue_is_full,
    a_key_rate_is_never_passed_even_by_retries,
    a_key_rate_holds_for_a_key_that_has_run_empty_and_delays_no_other,
    raising_a_slow_rate_takes_effect,
    raising_a_slow_key_rate_takes_effect,
    rates_survive_a_restart,
);

/// How much before its time a rate lets a job start.
const EARLY_BY: SignedDuration = SignedDuration::from_millis(25);

/// Attempts that overlap by less than the `skew` between their nodes' clocks do not count.
fn most_at_once(jobs: &[Value], skew: SignedDuration) -> usize {
    let spans = jobs.iter().flat_map(attempts).map(|run| time(&run["started_at"])..time(&run["finished_at"]) - skew);
    let spans = Vec::from_iter(spans);
    spans.iter().map(|span| spans.iter().filter(|other| other.contains(&span.start)).count()).max().unwrap()
}

/// Counts from `origin` and not from the start before, since a busy machine may delay any start.
#[track_caller]
fn assert_spaced<'a>(jobs: impl IntoIterator<Item = &'a Value>, origin: Timestamp, spacing_ms: i64) {
    let starts = jobs.into_iter().flat_map(attempts).map(|run| time(&run["started_at"]).duration_since(origin));
    let mut starts = Vec::from_iter(starts);
    starts.sort();
    for (number, start) in (0..).zip(&starts) {
        assert!(*start + EARLY_BY >= SignedDuration::from_millis(number * spacing_ms), "start {number} of {starts:?}");
    }
}

/// Enqueues `count` jobs that have one try each, and checks that waiting did not spend it.
async fn run_all(server: &Server, count: usize, member: impl Fn(usize) -> Value) -> Vec<Value> {
    let members = (0..count).map(|number| {
        let mut member = member(number);
        member["attempts"] = json!(1);
        member
    });
    let jobs = all_ended(server, &batch(server, members).await).await;
    jobs.iter().for_each(|job| assert_eq!(outcomes(job), ["done"], "{job}"));
    jobs
}

async fn check_concurrency_of_three(server: &Server, skew: SignedDuration) {
    let held = server.enqueue_all("probe", vec![held_at("go"); 6]).await;
    server.until_count("probe", "running", 3).await;
    server.open_gate("go").await;
    let mut jobs = run_all(server, 90, |number| json!({"payload": steps(json!([{"sleep_ms": number % 20}]))})).await;
    jobs.extend(all_ended(server, &held).await);
    assert!(most_at_once(&jobs, skew) <= 3);
}

async fn concurrency_is_reached_and_never_passed(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nconcurrency = 3").await;
    check_concurrency_of_three(&server, SignedDuration::ZERO).await;
}

async fn a_rate_is_never_passed_and_retries_count(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nrate = '20/s'\nretry = { delay = '1ms' }").await;
    let origin = server.now().await;
    let retried = server.enqueue_all("probe", vec![steps(json!([{"fail_before_attempt": 3}])); 4]).await;
    let mut jobs = run_all(&server, 15, |_| json!({"payload": {}})).await;
    jobs.extend(all_ended(&server, &retried).await);
    assert_spaced(&jobs, origin, 50);
}

async fn a_rate_saves_up_nothing_while_its_queue_is_full(db: Db) {
    // The default concurrency is each node's own, and a node claims ahead of that one.
    for (concurrency, line) in [(2, "concurrency = 2"), (64, "")] {
        let server = Server::with_probe(db, &format!("[queues.probe]\n{line}")).await;
        server.enqueue_all("probe", vec![held_at("go"); concurrency]).await;
        server.until_count("probe", "running", concurrency as u64).await;
        configure(&server, "probe", json!({"rate": "10/s"})).await.json(200);
        let ids = server.enqueue_all("probe", vec![json!({}); 10]).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let origin = server.now().await;
        server.open_gate("go").await;
        assert_spaced(&all_ended(&server, &ids).await, origin, 100);
    }
}

async fn a_key_rate_is_never_passed_even_by_retries(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nkey_rate = '10/s'\nretry = { delay = '1ms' }").await;
    let origin = server.now().await;
    let retried = server.enqueue("probe", "?key=retried", &steps(json!([{"fail_before_attempt": 5}]))).await;
    let jobs = run_all(&server, 18, |number| json!({"payload": {}, "key": format!("k{}", number % 3)})).await;
    (0..3).for_each(|key| assert_spaced(jobs.iter().skip(key).step_by(3), origin, 100));
    assert_spaced([&server.ended(&retried).await], origin, 100);
}

/// Runs a job of key `k`, and gives a second, which a rate of one an hour holds back.
async fn one_held_back(server: &Server, queue: &str) -> String {
    server.ended(&server.enqueue(queue, "?key=k", &json!({})).await).await;
    let id = server.enqueue(queue, "?key=k", &json!({})).await;
    assert_still_waits(server, &id).await;
    id
}

async fn assert_still_waits(server: &Server, id: &str) {
    let job = server.get(&format!("/v1/jobs/{id}?wait=500ms")).await;
    assert!(job["finished_at"].is_null() && attempts(&job).is_empty(), "{job}");
}

async fn a_key_rate_holds_for_a_key_that_has_run_empty_and_delays_no_other(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nkey_rate = '1/h'").await;
    let held = one_held_back(&server, "probe").await;
    for query in ["?key=other", "", ""] {
        server.ended(&server.enqueue("probe", query, &json!({})).await).await;
    }
    assert_still_waits(&server, &held).await;
}

async fn check_raising(db: Db, setting: &str) {
    let server = Server::with_probe(db, &format!("[queues.probe]\n{setting} = '1/h'")).await;
    let held = one_held_back(&server, "probe").await;
    configure(&server, "probe", json!({setting: "100/s"})).await.json(200);
    assert_eq!(server.ended(&held).await["state"], "done");
}

async fn raising_a_slow_rate_takes_effect(db: Db) {
    check_raising(db, "rate").await;
}

async fn raising_a_slow_key_rate_takes_effect(db: Db) {
    check_raising(db, "key_rate").await;
}

async fn rates_survive_a_restart(db: Db) {
    let sections = "[queues.probe]\n[queues.whole]\nrate = '1/h'\n[queues.keyed]\nkey_rate = '1/h'";
    let server = Server::with_probe(db, sections).await;
    let held = [one_held_back(&server, "whole").await, one_held_back(&server, "keyed").await];
    let site = server.site.clone();
    server.stop(Signal::KILL).await;

    let server = site.start(&[]).await;
    server.probe(json!([])).await;
    for id in held {
        assert_still_waits(&server, &id).await;
    }
}

#[tokio::test]
async fn limits_hold_over_three_nodes() {
    if !postgres::is_installed() {
        return;
    }
    let nodes = cluster(&[&[], &[], &[]], "[queues.probe]\nconcurrency = 3").await;
    let lags = nodes.iter().map(async |node| -node.now().await.duration_since(Timestamp::now()));
    check_concurrency_of_three(&nodes[1], join_all(lags).await.into_iter().max().unwrap()).await;

    for (settings, spacing_ms, keys) in [(json!({"rate": "30/s"}), 33, 1), (json!({"key_rate": "10/s"}), 100, 3)] {
        let has_keys = settings["key_rate"].is_string();
        configure(&nodes[0], "probe", settings).await.json(200);
        // A node follows a change a moment after its commit, and reading the queue makes it catch up.
        for node in &nodes {
            node.get("/v1/queues/probe").await;
        }
        let origin = join_all(nodes.iter().map(Server::now)).await.into_iter().min().unwrap();
        let member = |number| json!({"payload": {}, "key": has_keys.then(|| format!("k{}", number % keys))});
        let jobs = join_all(nodes.iter().map(|node| run_all(node, 12, member))).await.concat();
        (0..keys).for_each(|key| assert_spaced(jobs.iter().skip(key).step_by(keys), origin, spacing_ms));
    }
}
