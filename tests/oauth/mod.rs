//! Customers' consents and service accounts, against mock providers on loopback.

mod consent;
mod provider;
mod rotation;
mod service_accounts;

use reqwest::Method;
use serde_json::{Value, json};

use self::provider::CLIENT_SECRET;
pub use self::provider::Provider;
use crate::support::{Api, Reply, Server, eventually};

/// Deploys `probe` with the provider as upstream `api`, after `sections`.
pub async fn deploy(server: &Api, provider: &Provider, sections: &str) {
    server.set_secret("CLIENT_SECRET", CLIENT_SECRET).await;
    server.deploy("probe", "probe", &format!("{sections}\n{}", provider.upstream("api"))).await;
}

pub async fn connect(server: &Api, name: &str, mut settings: Value) {
    settings["worker"] = json!("probe");
    let reply = server.put(&format!("/v1/connections/{name}"), &settings).await;
    assert!(reply.status < 300, "{reply:?}");
}

async fn status(server: &Api, name: &str) -> Value {
    server.get(&format!("/v1/connections/{name}")).await["status"].take()
}

pub async fn link(server: &Api, name: &str, query: &str) -> Value {
    server.send(Method::POST, &format!("/v1/connections/{name}/authorize{query}")).await.json(200)
}

/// The status and text of the page that a browser is sent back to.
pub async fn callback(server: &Api, query: &str) -> (u16, String) {
    let reply = Reply::to(server.client.get(format!("{}/oauth/callback?{query}", server.url))).await;
    assert_eq!(reply.headers["content-type"], "text/plain; charset=utf-8");
    assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    (reply.status, String::from_utf8(reply.bytes.to_vec()).unwrap())
}

async fn authorize(server: &Api, provider: &Provider, name: &str, user: &str) {
    let (status, page) = callback(server, &provider.consent(&link(server, name, "").await, user)).await;
    assert_eq!(status, 200, "{page}");
}

pub async fn import(server: &Api, name: &str, token: &str) {
    let request = server.request(Method::PUT, &format!("/v1/connections/{name}/consent")).body(format!("{token}\n"));
    assert_eq!(Reply::to(request).await.status, 204);
}

/// Enqueues a job, with one attempt, that calls the API so many `times` as a connection.
pub async fn call(server: &Api, name: &str, times: usize) -> String {
    let steps = vec![json!({"http": {"url": "http://api.upstream/me"}}); times];
    server.enqueue("probe", &format!("?connection={name}&attempts=1"), &json!({"steps": steps})).await
}

/// Whose token the job's last call had.
pub async fn user_of(server: &Api, id: &str) -> Value {
    let job = server.ended(id).await;
    assert!(!job.to_string().contains("t0ken"), "{job}");
    let body = job["result"].as_array().and_then(|outputs| outputs.last()?["body"].as_str());
    serde_json::from_str::<Value>(body.unwrap_or_else(|| panic!("{job}"))).unwrap()["user"].take()
}
