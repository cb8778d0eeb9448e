//! A quota never costs an attempt its outcome, and yet stops a guest that would fill the disk.

use super::*;

on_both_stores!(a_guest_that_multiplies_for_ever_is_stopped_and_says_why);

fn spawning(children: usize, child: &Value) -> Value {
    json!({"steps": vec![json!({"enqueue": {"queue": "probe", "payload": child}}); children]})
}

async fn until_waiting_for_quota(api: &Api, id: &str) -> Value {
    let waits = |job: &Value| job["waiting_for"]["reason"] == "quota";
    eventually("the job waits for a quota", async || Some(api.job(id).await).filter(waits)).await
}

#[tokio::test]
async fn a_full_backlog_drains_although_its_jobs_enqueue_more() {
    let server = Server::start(Db::Sqlite).await;
    let acme = acme(&server, json!({"backlog": 2})).await;
    acme.deploy("probe", "probe", "").await;
    let tree = spawning(4, &spawning(3, &json!({})));
    acme.enqueue_all("probe", [tree.clone(), tree]).await;
    let counts = acme.drained("probe").await;
    assert_eq!((&counts["done"], &counts["dead"]), (&json!(2 + 8 + 24), &json!(0)));
}

#[tokio::test]
async fn a_queue_whose_jobs_outrun_the_rate_waits_and_other_queues_do_not() {
    let server = Server::start(Db::Sqlite).await;
    let acme = acme(&server, json!({"enqueue_rate": "3/h"})).await;
    acme.deploy("probe", "probe", "").await;
    acme.enqueue("out", "", &json!(1)).await;
    let children = acme.run("probe", &spawning(5, &json!({}))).await["result"].take();
    let child = until_waiting_for_quota(&acme, &text(&children[0])).await;
    assert_mentions(&child["waiting_for"]["detail"], &["`enqueue_rate` quota of 3/h"]);
    assert_eq!(acme.post("/v1/queues/out/leases", &json!({})).await.json(200)["leases"].as_array().unwrap().len(), 1);

    server.namespace("acme", json!({})).await;
    acme.until_count("probe", "done", 6).await;
}

async fn a_guest_that_multiplies_for_ever_is_stopped_and_says_why(db: Db) {
    let server = Server::start(db).await;
    let acme = acme(&server, json!({})).await;
    acme.deploy("probe", "probe", "[allow]\nqueues = ['out']\n").await;
    let ceiling = leave_room(&server, 64 * KIB).await;
    let steps = json!([
        {"enqueue": {"queue": "out", "payload": filler(32 * KIB)}},
        {"add": {"key": "rounds", "amount": 1}},
        {"again_until": {"count": 10_000, "delay_ms": 0}},
    ]);
    let id = acme.enqueue("probe", "", &json!({ "steps": steps })).await;
    let line = ceiling + ceiling / 4;
    eventually("the room for attempts is used up", async || (held(&server).await.1 > line).then_some(())).await;
    let job = until_waiting_for_quota(&acme, &id).await;
    assert_mentions(&job["waiting_for"]["detail"], &["`storage` quota of", "delete"]);
    assert!(held(&server).await.1 < line + 40 * KIB);
    let rounds = acme.count("out", "ready").await;
    assert_eq!((&job["attempt_count"], acme.state("probe", "rounds").await), (&json!(rounds), Some(json!(rounds))));

    assert_eq!(acme.post("/v1/queues/out/purge", &json!({})).await.status, 200);
    eventually("it goes on", async || (acme.state("probe", "rounds").await != Some(json!(rounds))).then_some(())).await;
}

#[tokio::test]
async fn a_job_whose_blob_finds_no_room_waits_and_spends_no_attempt_and_holds_no_room() {
    let server = Server::start(Db::Sqlite).await;
    let acme = acme(&server, json!({})).await;
    acme.deploy("probe", "probe", "").await;
    let ceiling = leave_room(&server, 4 * KIB).await;
    let writing = |blobs: usize| json!({"steps": vec![json!({"write_blob": {"bytes": ceiling / 5}}); blobs]});
    let id = acme.enqueue("probe", "?attempts=1", &writing(2)).await;
    let job = until_waiting_for_quota(&acme, &id).await;
    assert_eq!(job["state"], "waiting");
    assert_mentions(&job["waiting_for"]["detail"], &["blob", "`storage` quota of"]);
    eventually("its first blob is let go of", async || (held(&server).await.1 < ceiling).then_some(())).await;
    assert_eq!(acme.run("probe", &writing(1)).await["state"], "done");
}

#[tokio::test]
async fn a_flow_stops_between_steps_when_storage_runs_out_and_goes_on_from_there() {
    let server = crate::steps::site(Db::Sqlite).await.start(&[]).await;
    let acme = acme(&server, json!({})).await;
    acme.deploy("flows", "flow", "").await;
    let ceiling = leave_room(&server, 4 * KIB).await;
    // Each step stores more than 128 bytes, so these cannot all fit.
    let steps = ceiling / 4 / 128 + 4_000;
    let id = acme.enqueue("flows", "?attempts=1", &json!([{ "steps": steps }])).await;
    let stopped = until_waiting_for_quota(&acme, &id).await;
    assert!((1..steps).contains(&stopped["flow"]["steps"].as_u64().unwrap()), "{stopped}");

    server.namespace("acme", json!({})).await;
    let job = acme.ended(&id).await;
    assert_eq!((&job["state"], &job["flow"]["steps"]), (&json!("done"), &json!(steps)));
}
