//! A job's life, from a real guest's answer to what the API shows.

use jiff::SignedDuration;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, Site, assert_mentions, eventually, outcomes, time};

on_both_stores!(
    hello_greets_and_ignores_other_fields,
    a_payload_of_the_wrong_shape_is_dead_at_once_with_the_field_named,
    a_failure_is_retried_after_its_backoff_until_it_passes,
    a_job_out_of_attempts_is_a_dead_letter,
    only_done_and_again_commit_effects,
    again_carries_a_checkpoint_and_keeps_a_bounded_history,
    a_snooze_spends_no_attempt,
    a_delayed_job_waits_for_its_time,
    a_job_that_cannot_start_in_time_expires,
    children_commit_with_their_parent_and_know_it,
    enqueueing_to_another_workers_queue_needs_a_grant,
    one_at_a_time_runs_by_priority_and_then_in_order,
    large_payloads_and_results_arrive_whole,
    a_hook_stores_its_request_as_a_job,
    a_stop_lets_attempts_finish_within_its_grace_and_hands_back_the_rest,
);

async fn hello_greets_and_ignores_other_fields(db: Db) {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "").await;
    let mut job = server.run("hello", &json!({"name": "Ada", "born": 1815})).await;
    assert_eq!(job.as_object_mut().unwrap().remove("duplicate"), Some(Value::Null));
    assert_eq!(job["result"], json!({"greeting": "Hello, Ada!"}));
    assert_eq!(outcomes(&job), ["done"]);
    assert_eq!(server.job(job["id"].as_str().unwrap()).await, job, "the answer from memory is what is stored");
}

async fn a_payload_of_the_wrong_shape_is_dead_at_once_with_the_field_named(db: Db) {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "").await;
    for payload in [json!({"name": 7}), json!({"nom": "Ada"})] {
        let job = server.run("hello", &payload).await;
        assert_eq!((job["state"].as_str(), outcomes(&job)), (Some("dead"), vec!["fatal"]));
        assert_mentions(&job["error"], &["name"]);
    }
}

async fn a_failure_is_retried_after_its_backoff_until_it_passes(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { delay = '100ms', backoff = 'exponential' }").await;
    let job = server.run("probe", &json!({"steps": [{"fail_before_attempt": 3}, "job"]})).await;
    assert_eq!(outcomes(&job), ["failed", "failed", "done"]);
    assert_eq!(job["error"], Value::Null);
    assert_eq!((&job["result"][1]["attempt"], &job["result"][1]["max_attempts"]), (&json!(3), &json!(12)));
    for (failed, least) in [(0, 100), (1, 200)] {
        let wait = time(&job["attempts"][failed + 1]["started_at"])
            .duration_since(time(&job["attempts"][failed]["finished_at"]));
        assert!(wait >= SignedDuration::from_millis(least), "{job}");
    }
}

async fn a_job_out_of_attempts_is_a_dead_letter(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 3, delay = '1ms' }").await;
    let failing = json!({"then": {"retry": "the printer is on fire"}});
    let job = server.run("probe", &failing).await;
    assert_eq!((&job["state"], &job["error"]), (&json!("dead"), &json!("the printer is on fire")));
    assert_eq!(outcomes(&job), ["failed"; 3]);

    let own_limit = server.ended(&server.enqueue("probe", "?attempts=1", &failing).await).await;
    assert_eq!(outcomes(&own_limit), ["failed"]);
    let letters = server.all_jobs("state=dead").await;
    assert_eq!(Vec::from_iter(letters.iter().map(|job| &job["id"])), [&own_limit["id"], &job["id"]]);
}

async fn only_done_and_again_commit_effects(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 1 }\n[queues.raw]").await;
    let effects = json!([{"add": {"key": "runs", "amount": 1}}, {"enqueue": {"queue": "raw", "payload": 1}}]);
    for (then, state) in [("retry", "dead"), ("fatal", "dead"), ("abandon", "cancelled")] {
        let job = server.run("probe", &json!({"steps": effects, "then": {then: "no"}})).await;
        assert_eq!((&job["state"], &job["error"]), (&json!(state), &json!("no")));
    }
    server.run("probe", &json!({"steps": [effects[0], effects[1], {"panic": "no"}]})).await;
    assert_eq!(server.state("probe", "runs").await, None);
    assert_eq!(server.all_jobs("queue=raw").await.len(), 0);

    server.probe(json!([effects[0], effects[1], {"again_until": {"count": 3, "delay_ms": 0}}])).await;
    assert_eq!(server.state("probe", "runs").await, Some(json!(3)));
    assert_eq!(server.drained("raw").await["done"], 3);
}

async fn again_carries_a_checkpoint_and_keeps_a_bounded_history(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 2, delay = '0s' }").await;
    // Each of the 60 rounds fails once, which only a fresh set of retries can survive.
    let steps = json!([{"fail_before_attempt": 2}, {"again_until": {"count": 60, "delay_ms": 0}}]);
    let job = server.run("probe", &json!({"steps": steps})).await;
    assert_eq!((&job["result"], &job["attempt_count"]), (&json!([2, 60]), &json!(120)));
    assert_eq!((outcomes(&job).len(), &job["attempts"][0]["number"]), (100, &json!(21)));
}

async fn a_snooze_spends_no_attempt(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 1 }").await;
    let steps = json!([{"add": {"key": "runs", "amount": 1}}, {"snooze_until": {"key": "go", "delay_ms": 10}}, "job"]);
    let id = server.enqueue("probe", "", &json!({"steps": steps})).await;
    eventually("it has snoozed twice", async || (outcomes(&server.job(&id).await).len() >= 2).then_some(())).await;
    server.probe(json!([{"set": {"key": "go", "value": true}}])).await;
    assert_eq!(server.ended(&id).await["result"][2]["attempt"], 1);
    assert_eq!(server.state("probe", "runs").await, Some(json!(1)));
}

async fn a_delayed_job_waits_for_its_time(db: Db) {
    let server = Server::with_probe(db, "").await;
    let next_year = server.enqueue("probe", "?delay=365d", &json!({})).await;
    let job = server.ended(&server.enqueue("probe", "?delay=300ms", &json!({})).await).await;
    assert!(time(&job["attempts"][0]["started_at"]) >= time(&job["created_at"]) + SignedDuration::from_millis(300));
    assert_eq!(server.job(&next_year).await["state"], "scheduled");
    assert_eq!(server.count("probe", "scheduled").await, 1);
}

async fn a_job_that_cannot_start_in_time_expires(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nconcurrency = 1").await;
    server.enqueue("probe", "", &json!({"steps": ["sleep_forever"]})).await;
    let job = server.ended(&server.enqueue("probe", "?ttl=200ms", &json!({})).await).await;
    assert_eq!((job["state"].as_str(), outcomes(&job)), (Some("expired"), vec![]));
}

async fn children_commit_with_their_parent_and_know_it(db: Db) {
    let server = Server::with_probe(db, "").await;
    let grandchild = json!({"enqueue": {"queue": "probe", "payload": {"steps": ["job"]}, "headers": {"for": "Zoë\u{0}"}, "attempts": 2}});
    let root = server
        .run("probe", &json!({"steps": [{"enqueue": {"queue": "probe", "payload": {"steps": [grandchild]}}}]}))
        .await;
    let child = server.ended(root["result"][0].as_str().unwrap()).await;
    let grandchild = server.ended(child["result"][0].as_str().unwrap()).await;
    assert_eq!((&grandchild["parent"], &grandchild["root"]), (&child["id"], &root["id"]));
    let seen = &grandchild["result"][0];
    assert_eq!(
        (&seen["id"], &seen["headers"], &seen["max_attempts"]),
        (&grandchild["id"], &json!({"for": "Zoë\u{0}"}), &json!(2))
    );
}

async fn enqueueing_to_another_workers_queue_needs_a_grant(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 1 }").await;
    server.deploy("hello", "hello", "").await;
    let steps = json!([{"enqueue": {"queue": "hello", "payload": {"name": "Ada"}}}]);
    let refused = server.run("probe", &json!({"steps": steps})).await;
    assert_mentions(&refused["error"], &["may not enqueue", "[allow]\nqueues = [\"hello\"]"]);

    server.deploy("probe", "probe", "[allow]\nqueues = ['hello']").await;
    let child = server.ended(server.probe(steps).await[0].as_str().unwrap()).await;
    assert_eq!(child["result"]["greeting"], "Hello, Ada!");
}

async fn one_at_a_time_runs_by_priority_and_then_in_order(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nconcurrency = 1").await;
    let priorities = (0..200).map(|index| index % 3 - 1);
    let members =
        priorities.map(|priority| json!({"payload": {"steps": [{"increment": "turn"}]}, "priority": priority}));
    let ids = server.post("/v1/queues/probe/jobs/batch", &members.collect()).await.json(202)["ids"].take();
    server.drained("probe").await;

    let mut jobs = server.all_jobs("queue=probe").await;
    jobs.sort_by_key(|job| job["result"][0].as_i64());
    let mut expected = Vec::from_iter(0..200);
    expected.sort_by_key(|index| 2 - index % 3);
    assert_eq!(
        Vec::from_iter(jobs.iter().map(|job| &job["id"])),
        Vec::from_iter(expected.iter().map(|index| &ids[index]))
    );
    assert!(jobs.iter().all(|job| job["attempt_count"] == 1), "each job saw the writes of the one before it");
}

async fn large_payloads_and_results_arrive_whole(db: Db) {
    let server = Server::with_probe(db, "[queues.raw]").await;
    for size in [0, 16 << 10, (16 << 10) + 1, 32 << 20] {
        let payload = bytes::Bytes::from((0..=250).collect::<Vec<u8>>().repeat(size / 251 + 1)).slice(..size);
        let request = server.request(Method::POST, "/v1/queues/raw/jobs").header("content-type", "image/png");
        let accepted = Reply::to(request.body(payload.clone())).await;
        let location = accepted.headers["location"].to_str().unwrap();
        server.drained("raw").await;
        let result = server.send(Method::GET, &format!("{location}/result")).await;
        assert!(result.bytes == payload, "{size} bytes came back as {}", result.bytes.len());
        assert_eq!(result.headers["content-type"], "image/png");
    }
}

async fn a_hook_stores_its_request_as_a_job(db: Db) {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "[hooks.greet]\nverify = 'none'").await;
    let request = server.client.post(format!("{}/hooks/hello/greet", server.url)).json(&json!({"name": "Ada"}));
    let id = Reply::to(request).await.json(200)["id"].take();
    let site = server.site.clone();
    server.stop(Signal::KILL).await;
    assert_eq!(site.start(&[]).await.ended(id.as_str().unwrap()).await["result"]["greeting"], "Hello, Ada!");
}

async fn a_stop_lets_attempts_finish_within_its_grace_and_hands_back_the_rest(db: Db) {
    let site = Site::new(db).await;
    let server = site.start(&["--shutdown-grace", "1h"]).await;
    server.deploy("probe", "probe", "").await;
    let short = server.under_way(json!([{"sleep_ms": 1500}])).await;
    assert!(server.stop(Signal::TERM).await.success());

    let server = site.start(&["--shutdown-grace", "500ms"]).await;
    assert_eq!(outcomes(&server.job(&short).await), ["done"]);
    let endless = server.under_way(json!(["sleep_forever"])).await;
    assert!(server.stop(Signal::TERM).await.success());

    let handed_back = site.start(&["--api-only"]).await.job(&endless).await;
    assert_eq!((handed_back["state"].as_str(), outcomes(&handed_back)), (Some("ready"), vec![]));
}
