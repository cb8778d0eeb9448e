//! Purging a queue, deleting a worker, and retention.

use rustix::process::Signal;
use wharfie_model::{
    change::{Change, Definitions},
    definition::{Kind, Revision},
};
use wharfie_store::{Clock, Location, NodeProfile, Store};

use super::*;
use crate::support::{Db, postgres};

on_both_stores!(
    keys_that_old_rules_held_are_freed_by_the_next_start,
    a_purge_removes_waiting_jobs_and_frees_their_keys_and_twins,
    a_purge_can_be_narrowed_and_a_purged_heads_key_moves_on,
    a_worker_with_unfinished_jobs_is_deleted_only_by_force,
    a_dropped_queues_jobs_keep_their_retention,
    retention_removes_finished_jobs_and_their_logs_but_no_dead_letter,
);

async fn a_purge_removes_waiting_jobs_and_frees_their_keys_and_twins(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nconcurrency = 1").await;
    let done = id_of(&server.run("probe", &json!({})).await);
    let running = server.enqueue("probe", "?key=k", &held_at("go")).await;
    server.until_state(&running, "running").await;
    let member = |number: usize| match number % 4 {
        0 => json!({"payload": {}}),
        1 => json!({"payload": {}, "key": "k"}),
        2 => json!({"payload": {}, "key": "other"}),
        _ => json!({"payload": {}, "delay": "1h", "unique": number.to_string()}),
    };
    let ids = batch(&server, (0..4_400).map(member)).await;
    assert_eq!(server.send(Method::POST, "/v1/queues/probe/purge").await.json(200)["count"], 4_400);
    assert!(!exists(&server, &ids[0]).await);
    assert_eq!(listed(&server, "").await, [done, running]);

    server.open_gate("go").await;
    for query in ["?key=k", "?key=other", "?unique=3"] {
        server.ended(&server.enqueue("probe", query, &json!({})).await).await;
    }
    assert_eq!(server.drained("probe").await["done"], 5);
}

async fn a_purge_can_be_narrowed_and_a_purged_heads_key_moves_on(db: Db) {
    let server = Server::with_probe(db, "").await;
    server.send(Method::POST, "/v1/queues/probe/pause").await.json(200);
    let ids =
        batch(&server, ["old", "old", "new", "old", "new"].map(|tag| json!({"payload": {}, "key": "k", "tag": tag})))
            .await;
    server.enqueue("probe", "?delay=1h", &json!({})).await;
    assert_eq!(server.send(Method::POST, "/v1/queues/probe/purge?tag=old").await.json(200)["count"], 3);
    assert_eq!(server.send(Method::POST, "/v1/queues/probe/purge?state=scheduled").await.json(200)["count"], 1);
    server.send(Method::POST, "/v1/queues/probe/purge?state=dead").await.assert_problem(400, &["dead"]);
    server.send(Method::POST, "/v1/queues/probe/resume").await.json(200);
    server.drained("probe").await;
    assert_eq!(listed(&server, "state=done").await, [&*ids[2], &ids[4]]);
}

async fn a_worker_with_unfinished_jobs_is_deleted_only_by_force(db: Db) {
    let server = Server::with_probe(db, "").await;
    let done = id_of(&server.run("probe", &steps(json!([{"set": {"key": "kept", "value": 1}}]))).await);
    let mut unfinished = batch(&server, vec![json!({"payload": held_at("never"), "key": "k"}); 3]).await;
    unfinished.push(server.enqueue("probe", "?delay=1h", &json!({})).await);
    server.until_state(&unfinished[0], "running").await;
    server.delete("/v1/workers/probe").await.assert_problem(409, &["unfinished", "force"]);
    assert_eq!(server.state("probe", "kept").await, Some(json!(1)));

    assert_eq!(server.delete("/v1/workers/probe?force=true").await.status, 204);
    all_ended(&server, &unfinished).await.iter().for_each(|job| assert_eq!(job["state"], "cancelled"));
    assert_eq!(server.job(&done).await["state"], "done");
    assert_eq!(server.post("/v1/queues/probe/jobs", &json!({})).await.status, 404);
    assert_eq!(server.delete("/v1/workers/probe").await.status, 404);
    server
        .send(Method::POST, &format!("/v1/jobs/{}/retry", unfinished[0]))
        .await
        .assert_problem(409, &["no longer declared"]);

    assert_eq!(server.deploy("probe", "probe", "").await["versions"].as_array().unwrap().len(), 1);
    let job = server.ended(&server.enqueue("probe", "?key=k", &steps(json!([{"get": "kept"}]))).await).await;
    assert_eq!(job["result"], json!([null]));
    assert_eq!(server.delete("/v1/workers/probe").await.status, 204);
}

async fn retention_removes_finished_jobs_and_their_logs_but_no_dead_letter(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretention = '1s'\n[queues.other]").await;
    let kept = [
        id_of(&server.run("probe", &fatal("no")).await),
        id_of(&server.run("other", &json!({})).await),
        server.enqueue("probe", "?delay=1h", &json!({})).await,
    ];
    let logging = json!({"payload": steps(json!([{"log": "hello"}])), "tag": "t"});
    batch(&server, vec![logging; 1_500].into_iter().chain([json!({"payload": {"then": {"abandon": "no"}}})])).await;
    eventually("only some jobs are left", async || (listed(&server, "").await == kept).then_some(())).await;
    server.until_count("probe", "done", 0).await;
    server.until_count("probe", "cancelled", 0).await;

    let logs = server.get("/v1/logs").await["attempts"].take();
    assert_eq!(Vec::from_iter(logs.as_array().unwrap().iter().map(|attempt| &attempt["job"])), [&json!(kept[0])]);
    assert_eq!(listed(&server, "tag=t").await.len(), 0);
}

async fn a_dropped_queues_jobs_keep_their_retention(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretention = '90d'\n[queues.other]\nretention = '30d'").await;
    let retention = async |queue: &str| server.get(&format!("/v1/queues/{queue}")).await["policy"]["retention"].take();
    let before = [retention("probe").await, retention("other").await];
    server.deploy("probe", "probe", "[queues.probe]\nretention = '90d'").await;
    assert_eq!(server.delete("/v1/workers/probe").await.status, 204);
    assert_eq!([retention("probe").await, retention("other").await], before);
}

#[tokio::test]
async fn a_new_worker_gets_no_state_from_a_deletion_that_a_crash_cut_short() {
    if !postgres::is_installed() {
        return;
    }
    let server = Server::start(Db::Postgres).await;
    postgres::psql(
        server.site.database.as_ref().unwrap(),
        "INSERT INTO state VALUES ('default/probe//left', 1, NULL, '7')",
    );
    server.deploy("probe", "probe", "").await;
    assert_eq!(server.state("probe", "left").await, None);
}

async fn keys_that_old_rules_held_are_freed_by_the_next_start(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nhold_key = true").await;
    server.ended(&server.enqueue("probe", "?key=k", &json!({"then": {"fatal": "no"}})).await).await;
    let held = server.enqueue("probe", "?key=k", &json!({})).await;
    assert_eq!(server.job(&held).await["state"], "blocked");
    let site = server.site.clone();
    server.stop(Signal::TERM).await;

    // As if a node had stored the new rules, and stopped before it could free a key.
    let location = site.database.clone().map_or(Location::Sqlite(site.data().join("wharfie.db")), Location::Postgres);
    let store = Store::open(&location, NodeProfile::default(), Clock::default()).await.unwrap();
    let (based_on, mut documents) = store.documents_since(Revision::default()).await.unwrap();
    documents.retain(|document| document.kind == Kind::Queue);
    let mut queue: Value = serde_json::from_slice(documents[0].body.as_ref().unwrap()).unwrap();
    queue["overrides"] = json!({"hold_key": false});
    documents[0].body = Some(queue.to_string().into());
    let edit = Definitions {
        based_on,
        documents,
        require_drained: Vec::new(),
        removed_queues: Vec::new(),
        removed_artifacts: Vec::new(),
        effects: Default::default(),
    };
    store.commit(Change::Define(Box::new(edit))).await.unwrap().unwrap();
    store.close().await;

    assert_eq!(site.start(&[]).await.ended(&held).await["state"], "done");
}
