//! Gives a server one of each thing that it stores.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::{component, data::Notes};
use crate::support::{Api, Server, eventually, guests::tiny, text};

/// Retention is long, so that no finished job is gone by the time of a test.
const QUEUES: &str = r#"
[queues.witness]
retention = "99999w"
[queues.paused]
retention = "99999w"
[queues.held]
[queues.ticks]
[schedules.leap-day]
cron = "0 0 29 2 *"
timezone = "Europe/Paris"
queue = "ticks"
[hooks.inbound]
verify = { scheme = "token", secret = "PASSWORD" }
queue = "paused"
[recording]
"#;

const ACCOUNTS: &str = r#"
[connections]
secrets = ["OWN"]
[upstreams.drive]
url = "https://provider.invalid"
headers = { X-Own = "{{secrets.OWN}}" }
[upstreams.drive.oauth]
grant = "authorization-code"
authorize_url = "https://provider.invalid/authorize"
token_url = "https://provider.invalid/token"
client_id = "client"
client_secret = "{{secrets.PASSWORD}}"
"#;

pub async fn with_everything(server: &Server, witness: &[u8]) -> Notes {
    definitions(server, witness).await;
    let reader = server.within("acme").mint("reader", json!({"actions": ["read"], "queues": ["in*"]})).await;
    let blob = text(&server.send_body(Method::POST, "/v1/blobs", "kept bytes").await.json(201)["id"]);
    change(server, Method::PUT, "/v1/workers/witness/state/file", &blob).await;
    let mut ids = BTreeMap::from([("blob".into(), blob), ("token".into(), reader.token)]);
    ids.extend(jobs(server).await.into_iter().map(|(name, id)| (name.to_owned(), id)));
    Notes { ids, answers: BTreeMap::new() }
}

async fn change(api: &Api, method: Method, path: &str, body: &str) {
    let reply = api.send_body(method, path, body.to_owned()).await;
    assert!(reply.status < 300, "{path}: {}", reply.text());
}

async fn definitions(server: &Server, witness: &[u8]) {
    component::deploy(server, witness, QUEUES).await;
    change(server, Method::PUT, "/v1/workers/witness/config/colour", "\"rosé\"").await;
    change(server, Method::PUT, "/v1/queues/witness", r#"{"concurrency": 3, "rate": "1000/s"}"#).await;
    change(server, Method::POST, "/v1/queues/paused/pause", "").await;
    change(server, Method::PUT, "/v1/queues/outside", r#"{"retention": "99999w"}"#).await;
    component::connect(server).await;
    component::items(server, 2).await;

    server.upload("accounts", tiny("accounts", ""), ACCOUNTS).await.json(201);
    change(server, Method::PUT, "/v1/connections/ada", r#"{"worker": "accounts", "secrets": {"OWN": "ada's own"}}"#)
        .await;
    change(server, Method::PUT, "/v1/connections/ada/consent", "a-refresh-token").await;
    change(server, Method::PUT, "/v1/connections/off", r#"{"worker": "accounts", "enabled": false}"#).await;

    let acme = server.namespace("acme", json!({"workers": 3, "memory": "64 MiB", "enqueue_rate": "10/s"})).await;
    for (query, version) in [("", "# first"), ("", "# second"), ("?rollout=10", "# candidate")] {
        acme.send_body(Method::PUT, &format!("/v1/workers/tiny{query}"), tiny("tiny", version)).await.json(201);
    }
    acme.declare("inbox").await;
    acme.enqueue("inbox", "", &json!("a tenant's")).await;
}

/// Makes a job in every state, and with every kind of record. Gives their ids by name.
async fn jobs(server: &Server) -> Vec<(&'static str, String)> {
    let mut ids = Vec::new();
    for (name, queue, query, order, state) in [
        ("done", "witness", "?tag=old", "settings", "done"),
        ("counted", "witness", "", "state", "done"),
        ("dead", "witness", "", "fatal", "dead"),
        ("cancelled", "witness", "", "abandon", "cancelled"),
        ("expired", "paused", "?ttl=1ms", "late", "expired"),
        ("scheduled", "witness", "?delay=9999w&priority=5&attempts=2&unique=one", "later", "scheduled"),
        ("ready", "paused", "?key=k", "first of its key", "ready"),
        ("blocked", "paused", "?key=k", "second of its key", "blocked"),
        ("parked", "accounts", "?connection=off", "parked", "waiting"),
    ] {
        let id = server.enqueue(queue, query, &json!(order)).await;
        server.until_state(&id, state).await;
        ids.push((name, id));
    }
    let resting = server.enqueue("witness", "", &json!("rest")).await;
    until(server, &resting, |job| job["attempts"][0]["outcome"] == "again").await;

    let flow = server.enqueue("witness", "", &json!("flow")).await;
    let children = format!("/v1/jobs/{flow}/steps/3/children");
    let has_one_ended = async || server.send(Method::GET, &children).await.text().contains("\"done\"").then_some(());
    eventually("the flow's first child has ended", has_one_ended).await;
    server.post(&format!("/v1/jobs/{flow}/signals/go"), &json!(7)).await.json(202);

    let batch = server.post("/v1/queues/paused/jobs/batch?then=witness", &json!([{"payload": "member"}])).await;
    let once = server.post_once("/v1/queues/paused/jobs", "once", &json!("once")).await.json(202);
    let held = server.enqueue("held", "", &json!("hold")).await;
    ids.extend([
        ("resting", resting),
        ("flow", flow),
        ("sequel", text(&batch.json(202)["then"])),
        ("once", text(&once["id"])),
        ("delivered", super::data::deliver(server).await),
        ("held", held.clone()),
    ]);
    until(server, &held, |job| job["progress"].is_object()).await;
    // An attempt is written down once it has lasted a second.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    ids
}

async fn until(server: &Server, id: &str, is_so: impl Fn(&Value) -> bool) {
    eventually("the job has got there", async || is_so(&server.job(id).await).then_some(())).await;
}
