//! A paused queue takes jobs and starts none.

use rustix::process::Signal;

use super::*;
use crate::support::Db;

on_both_stores!(
    a_pause_survives_a_deploy_an_override_and_a_restart,
    a_pause_lets_running_jobs_end_and_starts_none_that_were_in_line,
);

async fn a_pause_survives_a_deploy_an_override_and_a_restart(db: Db) {
    let server = Server::with_probe(db, "").await;
    assert_eq!(server.send(Method::POST, "/v1/queues/probe/pause").await.json(200)["paused"], true);
    let id = server.enqueue("probe", "", &json!({})).await;
    server.deploy("probe", "probe", "[queues.probe]\n[queues.other]").await;
    configure(&server, "probe", json!({"concurrency": 2})).await.json(200);
    let site = server.site.clone();
    server.stop(Signal::KILL).await;

    let server = site.start(&[]).await;
    server.run("other", &json!({})).await;
    assert_eq!(server.get(&format!("/v1/jobs/{id}?wait=300ms")).await["waiting_for"]["reason"], "pause");
    assert_eq!(server.send(Method::POST, "/v1/queues/probe/resume").await.json(200)["paused"], false);
    assert_eq!(outcomes(&server.ended(&id).await), ["done"]);
    server.send(Method::POST, "/v1/queues/prob/pause").await.assert_problem(404, &["probe"]);
}

async fn a_pause_lets_running_jobs_end_and_starts_none_that_were_in_line(db: Db) {
    let server = Server::with_probe(db, "").await;
    // Quick jobs first, so that the node claims ahead.
    server.enqueue_all("probe", vec![json!({}); 500]).await;
    let ids = server.enqueue_all("probe", vec![held_at("go"); 200]).await;
    server.until_count("probe", "done", 500).await;
    server.until_state(&ids[0], "running").await;
    server.send(Method::POST, "/v1/queues/probe/pause").await.json(200);
    // Jobs that were claimed ahead go back a moment after the pause, and at the latest after 250 ms.
    server.get(&format!("/v1/jobs/{}?wait=300ms", ids[199])).await;
    eventually("no spare job is claimed", async || (server.count("probe", "running").await <= 64).then_some(())).await;
    server.open_gate("go").await;
    server.until_count("probe", "running", 0).await;
    let done = server.count("probe", "done").await - 500;
    assert!(done <= 64, "{done} ran");

    server.send(Method::POST, "/v1/queues/probe/resume").await.json(200);
    all_ended(&server, &ids).await.iter().for_each(|job| assert_eq!(outcomes(job), ["done"]));
}
