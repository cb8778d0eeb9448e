//! What one connection has, no other sees.

use super::*;
use crate::support::{postgres, upstream::MockUpstream};

on_both_stores!(config_state_keys_and_repeats_are_each_connections_own);

async fn config_state_keys_and_repeats_are_each_connections_own(db: Db) {
    let server = Server::with_probe(db, "[config]\nregion = 'eu'\n").await;
    put(&server, "a", json!({"config": {"region": "us"}})).await.json(200);
    put(&server, "b", json!({"config": {"region": 1}})).await.assert_problem(400, &["region", "a string"]);
    create(&server, &["b"]).await;
    let steps = || json!([{"config": "region"}, {"increment": "n"}]);
    assert_eq!(probe_as(&server, "a", steps()).await, json!(["us", 1]));
    assert_eq!(probe_as(&server, "a", steps()).await, json!(["us", 2]));
    assert_eq!(probe_as(&server, "b", steps()).await, json!(["eu", 1]));
    assert_eq!(server.state("probe", "n?connection=a").await, Some(json!(2)));
    assert_eq!(server.state("probe", "n").await, None);
    assert_eq!(server.all_jobs("connection=a&state=done").await.len(), 2);

    server.post("/v1/queues/probe/pause", &json!({})).await.json(200);
    for duplicate in [Value::Null, json!("repeat")] {
        for whose in ["", "&connection=a", "&connection=b"] {
            let request = server.request(Method::POST, &format!("/v1/queues/probe/jobs?key=k&unique=u&tag=t{whose}"));
            let job = Reply::to(request.header("idempotency-key", "once").json(&json!({}))).await.json(202);
            assert_eq!((&job["state"], &job["duplicate"]), (&json!("ready"), &duplicate), "{whose}");
        }
    }
    let twin = server.post("/v1/queues/probe/jobs?unique=u&connection=b", &json!({})).await.json(202);
    assert_eq!((&twin["duplicate"], &twin["connection"]), (&json!("twin"), &json!("b")));
    let behind = server.enqueue("probe", "?key=k&connection=b", &json!({})).await;
    assert_eq!(server.job(&behind).await["waiting_for"]["job"], twin["id"]);
    assert_eq!(server.all_jobs("connection=b&tag=t").await.len(), 1);
}

#[tokio::test]
async fn a_job_for_another_queue_carries_a_header_that_only_the_host_can_set() {
    let server = Server::with_probe(Db::Sqlite, "[allow]\nqueues = ['out']\n").await;
    server.declare("out").await;
    create(&server, &["a", "b"]).await;
    let child = |queue| json!({"enqueue": {"queue": queue, "payload": {}, "unique": "u", "headers": {"wharfie-connection": "z"}}});
    for name in ["a", "b"] {
        let ids = probe_as(&server, name, json!([child("probe"), child("out")])).await;
        let (own, other) = (server.job(ids[0].as_str().unwrap()).await, server.job(ids[1].as_str().unwrap()).await);
        assert_eq!((&own["connection"], &own["headers"]), (&json!(name), &json!({})));
        assert_eq!((&other["connection"], &other["headers"]), (&Value::Null, &json!({"wharfie-connection": name})));
    }
    let plain = server.probe(json!([child("out")])).await;
    assert_eq!(server.job(plain[0].as_str().unwrap()).await["headers"], json!({}));

    let stamped = json!([{"payload": 1, "headers": {"wharfie-connection": "a"}}]);
    server.post("/v1/queues/out/jobs/batch", &stamped).await.assert_problem(400, &["only the server"]);
    server.post("/v1/queues/out/jobs?connection=a", &json!(1)).await.assert_problem(404, &["no worker runs"]);
    let unknown = json!([{"payload": {}, "connection": "a"}, {"payload": {}, "connection": "c"}]);
    server.post("/v1/queues/probe/jobs/batch", &unknown).await.assert_problem(400, &["no connection \"c\""]);
    server.deploy("hello", "hello", "").await;
    server.post("/v1/queues/hello/jobs?connection=a", &json!({})).await.assert_problem(404, &["belongs to worker"]);
}

#[tokio::test]
async fn a_connections_url_gets_its_own_secrets_and_the_namespaces_only_if_the_manifest_lends_them() {
    let (shared, own) = (MockUpstream::start(async |_| "").await, MockUpstream::start(async |_| "").await);
    let manifest = |lent: &str| {
        format!(
            "[allow]\nsecrets = ['TOKEN']\n[connections]\nsecrets = ['TOKEN']\nlend_credentials = [{lent}]\n\
             [upstreams.api]\nurl = '{}'\nheaders = {{ x-token = '{{{{secrets.TOKEN}}}}', x-app = '{{{{secrets.APP}}}}' }}\n",
            shared.url
        )
    };
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("APP", "app-of-namespace").await;
    server.deploy("probe", "probe", &manifest("")).await;
    server.set_secret("TOKEN", "token-of-namespace").await;
    let call = || json!([{"try": {"http": {"url": format!("{}/x", shared.url)}}}]);
    let last = |mock: &MockUpstream| {
        let request = mock.requests().pop().unwrap();
        ["x-token", "x-app"].map(|header| request.headers()[header].to_str().unwrap().to_owned())
    };

    create(&server, &["a"]).await;
    assert_mentions(&probe_as(&server, "a", call()).await[0]["error"], &["TOKEN", "not set"]);
    for token in ["first-token-of-a", "second-token-of-a"] {
        put(&server, "a", json!({"secrets": {"TOKEN": token}})).await.json(200);
        probe_as(&server, "a", call()).await;
        assert_eq!(last(&shared), [token, "app-of-namespace"]);
    }
    probe_as(&server, "a", json!([{"log_secret": "TOKEN"}])).await;
    let logs = server.get("/v1/logs").await.to_string();
    assert!(logs.contains("***") && !logs.contains("token-of-a"), "{logs}");

    let mut b = json!({"upstreams": {"api": own.url}, "secrets": {"TOKEN": "token-of-b"}});
    put(&server, "b", b.clone()).await.assert_problem(400, &["\"APP\"", "lend_credentials"]);
    let in_url = json!({"upstreams": {"api": format!("{}/{{{{secrets.APP}}}}", own.url)}});
    put(&server, "b", in_url).await.assert_problem(400, &["\"APP\"", "not the connection's own"]);
    b["secrets"]["APP"] = json!("app-of-b");
    put(&server, "b", b).await.json(200);
    probe_as(&server, "b", call()).await;
    assert_eq!(last(&own), ["token-of-b", "app-of-b"]);

    let fall_back = async || send(&server, Method::PATCH, "b", json!({"secrets": {"APP": null}})).await;
    fall_back().await.assert_problem(400, &["lend_credentials"]);
    server.deploy("probe", "probe", &manifest("'api'")).await;
    fall_back().await.json(200);
    probe_as(&server, "b", call()).await;
    assert_eq!(last(&own), ["token-of-b", "app-of-namespace"]);
    server.post("/v1/workers/probe/rollback", &json!({})).await.assert_problem(409, &["\"b\"", "\"APP\""]);
}

#[tokio::test]
async fn each_connection_queries_its_own_database() {
    if !postgres::is_installed() {
        return;
    }
    let manifest = "[connections]\nsecrets = ['DB']\n[upstreams.db]\npostgres = '{{secrets.DB}}'\n";
    let server = Server::with_probe(Db::Sqlite, manifest).await;
    let urls = ["a", "b"].map(|name| (name, postgres::shared().new_database()));
    for (name, url) in &urls {
        put(&server, name, json!({"secrets": {"DB": url}})).await.json(200);
    }
    for (name, url) in &urls {
        let query = json!([{"sql": {"upstream": "db", "statement": "SELECT current_database()::text"}}]);
        let found = probe_as(&server, name, query).await;
        assert_eq!(found[0]["rows"][0][0], postgres::psql(url, "SELECT current_database()").trim());
    }
}

#[tokio::test]
async fn connections_secrets_need_their_key_and_losing_it_disables_them() {
    let site = Site::new(Db::Sqlite).await;
    let with_key = |digit: &str| {
        let mut command = site.serve_command();
        command.env("WHARFIE_SECRETS_KEY", digit.repeat(64));
        command
    };
    let server = site.start_with(&mut with_key("a")).await;
    server.deploy("probe", "probe", "[connections]\nsecrets = ['TOKEN']\n").await;
    put(&server, "a", json!({"secrets": {"TOKEN": "token-of-a"}})).await.json(200);
    create(&server, &["b"]).await;
    server.stop(rustix::process::Signal::TERM).await;

    let refusal = String::from_utf8(with_key("b").output().await.unwrap().stderr).unwrap();
    let lost = refusal.split("--lost-secrets-key ").nth(1).unwrap().split('`').next().unwrap();
    let server = site.start_with(with_key("b").args(["--lost-secrets-key", lost])).await;
    assert_eq!(server.get("/v1/connections/a").await["missing_secrets"], json!(["TOKEN"]));
    assert_eq!(names(&server.get("/v1/connections?status=disabled").await), ["a"]);
}
