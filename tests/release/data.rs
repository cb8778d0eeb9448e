//! An earlier release's data, as a crash left it and as a backup.

use std::collections::BTreeMap;

use reqwest::Method;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::*;
use crate::support::{Api, Ran, Reply, text, wharfie};

on_both_stores!(an_earlier_releases_data_is_opened_and_its_work_goes_on, an_earlier_releases_backup_is_restored);

/// Fields that depend on the time or on the node, or are words for people.
const PASSING: [&str; 4] = ["waiting_for", "needs_consent", "next", "url"];

/// What a test must know of some data.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    /// Of jobs, a blob and a token, by the names that the recipe gave them.
    pub ids: BTreeMap<String, String>,
    /// What the release itself answered, by path.
    pub answers: BTreeMap<String, Value>,
}

impl Notes {
    fn read(folder: &Path) -> Self {
        serde_json::from_slice(&fs::read(folder.join(NOTES)).unwrap()).unwrap()
    }

    pub async fn take_answers(&mut self, server: &Server) {
        let jobs = self.ids.iter().filter(|(name, id)| id.starts_with("job_") && *name != "held");
        let mut paths = Vec::from_iter(jobs.map(|(_, id)| format!("/v1/jobs/{id}")));
        paths.extend(["steps", "steps/3/children"].map(|part| format!("/v1/jobs/{}/{part}", self.ids["flow"])));
        let own = "workers/witness workers/witness/config workers/witness/state queues/witness queues/paused \
                   connections/ada connections/off secrets audit?limit=5 namespaces/acme";
        paths.extend(own.split(' ').map(|path| format!("/v1/{path}")));
        paths.extend(["workers/tiny", "tokens", "jobs"].map(|path| format!("/ns/acme/v1/{path}")));
        for path in paths {
            self.answers.insert(path.clone(), lasting(server.get(&path).await));
        }
    }
}

fn lasting(answer: Value) -> Value {
    match answer {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| !PASSING.contains(&name.as_str()));
            kept.map(|(name, value)| (name, lasting(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(lasting).collect(),
        other => other,
    }
}

/// An answer may have gained fields, and nothing else.
fn assert_still_says(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, then)| assert_still_says(&now[name], then, &format!("{place} {name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_still_says(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

async fn an_earlier_releases_data_is_opened_and_its_work_goes_on(db: Db) {
    for release in releases() {
        assert_opens(&release, db).await;
    }
}

pub async fn assert_opens(release: &Path, db: Db) {
    let (site, folder) = (component::site(release, db).await, folder_of(release, db));
    copy_tree(&folder.join(FILES), site.home());
    let component = hex::encode(fs::read(release.join(COMPONENT)).unwrap());
    run_sql(&site, fs::read_to_string(folder.join(DUMP)).unwrap().replace(COMPONENT_IN_HEX, &component)).await;
    assert_whole(&site, &Notes::read(&folder)).await;
}

async fn an_earlier_releases_backup_is_restored(db: Db) {
    for release in releases() {
        let site = component::site(&release, db).await;
        let mut restore = wharfie(site.home());
        restore.args(["restore", "--data", "data"]).arg(release.join(BACKUP)).env("WHARFIE_BLOBS", site.blobs());
        Ran::of(restore.envs(site.database.iter().map(|url| ("WHARFIE_DATABASE", url)))).await.text();
        assert_whole(&site, &Notes::read(&folder_of(&release, Db::Sqlite))).await;
    }
}

async fn assert_whole(site: &Site, Notes { ids, answers }: &Notes) {
    let server = start(site, &["--api-only"]).await;
    for (path, then) in answers {
        assert_still_says(&server.get(path).await, then, path);
    }
    assert_eq!(server.send(Method::GET, &format!("/v1/blobs/{}", ids["blob"])).await.bytes, "kept bytes");
    assert_eq!(server.send(Method::GET, &format!("/v1/jobs/{}/recording", ids["dead"])).await.status, 200);
    assert_eq!(server.get("/v1/schedules").await["schedules"][0]["timezone"], "Europe/Paris");
    let reader = Api { token: ids["token"].clone(), ..Api::clone(&server) };
    assert_eq!(reader.count("inbox", "ready").await, 1);
    server.stop(Signal::TERM).await;

    let server = start(site, &[]).await;
    assert_repeats_are_known(&server, ids).await;
    assert_jobs_go_on(&server, ids).await;
    assert_eq!(server.run("witness", &json!("settings")).await["result"], server.job(&ids["done"]).await["result"]);
    server.post("/v1/connections/library/sync", &json!({})).await.json(202);
    assert_eq!(component::items(&server, 4).await[..4], ["binary r0", "binary r1", "record r0", "record r1"]);
}

/// Sends the one delivery that the hook `inbound` ever gets, and gives its job's id.
pub async fn deliver(server: &Server) -> String {
    let request = server.client.post(format!("{}/hooks/witness/inbound", server.url)).header("webhook-id", "first");
    text(&Reply::to(request.bearer_auth(component::PASSWORD).json(&json!("delivered"))).await.json(200)["id"])
}

async fn assert_repeats_are_known(server: &Server, ids: &BTreeMap<String, String>) {
    assert_eq!(deliver(server).await, ids["delivered"]);
    assert_eq!(server.post_once("/v1/queues/paused/jobs", "once", &json!("once")).await.json(202)["id"], ids["once"]);
    assert_eq!(server.enqueue("witness", "?unique=one", &json!("twin")).await, ids["scheduled"]);
}

async fn assert_jobs_go_on(server: &Server, ids: &BTreeMap<String, String>) {
    let result = async |name: &str| text(&server.ended(&ids[name]).await["result"]);
    server.send(Method::POST, "/v1/queues/paused/resume").await.json(200);
    assert_eq!([result("ready").await, result("blocked").await], ["first of its key", "second of its key"]);
    assert!(result("sequel").await.contains("\"done\":1"));

    component::finish_flow(server, &ids["flow"]).await;
    assert_eq!(server.state("witness", "flows").await, Some(json!(1)));
    server.run("witness", &json!("state")).await;
    assert_eq!(server.state("witness", "a/runs").await, Some(json!(2)));

    server.send_body(Method::PUT, "/v1/workers/witness/state/gate", "1").await;
    assert_eq!(result("held").await, "let go");
}
