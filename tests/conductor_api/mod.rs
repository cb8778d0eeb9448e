//! Conductor's task API, over plain HTTP and through the official SDKs.

mod definitions;
mod protocol;
mod sdks;
mod tasks;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, TOKEN, assert_mentions, eventually};

fn anonymous(server: &Server, method: Method, path: &str) -> RequestBuilder {
    server.client.request(method, format!("{}/conductor/api{path}", server.url))
}

fn request(server: &Server, method: Method, path: &str) -> RequestBuilder {
    anonymous(server, method, path).header("X-Authorization", TOKEN)
}

async fn get(server: &Server, path: &str) -> Reply {
    Reply::to(request(server, Method::GET, path)).await
}

async fn post(server: &Server, path: &str, body: &Value) -> Reply {
    Reply::to(request(server, Method::POST, path).json(body)).await
}

async fn declare(server: &Server, queue: &str, settings: Value) {
    server.put(&format!("/v1/queues/{queue}"), &settings).await.json(200);
}

async fn register(server: &Server, definition: Value) {
    assert_eq!(post(server, "/metadata/taskdefs", &json!([definition])).await.status, 200);
}

/// The next task that a poll of `path` gets.
async fn next(server: &Server, path: &str) -> Value {
    eventually("a task is polled", async || {
        let reply = get(server, &format!("/tasks/poll/{path}")).await;
        (reply.status != 204).then(|| reply.json(200))
    })
    .await
}

fn path_of(task: &Value) -> String {
    format!("/tasks/{}", task["taskId"].as_str().unwrap())
}

/// A result for `task`, with these `fields`.
fn result(task: &Value, mut fields: Value) -> Value {
    for id in ["taskId", "workflowInstanceId"] {
        fields[id] = task[id].clone();
    }
    fields
}

async fn update(server: &Server, task: &Value, fields: Value) {
    let reply = post(server, "/tasks", &result(task, fields)).await;
    assert_eq!(reply.bytes, task["taskId"].as_str().unwrap());
    assert_eq!(reply.headers["content-type"], "text/plain");
}

/// The values of some of an object's fields.
fn pick<const N: usize>(object: &Value, names: [&str; N]) -> Value {
    names.map(|name| object[name].clone()).into_iter().collect()
}

/// One field of each of an array's objects.
fn each(objects: &Value, name: &str) -> Value {
    objects.as_array().unwrap().iter().map(|object| object[name].clone()).collect()
}

#[track_caller]
fn assert_error(reply: &Reply, status: u16, parts: &[&str]) {
    let body = reply.json(status);
    assert_eq!(reply.headers["content-type"], "application/json");
    assert_eq!(pick(&body, ["status", "retryable"]), json!([status, false]));
    assert_mentions(&body["message"], parts);
}
