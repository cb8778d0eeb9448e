//! The content pipeline, with a connector whose source each test scripts, and a destination that it leases from.

mod commands;
mod flow;
mod nodes;
mod order;
mod reading;

use std::collections::HashMap;

use axum::Json;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::support::{Db, Reply, Server, Site, assert_mentions, eventually, postgres, upstream::MockUpstream};

/// No poll or retry comes by itself, unless a connection asks for it.
const MANIFEST: &str = r#"
[config]
account = ""
[connector]
poll_delay = "1h"
retry_delay = "1h"
[hooks.changed]
verify = "none"
queue = "source.notify"
"#;

/// Answers by question. A question reads `ACCOUNT CALL SUBJECT DETAIL`, less what it does not have.
type Script = HashMap<String, Value>;

struct Rig {
    server: Server,
    source: MockUpstream,
    script: watch::Sender<Script>,
}

fn question(body: &[u8]) -> String {
    let asked: Value = serde_json::from_slice(body).unwrap();
    let parts = ["account", "call", "subject", "detail"].map(|part| asked[part].as_str().unwrap_or_default());
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
}

/// An answer that keeps the call waiting until another takes its place.
fn held() -> Value {
    json!("held")
}

fn record(id: &str, version: &str) -> Value {
    json!({"kind": "record", "id": id, "title": id, "version": version})
}

/// Its binary's locator is its version.
fn with_binary(id: &str, version: &str) -> Value {
    let mut record = record(id, version);
    record["binaries"] = json!([{"id": "content", "locator": version}]);
    record
}

/// A site whose cache holds the connector.
async fn site(db: Db) -> Site {
    Site::new(db).await.with_guest("scripted").await
}

impl Rig {
    async fn start(db: Db) -> Self {
        let (script, answers) = watch::channel(Script::new());
        let source = MockUpstream::start(move |request| {
            let (mut answers, question) = (answers.clone(), question(request.body()));
            async move {
                let script = answers.wait_for(|script| script.get(&question) != Some(&held())).await;
                Json(script.ok().and_then(|script| script.get(&question).cloned()).unwrap_or_else(|| {
                    match question.split(' ').nth(1) {
                        Some("discover" | "backfill") => json!({"stop": "unsupported"}),
                        Some("fetch") => json!({"bytes": question}),
                        _ => json!({}),
                    }
                }))
            }
        });
        let (source, server) = (source.await, site(db).await.start(&[]).await);
        server.deploy("source", "scripted", &format!("{MANIFEST}[upstreams.script]\nurl = \"{}\"", source.url)).await;
        server.declare("items").await;
        Self { server, source, script }
    }

    fn answer(&self, question: &str, answer: Value) {
        self.script.send_modify(|script| _ = script.insert(question.to_owned(), answer));
    }

    fn asked(&self, wanted: &str) -> usize {
        self.source.requests().iter().filter(|request| question(request.body()) == wanted).count()
    }

    async fn until_asked(&self, wanted: &str, times: usize) {
        eventually(wanted, async || (self.asked(wanted) >= times).then_some(())).await;
    }

    /// Makes the connection of an account, with `more` in its body.
    async fn connect(&self, name: &str, more: Value) {
        let mut body = json!({"worker": "source", "config": {"account": name}, "destination": {"queue": "items"}});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.server.put(&format!("/v1/connections/{name}"), &body).await.json(200);
    }

    async fn set_options(&self, name: &str, options: Value) {
        let request = self.server.request(Method::PATCH, &format!("/v1/connections/{name}"));
        Reply::to(request.json(&json!({"options": options}))).await.json(200);
    }

    /// Asks for `action`, and gives its job once that has ended.
    async fn act(&self, name: &str, action: &str, body: Value) -> Value {
        let begun = self.server.post(&format!("/v1/connections/{name}/{action}"), &body).await.json(202);
        self.server.ended(begun["job"].as_str().unwrap()).await
    }

    async fn sync(&self, name: &str) {
        assert_eq!(self.act(name, "sync", json!({})).await["state"], "done");
    }

    /// The connection, once it has `wanted` at `pointer`.
    async fn until(&self, name: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let (wanted, path) = (wanted.into(), format!("/v1/connections/{name}"));
        eventually(&format!("{name} has {wanted} at {pointer}"), async || {
            Some(self.server.get(&path).await).filter(|view| view.pointer(pointer) == Some(&wanted))
        })
        .await
    }

    async fn lease(&self) -> Value {
        eventually("an item arrives", async || {
            let mut reply =
                self.server.post("/v1/queues/items/leases?max=1&wait=1s&duration=10m", &json!({})).await.json(200);
            reply["leases"].get_mut(0).map(Value::take)
        })
        .await
    }

    async fn end(&self, lease: &Value, how: &str, body: Value) {
        let reply = self.server.post(&format!("/v1/leases/{}/{how}", lease["token"].as_str().unwrap()), &body).await;
        assert!(reply.status < 300, "{reply:?}");
    }

    /// Takes the next `count` items, and names each like `record a 1`.
    async fn take(&self, count: usize) -> Vec<String> {
        let mut names = Vec::new();
        for _ in 0..count {
            let lease = self.lease().await;
            names.push(name_of(&lease["job"]["payload"]));
            self.end(&lease, "complete", json!({})).await;
        }
        names
    }

    /// Has the next item die, and gives its job's id.
    async fn kill(&self, expected: &str) -> String {
        let lease = self.lease().await;
        assert_eq!(name_of(&lease["job"]["payload"]), expected);
        self.end(&lease, "fail", json!({"error": "refused", "fatal": true})).await;
        lease["job"]["id"].as_str().unwrap().to_owned()
    }

    async fn retry(&self, job: &str) -> Reply {
        self.server.post(&format!("/v1/jobs/{job}/retry"), &json!({})).await
    }

    /// Asserts that nothing is on its way, and that the destination has had `count` items.
    async fn assert_delivered(&self, count: u64) {
        self.server.drained("source.fetch").await;
        let counts = &self.server.get("/v1/queues/items").await["counts"];
        let unfinished = ["scheduled", "blocked", "ready", "running"].map(|state| counts[state].as_u64().unwrap());
        assert_eq!((unfinished, &counts["done"]), ([0; 4], &json!(count)));
    }
}

fn name_of(item: &Value) -> String {
    let fields =
        if item["kind"] == "binary" { ["kind", "record", "record_version"] } else { ["kind", "id", "version"] };
    Vec::from_iter(fields.into_iter().filter_map(|field| item[field].as_str())).join(" ")
}
