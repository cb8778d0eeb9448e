//! What an operator does with flows: batches with a sequel, signals, and stepping in on children.

mod batches;
mod children;
mod signals;
mod versions;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Db, Server, assert_mentions, eventually, text};

/// A server with the queues `out` and `after`, whose jobs stay put because no worker consumes them.
async fn server(db: Db) -> Server {
    with_queues(Server::start(db).await).await
}

async fn with_queues(server: Server) -> Server {
    for queue in ["out", "after"] {
        server.declare(queue).await;
    }
    server
}

/// The same, with the guest whose payload is a script, as the worker `script`.
async fn with_scripts(db: Db) -> Server {
    let server = with_queues(crate::steps::site(db).await.start(&[]).await).await;
    server.deploy("script", "flow", "[allow]\nqueues = [\"out\"]\n").await;
    server
}

/// Leases the next job of `out`, answers with `verb`, and gives the job's id.
async fn answer_next(server: &Server, verb: &str, body: Value) -> String {
    let lease = server.send(Method::POST, "/v1/queues/out/leases?wait=60s").await.json(200)["leases"][0].take();
    let reply = server.post(&format!("/v1/leases/{}/{verb}", text(&lease["token"])), &body).await;
    assert!(reply.status < 300, "{reply:?}");
    text(&lease["job"]["id"])
}

async fn until_waiting_for(server: &Server, id: &str, reason: &str) -> Value {
    let is_waiting = |job: &Value| job["waiting_for"]["reason"] == reason;
    eventually(&format!("{id} waits for {reason}"), async || Some(server.job(id).await).filter(is_waiting)).await
}

/// What a command line in which no argument holds a space prints, with single spaces between words.
async fn run(server: &Server, line: &str) -> String {
    server.cli(line).await.rows().join(" ")
}
