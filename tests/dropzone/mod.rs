//! DropZone's protocol over plain HTTP, and workers that are bound to its zones.

mod access;
mod crowds;
mod example;
mod routes;
mod storage;
mod workers;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, Site, assert_mentions, eventually};

const ACCESS: &str = "access-token-0123456789abcdef";
const ADMIN: &str = "admin-token-0123456789abcdef";

/// A node with both tokens, whose clock is five and a half hours ahead of UTC all year.
async fn start(site: &Site, arguments: &[&str]) -> Server {
    let mut command = site.serve_command();
    command.env("WHARFIE_DROPZONE_ACCESS_TOKEN", ACCESS).env("WHARFIE_DROPZONE_ADMIN_TOKEN", ADMIN);
    site.start_with(command.env("TZ", "IST-5:30").args(arguments)).await
}

/// A request with no token.
fn anonymous(server: &Server, method: Method, path: &str) -> RequestBuilder {
    server.client.request(method, format!("{}/dropzone/api/{path}", server.url))
}

/// A request with both tokens, as the C# client sends it.
fn request(server: &Server, method: Method, path: &str) -> RequestBuilder {
    anonymous(server, method, path).header("AccessToken", ACCESS).header("AdminToken", ADMIN)
}

async fn get(server: &Server, path: &str) -> Reply {
    Reply::to(request(server, Method::GET, path)).await
}

async fn delete(server: &Server, path: &str) -> Reply {
    Reply::to(request(server, Method::DELETE, path)).await
}

async fn post_as(server: &Server, path: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply::to(request(server, Method::POST, path).header("content-type", content_type).body(body.into())).await
}

async fn post(server: &Server, path: &str, text: &str) -> Reply {
    post_as(server, path, "text/plain; charset=utf-8", text).await
}

/// `place` is a zone, and perhaps a query.
async fn drop_off(server: &Server, place: &str, text: &str) {
    assert_says(&post(server, &format!("payload/dropoff/{place}"), text).await, 201, "Payload accepted");
}

async fn pick_up(server: &Server, place: &str) -> Option<String> {
    let reply = get(server, &format!("payload/pickup/{place}")).await;
    assert!(matches!(reply.status, 200 | 204), "{reply:?}");
    (reply.status == 200).then(|| text_of(&reply).to_owned())
}

async fn pick_up_all(server: &Server, place: &str) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some(text) = pick_up(server, place).await {
        texts.push(text);
    }
    texts
}

async fn set_metrics(server: &Server, zone: &str, metrics: Value) {
    let reply = post_as(server, &format!("metrics/{zone}"), "application/json", metrics.to_string()).await;
    assert_says(&reply, 201, "Metrics accepted");
}

/// Some `fields` of a zone's statistics.
async fn statistics<const N: usize>(server: &Server, zone: &str, fields: [&str; N]) -> Value {
    let all = get(server, &format!("statistics/{zone}")).await.json(200);
    fields.iter().map(|field| all[field].clone()).collect()
}

async fn holds(server: &Server, zone: &str) -> Value {
    statistics(server, zone, ["PayloadCount", "PayloadSize"]).await
}

/// Waits until a part of the bridge is unhealthy, and gives the reason.
async fn trouble(server: &Server, part: &str) -> Value {
    server.until_health("dropzone", part, |line| line["healthy"] == false).await["reason"].take()
}

fn text_of(reply: &Reply) -> &str {
    str::from_utf8(&reply.bytes).unwrap()
}

#[track_caller]
fn assert_says(reply: &Reply, status: u16, text: &str) {
    assert_eq!((reply.status, text_of(reply)), (status, text));
    assert_eq!(reply.headers["content-type"], "text/plain; charset=utf-8");
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    assert_says(reply, status, text_of(reply));
    assert_mentions(&json!(text_of(reply)), &[cause]);
}
