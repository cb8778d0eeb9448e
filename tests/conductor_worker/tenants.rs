//! Tenants' workers on the operator's server.

use super::*;
use crate::support::{assert_mentions, guests};

#[tokio::test]
async fn each_tenant_takes_the_task_types_that_it_is_granted_and_no_others() {
    let conductor = Conductor::start(&["acme_mail", "rival_mail"]).await;
    let node = conductor.node(&Site::new(Db::Sqlite).await).await;
    let acme = node.namespace("acme", json!({"bridges": ["conductor:default/acme_*"]})).await;
    let theirs = "[bridges.conductor.tasks.rival_mail]";
    let refused = acme.upload("hello", guests::component("hello"), theirs).await;
    refused.assert_problem(403, &["conductor:default/rival_mail"]);
    acme.deploy("mail", "hello", "[bridges.conductor.tasks.acme_mail]").await;
    node.deploy("mail", "hello", theirs).await;

    for task_type in ["acme_mail", "acme_mail", "rival_mail"] {
        assert_eq!(conductor.server.run(task_type, &json!({"name": "Ada"})).await["state"], "done");
    }
    assert_eq!((acme.count("mail", "done").await, node.count("mail", "done").await), (2, 1));
    until_health(&node, "acme/mail: acme_mail", None).await;

    node.namespace("acme", json!({})).await;
    let id = acme.enqueue("mail", "", &json!({})).await;
    assert_mentions(&acme.job(&id).await["waiting_for"]["detail"], &["conductor:default/acme_mail"]);
    let is_polled = async || node.get("/v1/bridges").await.to_string().contains("acme/mail");
    eventually("its polls have ended", async || (!is_polled().await).then_some(())).await;
}

#[tokio::test]
async fn a_task_that_a_quota_has_no_room_for_is_kept_or_handed_back_and_never_failed() {
    let conductor = Conductor::start(&["work"]).await;
    let node = conductor.node(&Site::new(Db::Sqlite).await).await;
    let acme = node.namespace("acme", json!({"bridges": ["conductor:default/work"], "backlog": 1})).await;
    acme.declare("out").await;
    let blocker = acme.enqueue("out", "", &json!(1)).await;
    // Together they are more than the backlog could ever take.
    let tasks = [conductor.add(json!({"name": "Ada"})).await, conductor.add(json!({"name": "Bo"})).await];
    acme.deploy("hello", "hello", WORK).await;
    let until_all_have = async |heartbeats| {
        let all_have = || tasks.iter().all(|task| !conductor.updates(task, heartbeats).is_empty());
        eventually("each task has an update", async || all_have().then_some(())).await;
    };
    until_all_have(true).await;

    node.post("/v1/namespaces/acme/suspend", &json!({})).await.json(200);
    until_all_have(false).await;
    node.post("/v1/namespaces/acme/resume", &json!({})).await.json(200);
    eventually("both are fetched again", async || {
        let mut parts = node.get("/v1/bridges").await["bridges"].as_array().unwrap().clone().into_iter();
        parts.find(|part| part["counts"]["waited for room"].as_u64() >= Some(4))
    })
    .await;
    acme.post(&format!("/v1/jobs/{blocker}/cancel"), &json!({})).await.json(200);
    for task in &tasks {
        assert_eq!(conductor.server.ended(task).await["state"], "done");
        let mut statuses = Vec::from_iter(conductor.updates(task, false).iter().map(|update| update["status"].clone()));
        statuses.dedup();
        assert_eq!(statuses, ["IN_PROGRESS", "COMPLETED"]);
    }
}
