//! Jobs with one key run one at a time and in order, and keys take turns.

use super::*;
use crate::support::{Db, assert_mentions};

on_both_stores!(
    turning_hold_key_off_frees_the_keys_that_are_held,
    a_key_runs_in_order_through_retries_whatever_the_priorities,
    different_keys_run_side_by_side,
    one_keys_flood_does_not_delay_another_keys_job,
    a_job_joins_its_key_when_it_falls_due,
    again_rejoins_at_the_tail,
    a_key_moves_on_past_a_dead_cancelled_or_expired_job,
    a_dead_head_holds_its_key_until_it_is_retried,
    a_cancelled_head_holds_its_key_until_it_is_deleted,
    keys_that_a_guest_gives_keep_the_order_of_its_calls,
    a_key_keeps_its_order_through_a_crash,
);

async fn a_key_runs_in_order_through_retries_whatever_the_priorities(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { delay = '20ms' }").await;
    let member = |number: usize| {
        let payload = steps(json!([{"sleep_ms": 2}, {"fail_before_attempt": 1 + number % 3}]));
        json!({"payload": payload, "key": format!("k{}", number % 4), "priority": number})
    };
    let jobs = all_ended(&server, &batch(&server, (0..48).map(member)).await).await;
    for (number, job) in jobs.iter().enumerate() {
        assert_eq!((&job["state"], attempts(job).len()), (&json!("done"), 1 + number % 3), "{job}");
    }
    for key in 0..4 {
        assert_in_sequence(jobs.iter().skip(key).step_by(4).flat_map(attempts));
    }
}

async fn different_keys_run_side_by_side(db: Db) {
    let server = Server::with_probe(db, "").await;
    batch(&server, (0..8).map(|number| json!({"payload": held_at("go"), "key": format!("k{}", number % 4)}))).await;
    server.until_count("probe", "running", 4).await;
    assert_eq!(server.count("probe", "blocked").await, 4);
    server.open_gate("go").await;
    assert_eq!(server.drained("probe").await["done"], 8);
}

async fn one_keys_flood_does_not_delay_another_keys_job(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nconcurrency = 1").await;
    let member = |key| json!({"payload": steps(json!([{"increment": "place"}])), "key": key});
    let ids = batch(&server, std::iter::repeat_n("flood", 200).chain(["single"]).map(member)).await;
    assert_eq!(server.ended(&ids[200]).await["result"], json!([2]));
    assert_eq!(server.ended(&ids[199]).await["result"], json!([201]));
}

async fn a_job_joins_its_key_when_it_falls_due(db: Db) {
    let server = Server::with_probe(db, "").await;
    let next_year = server.enqueue("probe", "?key=k&delay=365d", &json!({})).await;
    let head = server.enqueue("probe", "?key=k", &held_at("go")).await;
    let soon = server.enqueue("probe", "?key=k&delay=100ms", &json!({})).await;
    server.until_state(&soon, "blocked").await;
    let last = server.enqueue("probe", "?key=k", &json!({})).await;
    server.open_gate("go").await;
    assert_in_sequence(all_ended(&server, &[head, soon, last]).await.iter().flat_map(attempts));
    assert_eq!(server.job(&next_year).await["state"], "scheduled");
}

async fn again_rejoins_at_the_tail(db: Db) {
    let server = Server::with_probe(db, "").await;
    let twice = steps(json!([{"again_until": {"count": 2, "delay_ms": 0}}]));
    let ids =
        batch(&server, [twice, json!({}), json!({})].map(|payload| json!({"payload": payload, "key": "k"}))).await;
    let jobs = all_ended(&server, &ids).await;
    assert_eq!(outcomes(&jobs[0]), ["again", "done"]);
    assert_in_sequence([(0, 0), (1, 0), (2, 0), (0, 1)].map(|(job, attempt)| &jobs[job]["attempts"][attempt]));
}

async fn a_key_moves_on_past_a_dead_cancelled_or_expired_job(db: Db) {
    let server = Server::with_probe(db, "").await;
    let mut members = [held_at("never"), json!({}), json!({}), fatal("no"), json!({})]
        .map(|payload| json!({"payload": payload, "key": "k"}));
    members[1]["ttl"] = json!("50ms");
    let ids = batch(&server, members).await;
    server.until_state(&ids[1], "expired").await;
    server.send(Method::POST, &format!("/v1/jobs/{}/cancel", ids[2])).await.json(200);
    assert_eq!(server.job(&ids[3]).await["state"], "blocked");
    server.send(Method::POST, &format!("/v1/jobs/{}/cancel", ids[0])).await.json(200);
    let states = Vec::from_iter(all_ended(&server, &ids).await.into_iter().map(|mut job| job["state"].take()));
    assert_eq!(states, ["cancelled", "expired", "cancelled", "dead", "done"]);
}

async fn a_dead_head_holds_its_key_until_it_is_retried(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nhold_key = true").await;
    let head = server.enqueue("probe", "?key=k", &failing_until("mended")).await;
    assert_eq!(server.ended(&head).await["state"], "dead");
    let next = server.enqueue("probe", "?key=k", &json!({})).await;
    server.send(Method::POST, &format!("/v1/jobs/{head}/retry")).await.json(200);
    assert_eq!(outcomes(&server.ended(&head).await), ["fatal", "fatal"]);
    let blocked = server.job(&next).await;
    assert_eq!((&blocked["state"], &blocked["waiting_for"]["job"]), (&json!("blocked"), &json!(head)));
    assert_mentions(&blocked["waiting_for"]["detail"], &[&head, "retry or delete"]);

    server.open_gate("mended").await;
    server.send(Method::POST, &format!("/v1/jobs/{head}/retry")).await.json(200);
    assert_in_sequence(all_ended(&server, &[head, next]).await.iter().flat_map(attempts));
    assert_eq!(server.count("probe", "done").await, 2);
}

async fn a_cancelled_head_holds_its_key_until_it_is_deleted(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nhold_key = true\nretention = '1s'").await;
    let ids =
        batch(&server, [held_at("never"), json!({})].map(|payload| json!({"payload": payload, "key": "k"}))).await;
    server.send(Method::POST, &format!("/v1/jobs/{}/cancel", ids[0])).await.json(200);
    let later = id_of(&server.run("probe", &json!({})).await);
    eventually("retention has passed the head", async || (!exists(&server, &later).await).then_some(())).await;
    assert_eq!(server.job(&ids[1]).await["state"], "blocked");

    assert_eq!(server.delete(&format!("/v1/jobs/{}", ids[0])).await.status, 204);
    assert_eq!(server.ended(&ids[1]).await["state"], "done");
}

async fn turning_hold_key_off_frees_the_keys_that_are_held(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nhold_key = true").await;
    server.ended(&server.enqueue("probe", "?key=k", &failing_until("never")).await).await;
    let next = server.enqueue("probe", "?key=k", &json!({})).await;
    assert_eq!(server.job(&next).await["state"], "blocked");
    server.deploy("probe", "probe", "").await;
    assert_eq!(server.ended(&next).await["state"], "done");
}

async fn keys_that_a_guest_gives_keep_the_order_of_its_calls(db: Db) {
    let server = Server::with_probe(db, "").await;
    let payload = steps(json!([{"sleep_ms": 2}, "job"]));
    let child = json!({"enqueue": {"queue": "probe", "payload": payload, "key": "k"}});
    let parent = server.ended(&server.enqueue("probe", "?key=k", &steps(json!(vec![child; 20]))).await).await;
    let children = all_ended(&server, &serde_json::from_value::<Vec<_>>(parent["result"].clone()).unwrap()).await;
    assert!(children.iter().all(|child| child["key"] == "k" && child["result"][1]["key"] == "k"));
    assert_in_sequence([&parent].into_iter().chain(&children).flat_map(attempts));
}

async fn a_key_keeps_its_order_through_a_crash(db: Db) {
    let server = Server::with_probe(db, "").await;
    let payload = |number| steps(json!([{"await_key": if number == 5 { "go" } else { "start" }}, {"increment": "n"}]));
    server.open_gate("start").await;
    let ids = batch(&server, (0..10).map(|number| json!({"payload": payload(number), "key": "k"}))).await;
    server.until_state(&ids[5], "running").await;
    let site = server.site.clone();
    server.stop(rustix::process::Signal::KILL).await;

    let server = site.start(&[]).await;
    server.open_gate("go").await;
    for (place, job) in (1..).zip(all_ended(&server, &ids).await) {
        assert_eq!(job["result"][1], place);
    }
}

#[tokio::test]
async fn keys_keep_their_order_over_three_nodes() {
    if !postgres::is_installed() {
        return;
    }
    let nodes = cluster(&[&[], &[], &[]], "[queues.probe]\nretry = { delay = '1ms' }").await;
    let client = async |key: usize| {
        let (mut ids, turn) = (Vec::new(), json!({"increment": format!("k{key}")}));
        for number in 0..30 {
            let payload = steps(json!([{"sleep_ms": 1}, {"fail_before_attempt": 1 + number % 2}, turn]));
            ids.push(nodes[(key + number) % 3].enqueue("probe", &format!("?key=k{key}"), &payload).await);
        }
        // The nodes' clocks differ a little, so the key's counter is the witness.
        for (place, job) in (1..).zip(all_ended(&nodes[0], &ids).await) {
            assert!(job["result"][2] == place && !outcomes(&job).contains(&"conflict"), "{job}");
        }
    };
    futures_util::future::join_all((0..6).map(client)).await;
    assert_eq!(nodes[0].drained("probe").await["done"], 180);
}
