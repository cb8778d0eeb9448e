//! What becomes of tasks while the server works.

use std::{
    future::{pending, ready},
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::StatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Conductor, WORK};
use crate::support::{Db, assert_mentions, eventually, upstream::MockUpstream};

on_both_stores!(each_outcome_reaches_conductor_which_owns_the_retries);

async fn each_outcome_reaches_conductor_which_owns_the_retries(db: Db) {
    let conductor = Conductor::start(&["work"]).await;
    let node = conductor.worker(db, WORK).await;
    let ended = async |input: Value| {
        let id = conductor.add(input).await;
        let job = conductor.server.ended(&id).await;
        (job, conductor.updates(&id, false))
    };
    let statuses = |updates: &[Value]| Vec::from_iter(updates.iter().map(|update| update["status"].clone()));

    let logs = (1..=25).map(|line| json!({"log": format!("line {line}")}));
    let (job, updates) = ended(json!({"steps": Vec::from_iter([json!("job")].into_iter().chain(logs))})).await;
    let seen = &job["result"]["result"][0];
    assert_eq!((&seen["attempt"], &seen["headers"]["conductor-workflow-id"]), (&json!(1), &job["id"]));
    assert_eq!(seen["max_attempts"], 2);
    let entries = updates[0]["logs"].as_array().unwrap();
    assert!(entries.len() <= 10);
    assert_eq!(entries.iter().flat_map(|entry| entry["log"].as_str().unwrap().lines()).count(), 25);

    let (job, updates) = ended(json!({"steps": [{"fail_before_attempt": 2}]})).await;
    assert_eq!(
        (statuses(&updates), &job["result"]),
        (vec![json!("FAILED"), json!("COMPLETED")], &json!({"result": [2]}))
    );
    assert_mentions(&updates[0]["reasonForIncompletion"], &["attempt 1 is before 2"]);
    assert_eq!(node.count("probe", "dead").await, 0);

    for ending in ["fatal", "abandon"] {
        let (_, updates) = ended(json!({"then": {ending: "no such user"}})).await;
        assert_eq!(statuses(&updates), ["FAILED_WITH_TERMINAL_ERROR"]);
        assert_mentions(&updates[0]["reasonForIncompletion"], &["no such user"]);
    }

    let (job, updates) =
        ended(json!({"steps": [{"increment": "runs"}, {"again_until": {"count": 3, "delay_ms": 0}}]})).await;
    assert_eq!(statuses(&updates), ["IN_PROGRESS", "IN_PROGRESS", "COMPLETED"]);
    assert_eq!(job["result"], json!({"result": [3, 3]}));

    // A snooze keeps the checkpoint of the run before it.
    let snooze = json!({"snooze_until": {"key": "never", "delay_ms": 3_600_000}});
    let id = conductor.add(json!({"steps": [{"again_until": {"count": 2, "delay_ms": 0}}, snooze]})).await;
    let updates =
        eventually("it snoozes", async || Some(conductor.updates(&id, false)).filter(|all| all.len() == 2)).await;
    assert!((3000..=3600).contains(&updates[1]["callbackAfterSeconds"].as_u64().unwrap()), "{}", updates[1]);
    assert_eq!(
        (&updates[1]["outputData"], &updates[0]["outputData"]["wharfieRound"]),
        (&updates[0]["outputData"], &json!(1))
    );
}

#[tokio::test]
async fn a_running_task_keeps_its_lease_and_its_retry_keeps_its_idempotency_key() {
    let conductor = Conductor::start(&["work"]).await;
    let node = conductor.worker(Db::Sqlite, WORK).await;
    let id = conductor.add(json!({"steps": ["job", {"await_key": "gate"}]})).await;
    eventually("heartbeats come", async || (conductor.updates(&id, true).len() >= 2).then_some(())).await;
    assert_eq!(conductor.server.job(&id).await["state"], "running");

    let first = node.all_jobs("").await.remove(0);
    let first = first["id"].as_str().unwrap();
    assert!(node.post(&format!("/v1/jobs/{first}/cancel"), &json!({})).await.status < 300);
    node.open_gate("gate").await;
    let retried = conductor.server.ended(&id).await["result"]["result"][0].clone();
    let failure = conductor.updates(&id, false).remove(0);
    assert_eq!((&failure["status"], &retried["attempt"]), (&json!("FAILED"), &json!(2)));
    assert_mentions(&failure["reasonForIncompletion"], &["cancelled"]);

    // Running the first try's job after all shows the key that it had.
    assert!(node.post(&format!("/v1/jobs/{first}/retry"), &json!({})).await.status < 300);
    assert_eq!(node.ended(first).await["result"][0]["idempotency_key"], retried["idempotency_key"]);
}

#[tokio::test]
async fn a_throttled_task_is_handed_back_for_at_least_a_second() {
    let conductor = Conductor::start(&["work"]).await;
    let busy = MockUpstream::start(|_| ready((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]))).await;
    let _node = conductor.worker(Db::Sqlite, &format!("{WORK}[upstreams.busy]\nurl = '{}'", busy.url)).await;
    let start = Instant::now();
    let id = conductor.add(json!({"steps": [{"http": {"url": busy.url, "require_success": true}}]})).await;
    let updates =
        eventually("it ran twice", async || Some(conductor.updates(&id, false)).filter(|all| all.len() >= 2)).await;
    assert!(updates.iter().all(|update| update["status"] == "IN_PROGRESS"), "{updates:?}");
    assert!(start.elapsed() >= Duration::from_millis(900));
}

#[tokio::test]
async fn a_task_whose_job_is_purged_fails() {
    let (conductor, slow) = (Conductor::start(&["work"]).await, MockUpstream::start(|_| pending::<()>()).await);
    let sections = format!("{WORK}[queues.probe]\nconcurrency = 1\n[upstreams.slow]\nurl = '{}'", slow.url);
    let node = conductor.worker(Db::Sqlite, &sections).await;
    conductor.add(json!({"steps": [{"http": {"url": slow.url}}]})).await;
    eventually("the first is running", async || slow.requests().pop()).await;
    let waiting = conductor.add(json!({})).await;
    let failure = eventually("the second is reported", async || {
        node.post("/v1/queues/probe/purge", &Value::Null).await.json(200);
        conductor.updates(&waiting, false).into_iter().next()
    })
    .await;
    assert_eq!(failure["status"], "FAILED");
    assert_mentions(&failure["reasonForIncompletion"], &["was deleted in Wharfie"]);
}

#[tokio::test]
async fn polls_go_by_priority_for_free_slots_and_never_for_a_paused_queue() {
    let order = ["high..eu", "low..eu", "plain..eu"];
    let conductor = Conductor::start(&order).await;
    let mut ids = Vec::new();
    for queue in order {
        ids.extend(conductor.server.enqueue_all(queue, vec![json!({"steps": [{"increment": "turn"}]}); 3]).await);
    }
    let queues = "[queues.probe]\n[queues.raw]\n";
    let node = conductor.worker(Db::Sqlite, queues).await;
    assert!(node.post("/v1/queues/raw/pause", &json!({})).await.status < 300);
    let section = "[bridges.conductor]\nconcurrency = 1\ndomain = 'eu'\n[bridges.conductor.tasks]\n\
                   plain = { queue = 'probe' }\nlow = { queue = 'probe', priority = -1 }\n\
                   high = { queue = 'probe', priority = 5 }\nheld = { queue = 'raw', priority = 9 }";
    node.deploy("probe", "probe", &format!("{queues}{section}")).await;
    for (turn, id) in (1..).zip(&ids) {
        assert_eq!(conductor.server.ended(id).await["result"], json!({"result": [turn]}));
    }
    assert!(conductor.polls("low").iter().all(|query| query.ends_with("&domain=eu&count=1&timeout=0")));
    assert_eq!(conductor.polls("held").len(), 0);
    assert!(node.post("/v1/queues/raw/resume", &json!({})).await.status < 300);
    eventually("the resumed queue is polled for", async || conductor.polls("held").pop()).await;
}

#[tokio::test]
async fn shutdown_finishes_running_tasks_and_hands_back_the_rest() {
    let (conductor, gate) = (Conductor::start(&["work"]).await, Arc::new(Semaphore::new(0)));
    let held = gate.clone();
    let slow = MockUpstream::start(move |_| {
        let held = held.clone();
        async move { drop(held.acquire().await) }
    })
    .await;
    let sections = format!("{WORK}[queues.probe]\nconcurrency = 1\n[upstreams.slow]\nurl = '{}'", slow.url);
    let node = conductor.worker(Db::Sqlite, &sections).await;
    let script = json!({"steps": [{"increment": "runs"}, {"http": {"url": slow.url}}]});
    let first = conductor.add(script.clone()).await;
    eventually("the first is running", async || slow.requests().pop()).await;
    let second = conductor.add(script).await;
    node.until_count("probe", "ready", 1).await;

    let site = node.site.clone();
    let (status, ()) = tokio::join!(node.stop(Signal::TERM), async {
        let update = eventually("the second is handed back", async || conductor.updates(&second, false).pop()).await;
        assert_eq!((&update["status"], &update["callbackAfterSeconds"]), (&json!("IN_PROGRESS"), &json!(0)));
        gate.add_permits(1);
    });
    assert!(status.success());
    assert_eq!(slow.requests().len(), 1);

    let _node = conductor.node(&site).await;
    for (runs, id) in [(1, first), (2, second)] {
        assert_eq!(conductor.server.ended(&id).await["result"]["result"][0], runs);
    }
    assert_eq!(slow.requests().len(), 2);
}
