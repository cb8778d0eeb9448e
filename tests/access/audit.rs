//! The audit log.

use std::{fs, time::Duration};

use rustix::process::Signal;
use wharfie_engine::{AuditQuery, Engine};
use wharfie_model::{audit::Deed, name::Name};

use super::*;

on_both_stores!(every_change_is_on_record_before_its_answer_and_without_its_values);

/// The action and subject of each entry, oldest first.
async fn story(api: &Api, query: &str) -> Vec<String> {
    let entries = api.get(&format!("/v1/audit?{query}")).await["entries"].take();
    let lines = column(&entries, "action").into_iter().zip(column(&entries, "subject"));
    lines.rev().map(|(action, subject)| format!("{action} {subject}")).collect()
}

async fn every_change_is_on_record_before_its_answer_and_without_its_values(db: Db) {
    let server = Server::start(db).await;
    let ada = server.namespace("acme", json!({})).await.mint("ada", json!({"actions": ["admin"]})).await;
    ada.set_secret("KEY", "hush").await;
    let sections = "[allow]\nsecrets = ['KEY']\n[config]\nword = 'a'\n[upstreams.api]\nurl = 'https://api.invalid'";
    ada.deploy("app", "hello", sections).await;
    ada.deploy("app", "hello", &format!("{sections}\n# again")).await;
    let mut expected = vec!["token.create ada", "secret.set KEY", "worker.deploy app", "worker.deploy app"];
    for (line, body, entry) in [
        ("POST /v1/workers/app/rollback", "", "worker.rollback app"),
        ("PUT /v1/workers/app/config/word", r#""hush""#, "config.set app"),
        ("DELETE /v1/workers/app/config/word", "", "config.unset app"),
        ("PUT /v1/workers/app/upstreams/api", r#"{"url": "https://api.invalid/hush"}"#, "upstream.set app"),
        ("PUT /v1/connections/eu", r#"{"worker": "app", "secrets": {"KEY": "hush"}}"#, "connection.create eu"),
        ("PATCH /v1/connections/eu", r#"{"secrets": {"KEY": "hush hush"}}"#, "connection.change eu"),
        ("POST /v1/connections/eu/disable", "", "connection.disable eu"),
        ("DELETE /v1/connections/eu", "", "connection.delete eu"),
        ("PUT /conductor/api/metadata/taskdefs", r#"{"name": "out"}"#, "queue.set out"),
        ("POST /v1/queues/out/pause", "", "queue.pause out"),
        ("POST /v1/queues/out/pause", "", ""),
        ("POST /v1/queues/out/jobs", r#""hush""#, ""),
        ("POST /v1/jobs/cancel?queue=out", "", "jobs.cancel out"),
        ("DELETE /v1/workers/app", "", "worker.delete app"),
        ("DELETE /v1/secrets/KEY", "", "secret.delete KEY"),
    ] {
        done(&ada, line, body).await;
        expected.extend(Some(entry).filter(|entry| !entry.is_empty()));
    }
    for refused in ["POST /v1/jobs/cancel?queue=absent", "DELETE /v1/secrets/KEY"] {
        assert_eq!(send(&ada, refused, "").await.status, 404);
    }
    let (site, log) = (server.site.clone(), server.log());
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    let ada = Api { url: server.url.clone(), ..ada };

    assert_eq!(story(&ada, "").await, expected);
    assert!(log.contains("secret.set") && !format!("{}{log}", ada.get("/v1/audit").await).contains("hush"));
    let newest = async |query: &str| ada.get(&format!("/v1/audit?{query}")).await["entries"][0].take();
    let bulk = newest("action=jobs").await;
    assert_eq!([&bulk["actor"], &bulk["address"]], ["token:ada", "127.0.0.1"]);
    assert_eq!(bulk["detail"], json!({"outcome": 1}));
    assert_eq!(newest("action=queue.set").await["via"], "conductor-api");
    assert_eq!(newest("action=connection.change").await["detail"]["fields"], json!(["secrets.KEY"]));
    assert_eq!(newest("action=worker.rollback").await["detail"]["previous"], 2);
    assert_eq!(newest("actor=operator").await["address"], Value::Null);
    assert_eq!(story(&ada, "actor=ada&subject=KEY").await, ["secret.set KEY", "secret.delete KEY"]);
    let at = bulk["at"].as_str().unwrap();
    let (earlier, later) = expected.split_at(expected.len() - 3);
    assert_eq!(story(&ada, &format!("until={at}")).await, earlier);
    assert_eq!(story(&ada, &format!("since={at}")).await, later);

    let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(from) = cursor {
        paged.splice(..0, story(&ada, &format!("limit=5{from}")).await);
        cursor =
            ada.get(&format!("/v1/audit?limit=5{from}")).await["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert_eq!(paged, expected);

    // That a namespace exists is for the operator alone to know.
    let own = server.mint("own", json!({"actions": ["admin"]})).await;
    assert_eq!(story(&server, "").await, ["namespace.create acme", "token.create own"]);
    assert_eq!(story(&own, "").await, ["token.create own"]);
}

#[tokio::test]
async fn what_discovery_deploys_is_recorded_under_its_name() {
    let site = Site::new(Db::Sqlite).await;
    let folder = site.home().join("workers");
    fs::create_dir(&folder).unwrap();
    let component = wharfie_sandbox::embed_manifest(&guests::component("hello"), "name = 'found'").unwrap();
    fs::write(folder.join("found.wasm"), component).unwrap();
    let server = site.start(&["--workers", folder.to_str().unwrap()]).await;
    let told = eventually("it is deployed", async || {
        Some(story(&server, "actor=discovery").await).filter(|it| !it.is_empty())
    });
    assert_eq!(told.await, ["worker.deploy found"]);
}

#[tokio::test]
async fn a_log_past_its_bound_loses_its_oldest_entries() {
    // Nothing is compiled here, but an engine insists that its program could.
    assert!(wharfie_engine::compile_if_asked().is_none());
    let folder = tempfile::TempDir::new().unwrap();
    let (engine, namespace) = (Engine::open(folder.path()).await.unwrap(), Name::default_namespace());
    for subject in ["a", "b", "c", "d"] {
        engine.audit.record(&namespace, Deed::new("test.write", subject)).await.unwrap();
    }
    engine.audit.keep_newest(&namespace, 2).await.unwrap();
    let (entries, _) = engine.audit.list(&namespace, AuditQuery::default(), None, 10).await.unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| &*entry.deed.subject)), ["d", "c"]);
    engine.close(Duration::ZERO).await;
}
