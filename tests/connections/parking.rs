//! The jobs of a connection that is disabled or deleted.

use rustix::process::Signal;

use super::*;
use crate::support::postgres;

on_both_stores!(
    parked_jobs_spend_nothing_outlast_a_crash_and_go_on_in_order,
    a_new_connection_finds_nothing_of_a_deleted_one,
);

async fn enqueue_many(server: &Server, connection: &str, count: usize) -> Vec<String> {
    let member = json!({"payload": {"steps": [{"increment": "n"}]}, "connection": connection});
    let mut accepted = server.post("/v1/queues/probe/jobs/batch", &json!(vec![member; count])).await.json(202);
    serde_json::from_value(accepted["ids"].take()).unwrap()
}

async fn parked_jobs_spend_nothing_outlast_a_crash_and_go_on_in_order(db: Db) {
    let site = Site::new(db).await;
    let server = site.start(&[]).await;
    server.deploy("probe", "probe", "[queues.probe]\nconcurrency = 1\n").await;
    create(&server, &["a", "b"]).await;
    assert_eq!(switch(&server, "a", "disable").await["status"], "disabled");
    let ids = enqueue_many(&server, "a", 20).await;
    let head = server.enqueue("probe", "?connection=a&key=k", &json!({})).await;
    let behind = server.enqueue("probe", "?connection=a&key=k", &json!({})).await;
    server.until_count("probe", "waiting", 21).await;
    let parked = server.job(&ids[0]).await;
    assert_eq!((&parked["waiting_for"]["reason"], &parked["attempt_count"]), (&json!("connection"), &json!(0)));
    assert_mentions(&parked["waiting_for"]["detail"], &["\"a\"", "disabled"]);
    assert_eq!(server.job(&behind).await["waiting_for"]["job"], head);
    assert_eq!(probe_as(&server, "b", json!([{"increment": "n"}])).await, json!([1]));
    let brief = server.post("/v1/queues/probe/jobs?connection=a&ttl=200ms&wait=2m", &json!({})).await.json(200);
    assert_eq!(brief["state"], "expired");

    // The release may or may not have begun, and the next start must see to the rest.
    server.post("/v1/queues/probe/pause", &json!({})).await.json(200);
    switch(&server, "a", "enable").await;
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    server.until_count("probe", "waiting", 0).await;
    server.post("/v1/queues/probe/resume", &json!({})).await.json(200);
    for (index, id) in ids.iter().enumerate() {
        let job = server.ended(id).await;
        assert_eq!((&job["result"], &job["attempt_count"]), (&json!([index + 1]), &json!(1)));
    }
    assert_eq!(server.ended(&behind).await["state"], "done");
}

async fn a_new_connection_finds_nothing_of_a_deleted_one(db: Db) {
    let manifest = "[connections]\nsecrets = ['TOKEN']\n[queues.probe]\nhold_key = true\n";
    let server = Server::with_probe(db, manifest).await;
    put(&server, "a", json!({"secrets": {"TOKEN": "token-of-a"}})).await.json(200);
    create(&server, &["a2"]).await;
    let writes = Vec::from_iter((0..1_100).map(|key| json!({"set": {"key": key.to_string(), "value": 1}})));
    probe_as(&server, "a", json!(writes)).await;
    probe_as(&server, "a2", json!([{"increment": "n"}])).await;
    let once = async || {
        let request = server.request(Method::POST, "/v1/queues/probe/jobs?connection=a&key=k&wait=2m");
        Reply::to(request.header("idempotency-key", "once").json(&json!({}))).await.json(200)
    };
    once().await;
    let held = json!({"steps": [{"await_key": "never"}]});
    let running = server.enqueue("probe", "?connection=a&key=k", &held).await;
    eventually("it runs", async || (server.job(&running).await["state"] == "running").then_some(())).await;
    server.enqueue("probe", "?connection=a&key=k", &held).await;
    server.enqueue("probe", "?connection=a&delay=1h", &held).await;
    let other = server.enqueue("probe", "?connection=a2&delay=1h", &held).await;
    switch(&server, "a", "disable").await;
    enqueue_many(&server, "a", 3).await;
    server.until_count("probe", "waiting", 3).await;

    delete(&server, "a").await;
    assert!(server.all_jobs("connection=a").await.iter().all(|job| job["finished_at"].is_string()));
    assert_eq!(server.job(&other).await["state"], "scheduled");
    assert_eq!(server.state("probe", "n?connection=a2").await, Some(json!(1)));
    server.post("/v1/queues/probe/jobs?connection=a", &held).await.assert_problem(404, &["no connection"]);

    assert_eq!(put(&server, "a", json!({})).await.json(200)["secrets"], json!([]));
    assert_eq!(server.get("/v1/workers/probe/state?connection=a").await["keys"], json!([]));
    let fresh = once().await;
    assert_eq!((&fresh["state"], &fresh["duplicate"]), (&json!("done"), &Value::Null));
}

#[tokio::test]
async fn a_deleted_connections_job_is_cancelled_and_cannot_be_retried_as_a_new_one() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    create(&server, &["a"]).await;
    let id = server.enqueue("probe", "?connection=a&delay=1h", &json!({})).await;
    delete(&server, "a").await;
    create(&server, &["a"]).await;
    server.post(&format!("/v1/jobs/{id}/retry"), &json!({})).await.assert_problem(409, &["has been deleted"]);
    server.post("/v1/jobs/retry?state=cancelled", &json!({})).await.json(200);
    assert_eq!(server.job(&id).await["state"], "cancelled");
}

#[tokio::test]
async fn no_job_stays_parked_while_one_node_flips_a_connection_that_another_runs() {
    if !postgres::is_installed() {
        return;
    }
    let url = postgres::shared().new_database();
    let api = Site::on(Some(url.clone())).await.start(&["--api-only"]).await;
    let _runner = Site::on(Some(url)).await.start(&[]).await;
    api.deploy("probe", "probe", "").await;
    create(&api, &["a"]).await;
    probe_as(&api, "a", json!([])).await;
    let members = json!(vec![json!({"payload": {}, "connection": "a"}); 20]);
    for _ in 0..25 {
        switch(&api, "a", "disable").await;
        api.post("/v1/queues/probe/jobs/batch", &members).await.json(202);
        switch(&api, "a", "enable").await;
    }
    assert_eq!(api.drained("probe").await["done"], 501);
}
