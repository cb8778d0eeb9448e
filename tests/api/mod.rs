//! The HTTP API's own promises. This file holds what the subjects share.

mod bodies;
mod hooks;
mod jobs;
mod repeats;
mod resources;
mod routes;

use reqwest::{Body, Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server};

const JOBS: &str = "/v1/queues/idle/jobs";
const BATCH: &str = "/v1/queues/idle/jobs/batch";
const HOOK: &str = "/hooks/hello/signups";
const FORM: &str = "application/x-www-form-urlencoded";

/// A server with the worker `hello`, its hook, and a queue `idle` that nothing consumes.
async fn server() -> Server {
    server_on(Db::Sqlite).await
}

async fn server_on(db: Db) -> Server {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "[hooks.signups]\nverify = \"none\"").await;
    server.send_body(Method::PUT, "/v1/queues/idle", "{}").await.json(200);
    server
}

fn anonymous(server: &Server, method: Method, path: &str) -> RequestBuilder {
    server.client.request(method, format!("{}{path}", server.url))
}
