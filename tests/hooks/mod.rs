//! Hooks that feed a queue: who gets in, what is stored, and what the operator sees.

mod deliveries;
mod journal;
mod listeners;
mod senders;
mod tokens;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::support::{Db, Reply, Server, Site, TOKEN, assert_mentions, eventually, wharfie};

/// The value of the secret `SECRET`, in a form that suits every scheme.
const SECRET: &str = "whsec_aG9vay10ZXN0LXNlY3JldC0wMTIzNDU2";
const GITHUB: &str = "verify = { scheme = 'github', secret = 'SECRET' }";

/// A server with these hooks on the worker `probe`, whose queue is paused so that jobs stay as they came.
async fn with_hooks(site: &Site, hooks: &[(&str, &str)]) -> Server {
    let server = site.start(&[]).await;
    deploy(&server, hooks).await;
    server
}

async fn deploy(server: &Server, hooks: &[(&str, &str)]) {
    server.set_secret("SECRET", SECRET).await;
    let sections = String::from_iter(hooks.iter().map(|(name, lines)| format!("[hooks.{name}]\n{lines}\n")));
    server.deploy("probe", "probe", &sections).await;
    server.post("/v1/queues/probe/pause", &json!({})).await.json(200);
}

/// A request with no token. `target` is a hook's name, with any query.
fn call(server: &Server, method: Method, target: &str) -> RequestBuilder {
    server.client.request(method, format!("{}/hooks/probe/{target}", server.url))
}

fn post(server: &Server, target: &str) -> RequestBuilder {
    call(server, Method::POST, target)
}

fn signed_as_github(request: RequestBuilder, secret: &str, body: impl Into<String>) -> RequestBuilder {
    let body = body.into();
    let signature = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&body).finalize();
    request.header("x-hub-signature-256", format!("sha256={}", hex::encode(signature.into_bytes()))).body(body)
}

/// The job that a request makes.
async fn job_of(server: &Server, request: RequestBuilder) -> Value {
    server.job(Reply::to(request).await.json(200)["id"].as_str().unwrap()).await
}

async fn job_count(server: &Server) -> usize {
    server.all_jobs("worker=probe").await.len()
}

/// Asserts that a request is a 401, and that only the operator learns the `reason`.
async fn assert_refused(server: &Server, request: RequestBuilder, reason: &str) {
    let url = request.try_clone().unwrap().build().unwrap().url().clone();
    let hook = url.path_segments().unwrap().next_back().unwrap();
    let detail = Reply::to(request).await.json(401)["detail"].take();
    assert_eq!(detail, "the request could not be verified; whoever runs this server can see why");
    let events = server.get(&format!("/v1/workers/probe/hooks/{hook}/events?kind=refused&limit=1")).await;
    assert_mentions(&events["events"][0]["reason"], &[reason]);
}
