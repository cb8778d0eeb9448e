//! `/v1/status` and `wharfie status`.

use rustix::process::Signal;

use super::*;
use crate::support::postgres::{self, Postgres};

on_both_stores!(each_trouble_is_named_with_its_remedy_and_a_tenant_hears_only_of_its_own);

/// All but those about the machine that runs the test.
async fn findings(api: &Api, query: &str) -> Vec<Value> {
    let all: Vec<Value> =
        serde_json::from_value(api.get(&format!("/v1/status{query}")).await["findings"].take()).unwrap();
    all.into_iter().filter(|it| it["kind"] != "disk" && it["kind"] != "memory").collect()
}

fn titles(findings: &[Value]) -> Vec<String> {
    let title =
        |it: &Value| ["severity", "kind", "namespace", "name"].map(|key| it[key].as_str().unwrap_or("-")).join(" ");
    findings.iter().map(title).collect()
}

async fn each_trouble_is_named_with_its_remedy_and_a_tenant_hears_only_of_its_own(db: Db) {
    let server = Site::new(db).await.start(&["--only-workers", "hello"]).await;
    let acme = server.namespace("acme", json!({"backlog": 5})).await;
    server.namespace("idle", json!({})).await;
    server.deploy("hello", "hello", "").await;
    assert_eq!(titles(&findings(&server, "").await), [""; 0]);
    assert_eq!(command(&server, "status --namespace acme").await, (0, "healthy\n".into()));

    kill_a_job(&server).await;
    server.set_secret("KEY", "0123456789abcdef").await;
    server.deploy("other", "hello", "[hooks.in]\nverify = { scheme = 'github', secret = 'KEY' }").await;
    assert!(server.delete("/v1/secrets/KEY?force=true").await.status < 300);
    server.post("/v1/queues/hello/pause", &json!({})).await.json(200);
    server.enqueue("hello", "", &json!({})).await;
    acme.declare("out").await;
    acme.enqueue_all("out", (0..4).map(Value::from)).await;
    server.post("/v1/namespaces/idle/suspend", &json!({})).await.json(200);

    let all = findings(&server, "?late_after=0").await;
    let expected = [
        ("critical worker default other", "--only-workers"),
        ("critical secret default KEY", "wharfie secrets set KEY"),
        ("warning namespace idle idle", "wharfie namespaces resume idle"),
        ("warning quota acme backlog", "wharfie namespaces set acme --backlog"),
        ("warning queue acme out", "outside workers"),
        ("warning dead-letters default hello", "--state dead"),
        ("info queue default hello", "wharfie queues resume hello"),
    ];
    assert_eq!(titles(&all), expected.map(|(title, _)| title));
    all.iter().zip(expected).for_each(|(finding, (_, remedy))| assert_mentions(&finding["remedy"], &[remedy]));
    assert_eq!(titles(&findings(&reader(&acme).await, "?late_after=1h").await), ["warning quota acme backlog"]);

    let (status, text) = command(&server, "status").await;
    assert_eq!((status, command(&server, "status --namespace acme").await.0), (8, 7));
    assert_mentions(
        &json!(text),
        &["critical  secret KEY: it is not set", "[acme] quota backlog", "help: run `wharfie"],
    );
}

#[tokio::test]
async fn one_node_tells_of_anothers_trouble_of_its_loss_and_of_the_databases() {
    if !postgres::is_installed() {
        return;
    }
    let database = Postgres::start("");
    let site = Site::on(Some(database.new_database())).await;
    std::fs::create_dir(site.home().join("docs")).unwrap();
    let (server, unmounted) = (site.start(&["--mount", "docs=docs"]).await, site.start(&[]).await);
    let acme = server.namespace("acme", json!({"folders": ["docs"]})).await;
    acme.deploy("hello", "hello", "[folders]\ndocs = \"read\"").await;
    let tenant = reader(&acme).await;
    let until = async |title: &str| {
        let is_alone = |found: &Vec<Value>| found.len() == 1 && titles(found)[0].starts_with(title);
        eventually(title, async || Some(findings(&server, "").await).filter(is_alone)).await.remove(0)
    };

    assert_mentions(&until("critical worker acme hello").await["detail"], &["node 2", "--mount docs=DIR"]);
    assert_eq!(findings(&tenant, "").await[0]["detail"], "a node that should run it cannot");

    let address = unmounted.url["http://".len()..].to_owned();
    unmounted.stop(Signal::KILL).await;
    assert_mentions(&until("warning node").await["detail"], &[&address]);
    assert_eq!(titles(&findings(&tenant, "").await), [""; 0]);

    database.crash();
    assert_mentions(&until("critical database").await["detail"], &["not available"]);
    assert_eq!(findings(&tenant, "").await[0]["detail"], "the server cannot store work at the moment");
    assert_eq!(sample(&scrape(&server).await, "wharfie_database_up"), 0.0);
    let withheld = "the database is not available, and the operator can see why;";
    tenant.send(Method::GET, "/v1/queues").await.assert_problem(503, &[withheld]);
    server.send(Method::GET, "/v1/queues").await.assert_problem(503, &["the database is not available: "]);
}
