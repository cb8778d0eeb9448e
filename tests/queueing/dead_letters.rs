//! Retrying and deleting dead jobs, and being told of them.

use super::*;
use crate::support::Db;

on_both_stores!(
    a_retried_job_keeps_its_history_and_gets_all_its_attempts_again,
    only_a_finished_job_can_be_deleted,
    a_filter_retries_or_deletes_only_the_dead_jobs_that_it_matches,
    a_bulk_retry_runs_each_job_once_though_it_dies_again,
    a_bulk_retry_keeps_a_keys_order,
    each_death_and_nothing_else_makes_one_notice,
    a_cycle_of_notices_or_an_unknown_queue_is_refused,
);

async fn a_retried_job_keeps_its_history_and_gets_all_its_attempts_again(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { attempts = 2, delay = '1ms' }").await;
    let payload = json!({"steps": [{"result_bytes": 1}, {"echo": "x".repeat(100_000)}], "then": {"retry": "no"}});
    let id = server.enqueue("probe", "?tag=t&priority=3", &payload).await;
    server.ended(&id).await;
    server.send(Method::POST, &format!("/v1/jobs/{id}/retry")).await.json(200);
    let job = server.ended(&id).await;
    assert_eq!(Vec::from_iter(attempts(&job).iter().map(|attempt| &attempt["number"])), [1, 2, 3, 4]);
    assert!(job["payload"] == payload && job["priority"] == 3);
    assert_eq!((listed(&server, "tag=t&state=dead").await, server.count("probe", "dead").await), (vec![id], 1));

    let done = id_of(&server.run("probe", &json!({})).await);
    server.send(Method::POST, &format!("/v1/jobs/{done}/retry")).await.assert_problem(409, &["done"]);
}

async fn only_a_finished_job_can_be_deleted(db: Db) {
    let server = Server::with_probe(db, "").await;
    let waiting = server.enqueue("probe", "?delay=1h", &json!({})).await;
    server.delete(&format!("/v1/jobs/{waiting}")).await.assert_problem(409, &["cancel it first"]);

    let dead = server.enqueue("probe", "?tag=t", &fatal("no")).await;
    server.ended(&dead).await;
    assert_eq!(server.delete(&format!("/v1/jobs/{dead}")).await.status, 204);
    server.delete(&format!("/v1/jobs/{dead}")).await.assert_problem(404, &[&dead]);
    assert_eq!((server.count("probe", "dead").await, listed(&server, "tag=t").await.len()), (0, 0));
    assert_eq!(server.get("/v1/logs").await["attempts"], json!([]));
}

async fn a_filter_retries_or_deletes_only_the_dead_jobs_that_it_matches(db: Db) {
    let server = Server::with_probe(db, "").await;
    let member = |number: usize| match number % 3 {
        0 => json!({"payload": failing_until("mended"), "tag": "t"}),
        1 => json!({"payload": fatal("junk"), "tag": "t"}),
        _ => json!({"payload": {}, "tag": "t"}),
    };
    // The dead jobs, and later the done ones, take more than a page.
    batch(&server, (0..1_530).map(member).chain([json!({"payload": fatal("junk")})])).await;
    server.drained("probe").await;
    server.open_gate("mended").await;
    assert_eq!(server.send(Method::POST, "/v1/jobs/retry?queue=probe&error=mended").await.json(200)["count"], 510);
    assert_eq!(server.send(Method::POST, "/v1/jobs/delete?tag=t").await.json(200)["count"], 510);
    let counts = server.drained("probe").await;
    assert_eq!((&counts["done"], &counts["dead"]), (&json!(1_020), &json!(1)));
    assert_eq!(server.send(Method::POST, "/v1/jobs/delete?state=done").await.json(200)["count"], 1_020);
}

async fn a_bulk_retry_runs_each_job_once_though_it_dies_again(db: Db) {
    let server = Server::with_probe(db, "").await;
    batch(&server, vec![json!({"payload": fatal("no"), "tag": "t"}); 1_020]).await;
    server.drained("probe").await;
    for (filter, runs) in [("all=true", 2), ("tag=t", 3)] {
        assert_eq!(server.send(Method::POST, &format!("/v1/jobs/retry?{filter}")).await.json(200)["count"], 1_020);
        assert_eq!(server.drained("probe").await["dead"], 1_020);
        assert!(server.all_jobs("").await.iter().all(|job| job["attempt_count"] == runs));
    }
}

async fn a_bulk_retry_keeps_a_keys_order(db: Db) {
    let server = Server::with_probe(db, "").await;
    let ids = batch(&server, vec![json!({"payload": failing_until("mended"), "key": "k"}); 20]).await;
    server.drained("probe").await;
    server.open_gate("mended").await;
    assert_eq!(server.send(Method::POST, "/v1/jobs/retry?queue=probe").await.json(200)["count"], 20);
    assert_in_sequence(all_ended(&server, &ids).await.iter().map(|job| &job["attempts"][1]));
}

async fn each_death_and_nothing_else_makes_one_notice(db: Db) {
    let sections = "[queues.probe]\non_dead = 'raw'\nretry = { attempts = 2, delay = '1ms' }\n[queues.raw]";
    let server = Server::with_probe(db, sections).await;
    server.run("probe", &steps(json!([{"fail_before_attempt": 2}]))).await;
    server.run("probe", &json!({"then": {"abandon": "no"}})).await;
    let dead = server.run("probe", &json!({"then": {"retry": "on \"fire\""}})).await;

    assert_eq!(server.drained("raw").await["done"], 1);
    let wanted = json!({
        "job": dead["id"], "queue": "probe", "error": "on \"fire\"", "attempts": 2, "died_at": dead["finished_at"],
    });
    assert_eq!(server.all_jobs("queue=raw").await[0]["result"], wanted);
}

async fn a_cycle_of_notices_or_an_unknown_queue_is_refused(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\non_dead = 'raw'\n[queues.raw]").await;
    configure(&server, "alerts", json!({})).await.json(200);
    configure(&server, "raw", json!({"on_dead": "alerts"})).await.json(200);
    for target in ["probe", "alerts", "nowhere"] {
        let reply = configure(&server, "alerts", json!({"on_dead": target})).await;
        reply.assert_problem(409, &["on_dead", target]);
    }
    server.delete("/v1/queues/alerts").await.assert_problem(409, &["on_dead"]);
    assert_eq!(server.get("/v1/queues/alerts").await["policy"]["on_dead"], Value::Null);

    let cycle = "[queues.a]\non_dead = 'b'\n[queues.b]\non_dead = 'a'";
    let reply = server.upload("other", crate::support::guests::component("probe"), cycle).await;
    reply.assert_problem(409, &["on_dead"]);
}
