//! Suspending a namespace, and resuming it.

use super::*;

on_both_stores!(a_suspended_namespace_starts_nothing_takes_nothing_and_loses_nothing);

async fn a_suspended_namespace_starts_nothing_takes_nothing_and_loses_nothing(db: Db) {
    let server = Server::start(db).await;
    let acme = server.namespace("acme", json!({})).await;
    let ticking = "[queues.ticks]\n[schedules.often]\nevery = '1s'\nqueue = 'ticks'\noverlap = 'allow'\n";
    let hooks = "[hooks.in]\nverify = 'none'\nqueue = 'probe'\n[hooks.web]\nverify = 'none'\nreply = true\n";
    acme.deploy("probe", "probe", &format!("[queues.probe]\nconcurrency = 1\n{hooks}{ticking}")).await;
    acme.declare("outside").await;
    acme.enqueue_all("outside", [json!(1), json!(2)]).await;
    let lease = acme.send(Method::POST, "/v1/queues/outside/leases?duration=10m").await.json(200);
    let running = acme.under_way(json!([{"await_key": "gate"}])).await;
    let behind = acme.enqueue("probe", "", &json!({})).await;

    assert_eq!(server.send(Method::POST, "/v1/namespaces/acme/suspend").await.json(200)["status"], "suspended");
    for (path, body, status) in [
        ("/v1/queues/probe/jobs", json!({}), 403),
        ("/v1/queues/probe/jobs/batch", json!([{"payload": 1}]), 403),
        ("/v1/queues/outside/leases", json!({}), 403),
        ("/v1/workers/probe/schedules/often/run", json!({}), 403),
        ("/hooks/probe/in", json!({}), 503),
        ("/hooks/probe/web", json!({}), 503),
    ] {
        acme.post(path, &body).await.assert_problem(status, &[]);
    }
    acme.upload("other", tiny("other", ""), "").await.assert_problem(403, &["suspended"]);

    let complete = format!("/v1/leases/{}/complete", lease["leases"][0]["token"].as_str().unwrap());
    assert!(acme.send(Method::POST, &complete).await.status < 300);
    acme.open_gate("gate").await;
    assert_eq!(acme.ended(&running).await["state"], "done");

    // Another namespace's ticks show that time passes, and that the node is at work.
    server.upload("clock", tiny("clock", ""), ticking).await.json(201);
    let until_ticks = async |api: &Api, count: usize| {
        eventually("it ticks", async || (api.all_jobs("queue=ticks").await.len() >= count).then_some(())).await;
    };
    until_ticks(&server, 1).await;
    let ticks = acme.all_jobs("queue=ticks").await.len();
    until_ticks(&server, 3).await;
    assert_eq!(acme.all_jobs("queue=ticks").await.len(), ticks);
    let job = acme.job(&behind).await;
    assert_eq!((&job["state"], &job["waiting_for"]["reason"]), (&json!("ready"), &json!("suspension")));

    server.send(Method::POST, "/v1/namespaces/acme/resume").await.json(200);
    assert_eq!(acme.ended(&behind).await["state"], "done");
    assert_eq!(acme.post("/hooks/probe/in", &json!({})).await.status, 200);
    assert_eq!(acme.count("outside", "ready").await, 1);
    until_ticks(&acme, ticks + 1).await;
}
