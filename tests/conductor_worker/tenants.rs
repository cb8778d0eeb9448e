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
