//! The server's settings, and the manifests that it refuses.

use super::*;
use crate::support::{Ran, guests};

async fn refusal(node: &Server, sections: &str) -> Value {
    let reply = node.upload("hello", guests::component("hello"), sections).await;
    assert!((400..500).contains(&reply.status), "{reply:?}");
    reply.json(reply.status)["detail"].take()
}

#[tokio::test]
async fn a_faulty_section_is_refused_with_its_remedy() {
    let cluster = Cluster::start().await;
    let node = cluster.worker(Db::Sqlite, WORK).await;
    let queue = "[bridges.camunda.queues.out]\n";
    for (sections, parts) in [
        (WORK.to_owned(), &["\"probe\" and \"hello\"", "\"work\""][..]),
        ("[bridges.camunda]".into(), &["no job type"]),
        (format!("{WORK}timeout = '1ms'"), &["`timeout`", "1s"]),
        (format!("{WORK}input_variable = []"), &["did you mean `input_variables`"]),
        (format!("{WORK}secrets = {{ token = ['KEY'] }}"), &["\"KEY\"", "[allow]"]),
        (queue.into(), &["`message` and `process`"]),
        (format!("{queue}process = 'order'\nttl = '1h'"), &["only with `message`"]),
        (format!("{queue}message = 'M'\ncondition = '=frobnicate(1)'"), &["frobnicate", "wharfie.toml"]),
    ] {
        assert_mentions(&refusal(&node, &sections).await, parts);
    }
    assert_mentions(&refusal(&Server::start(Db::Sqlite).await, WORK).await, &["CAMUNDA_REST_ADDRESS"]);
}

#[tokio::test]
async fn a_settings_file_signs_in_with_basic_and_variables_lie_over_it() {
    let (cluster, site) = (Cluster::start().await, Site::new(Db::Sqlite).await);
    let file = site.home().join("settings.toml");
    std::fs::write(&file, "[camunda]\nusername = 'demo'\npassword = 'demo'\ntenant = 'from-the-file'").unwrap();
    let mut command = site.serve_command();
    command.arg("--config").arg(&file).env("ZEEBE_REST_ADDRESS", format!("{}/v2/", cluster.server.url));
    let node = site.start_with(command.env("CAMUNDA_TENANT_IDS", "a, b")).await;
    node.deploy(
        "probe",
        "probe",
        &format!("{WORK}[bridges.camunda.queues.out]\nmessage = 'M'\nmessage_id = '=request.body'"),
    )
    .await;

    assert_eq!(cluster.run(json!({}), json!({})).await[0][0], "completion");
    assert_eq!(cluster.sent("/activation")[0]["tenantIds"], json!(["a", "b"]));
    assert_eq!(node.run("out", &json!(7)).await["state"], "done");
    let message = cluster.state().messages[0].clone();
    assert_eq!([&message["tenantId"], &message["messageId"]], ["from-the-file", "7"]);
}

#[tokio::test]
async fn credentials_that_are_incomplete_stop_the_start_and_wrong_ones_show_in_health() {
    let (cluster, site) = (Cluster::start().await, Site::new(Db::Sqlite).await);
    for missing in ["CAMUNDA_OAUTH_URL", "CAMUNDA_CLIENT_SECRET"] {
        Ran::of(site.serve_command().envs(cluster.environment()).env_remove(missing)).await.assert_refuses(&[missing]);
    }
    let node =
        site.start_with(site.serve_command().envs(cluster.environment()).env("CAMUNDA_CLIENT_SECRET", "wrong")).await;
    assert!(cluster.server.requests().is_empty());
    node.deploy("probe", "probe", WORK).await;
    node.until_health("camunda", "probe: work", is_troubled_by("token endpoint")).await;
}
