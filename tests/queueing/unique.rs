//! `unique`: a twin stands for a job, or takes its payload.

use super::*;
use crate::support::Db;

on_both_stores!(
    an_unfinished_twin_stands_for_a_job_and_a_finished_one_does_not,
    a_waiting_twin_takes_the_latest_payload,
    a_running_twin_is_followed_by_one_more_run,
    the_last_replacement_always_runs_and_twins_never_overlap,
    a_job_can_enqueue_its_own_twin,
    a_child_that_a_twin_stands_for_never_comes_to_exist,
    twins_within_one_batch_make_one_job,
    racing_requests_make_one_job,
    retrying_a_dead_job_does_not_run_it_beside_its_twin,
);

async fn submit(server: &Server, query: &str, payload: &Value) -> Value {
    let reply = server.post(&format!("/v1/queues/probe/jobs?unique=u{query}"), payload).await;
    // A twin may have ended by the time that it is shown.
    reply.json(if reply.status == 200 { 200 } else { 202 })
}

async fn an_unfinished_twin_stands_for_a_job_and_a_finished_one_does_not(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\n[queues.other]").await;
    let first = submit(&server, "", &held_at("go")).await;
    assert_eq!((&first["unique"], &first["duplicate"]), (&json!("u"), &Value::Null));
    server.until_state(&id_of(&first), "running").await;
    let second = submit(&server, "", &echo(2)).await;
    assert_eq!((&second["id"], &second["duplicate"]), (&first["id"], &json!("twin")));
    assert_eq!(second["payload"], held_at("go"));
    assert_ne!(server.enqueue("other", "?unique=u", &json!({})).await, id_of(&first));

    server.open_gate("go").await;
    server.ended(&id_of(&first)).await;
    assert_eq!(server.ended(&id_of(&submit(&server, "", &echo(3)).await)).await["result"], json!([3]));
    assert_eq!(server.count("probe", "done").await, 2);
}

async fn a_waiting_twin_takes_the_latest_payload(db: Db) {
    let server = Server::with_probe(db, "").await;
    server.send(Method::POST, "/v1/queues/probe/pause").await.json(200);
    let first = submit(&server, "", &echo(0)).await;
    // Large payloads are stored apart from small ones.
    for value in [json!("x".repeat(200_000)), json!("last")] {
        let next = submit(&server, "&replace=true", &echo(value.clone())).await;
        assert_eq!((&next["id"], &next["duplicate"]), (&first["id"], &json!("replaced")));
        assert!(next["payload"] == echo(value));
    }
    server.send(Method::POST, "/v1/queues/probe/resume").await.json(200);
    assert_eq!(server.ended(&id_of(&first)).await["result"], json!(["last"]));
    server.post("/v1/queues/probe/jobs?replace=true", &json!({})).await.assert_problem(400, &["`unique`"]);
}

async fn a_running_twin_is_followed_by_one_more_run(db: Db) {
    let server = Server::with_probe(db, "").await;
    let first = id_of(&submit(&server, "", &held_at("go")).await);
    server.until_state(&first, "running").await;
    let second = submit(&server, "&replace=true", &echo(2)).await;
    assert_eq!((&second["state"], &second["duplicate"]), (&json!("blocked"), &Value::Null));
    assert_eq!(submit(&server, "&replace=true", &echo(3)).await["id"], second["id"]);

    server.open_gate("go").await;
    let jobs = all_ended(&server, &[first, id_of(&second)]).await;
    assert_eq!((&jobs[0]["payload"], &jobs[1]["result"]), (&held_at("go"), &json!([3])));
    assert_in_sequence(jobs.iter().flat_map(attempts));
    assert_eq!(server.drained("probe").await["done"], 2);
}

async fn the_last_replacement_always_runs_and_twins_never_overlap(db: Db) {
    let server = Server::with_probe(db, "").await;
    let mut ids = Vec::new();
    for number in 0..200 {
        let payload = steps(json!([{"sleep_ms": number % 4}, {"echo": number}]));
        ids.push(id_of(&submit(&server, "&replace=true", &payload).await));
    }
    ids.dedup();
    let jobs = all_ended(&server, &ids).await;
    jobs.iter().for_each(|job| assert_eq!(job["result"][1], job["payload"]["steps"][1]["echo"], "{job}"));
    assert_eq!(jobs.last().unwrap()["result"][1], 199);
    assert_in_sequence(jobs.iter().flat_map(attempts));
}

fn enqueueing_twin(payload: Value, replace: bool) -> Value {
    steps(json!([{"enqueue": {"queue": "probe", "payload": payload, "unique": "u", "replace": replace}}]))
}

async fn a_job_can_enqueue_its_own_twin(db: Db) {
    let server = Server::with_probe(db, "").await;
    for replace in [false, true] {
        let parent = server.ended(&id_of(&submit(&server, "", &enqueueing_twin(echo(1), replace)).await)).await;
        assert_eq!(server.ended(parent["result"][0].as_str().unwrap()).await["result"], json!([1]));
    }
}

async fn a_child_that_a_twin_stands_for_never_comes_to_exist(db: Db) {
    let server = Server::with_probe(db, "").await;
    let twin = id_of(&submit(&server, "&delay=1h", &echo(0)).await);
    for (replace, kept) in [(false, 0), (true, 1)] {
        let parent = server.run("probe", &enqueueing_twin(echo(1), replace)).await;
        assert!(!exists(&server, parent["result"][0].as_str().unwrap()).await);
        assert_eq!(server.job(&twin).await["payload"], echo(kept));
    }
}

async fn twins_within_one_batch_make_one_job(db: Db) {
    let server = Server::with_probe(db, "").await;
    let members = json!([
        {"payload": echo(0), "unique": "kept"},
        {"payload": echo(1), "unique": "replaced"},
        {"payload": echo(2), "unique": "kept"},
        {"payload": echo(3), "unique": "replaced", "replace": true},
    ]);
    let reply = server.post("/v1/queues/probe/jobs/batch", &members).await.json(202);
    let ids: Vec<String> = serde_json::from_value(reply["ids"].clone()).unwrap();
    assert_eq!((&ids[..2], &reply["duplicates"]), (&ids[2..], &json!([2, 3])));
    let jobs = all_ended(&server, &ids[..2]).await;
    assert_eq!((&jobs[0]["result"], &jobs[1]["result"]), (&json!([0]), &json!([3])));
    assert_eq!(server.drained("probe").await["done"], 2);
}

async fn racing_requests_make_one_job(db: Db) {
    let nodes = match db {
        Db::Sqlite => vec![Server::with_probe(db, "").await],
        Db::Postgres => cluster(&[&[], &[], &[]], "").await,
    };
    let payload = json!({});
    let requests = nodes.iter().cycle().take(30).map(|node| submit(node, "&delay=1h", &payload));
    let replies = futures_util::future::join_all(requests).await;
    assert!(replies.iter().all(|reply| reply["id"] == replies[0]["id"]));
    assert_eq!(replies.iter().filter(|reply| reply["duplicate"].is_null()).count(), 1);
    assert_eq!(nodes[0].count("probe", "scheduled").await, 1);
}

async fn retrying_a_dead_job_does_not_run_it_beside_its_twin(db: Db) {
    let server = Server::with_probe(db, "").await;
    let dead = id_of(&submit(&server, "", &failing_until("go")).await);
    server.ended(&dead).await;
    let twin = id_of(&submit(&server, "", &held_at("go")).await);
    server.until_state(&twin, "running").await;
    assert_eq!(server.send(Method::POST, &format!("/v1/jobs/{dead}/retry")).await.json(200)["state"], "blocked");
    server.open_gate("go").await;
    assert_eq!(server.drained("probe").await["done"], 2);
}
