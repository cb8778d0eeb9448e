//! Wharfie as Conductor's worker and client. The server is a second Wharfie behind a proxy that can
//! fail, or a mock where that has no such route.

mod commands;
mod faults;
mod servers;
mod tasks;
mod tenants;

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    Db, Reply, Server, Site, TOKEN, eventually,
    upstream::{MockUpstream, Received},
};

const WORK: &str = "[bridges.conductor]\nmax_poll_interval = '100ms'\n[bridges.conductor.tasks.work]\n";

/// What the proxy does with a request.
#[derive(Clone, Copy)]
enum Fault {
    None,
    Drop,
    LoseReply,
    Nonsense,
    /// Answers by itself, with a page of its own.
    Refuse(StatusCode),
}

type Rule = Box<dyn FnMut(&Received) -> Fault + Send>;

struct Conductor {
    server: Server,
    proxy: MockUpstream,
    rule: Arc<Mutex<Rule>>,
}

impl Conductor {
    /// Tasks seem to have a lease of a second, so that heartbeats come soon and none is ever late.
    async fn start(task_types: &[&str]) -> Self {
        let server = Server::start(Db::Sqlite).await;
        for name in task_types {
            let policy = json!({"retry": {"attempts": 2, "delay": "1ms"}});
            let declared = server.put(&format!("/v1/queues/{name}"), &policy).await;
            assert!(declared.status < 300, "{declared:?}");
        }
        let rule: Arc<Mutex<Rule>> = Arc::new(Mutex::new(Box::new(|_| Fault::None)));
        let (url, client, shared) = (server.url.clone(), server.client.clone(), rule.clone());
        let proxy = MockUpstream::start(move |request| {
            let fault = shared.lock().unwrap()(&request);
            let (head, body) = request.into_parts();
            let onward = client.request(head.method, format!("{url}{}", head.uri)).headers(head.headers).body(body);
            async move {
                let reply = match fault {
                    Fault::Drop => return broken_connection(),
                    Fault::Nonsense => return "<html>Sign in</html>".into_response(),
                    Fault::Refuse(status) => return (status, "<html>No</html>").into_response(),
                    _ => Reply::if_any(onward).await,
                };
                let (Fault::None, Ok(reply)) = (fault, reply) else { return broken_connection() };
                let text = String::from_utf8_lossy(&reply.bytes);
                let text = text.replace(r#""responseTimeoutSeconds":3600"#, r#""responseTimeoutSeconds":1"#);
                Response::builder().status(reply.status).body(text.into()).unwrap()
            }
        });
        Self { proxy: proxy.await, server, rule }
    }

    fn misbehave(&self, rule: impl FnMut(&Received) -> Fault + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// A node on `site` that has this as its default server.
    async fn node(&self, site: &Site) -> Server {
        let mut command = site.serve_command();
        signed_in(&mut command, &format!("{}/conductor", self.proxy.url), TOKEN).args(["--shutdown-grace", "2m"]);
        site.start_with(&mut command).await
    }

    /// A new node with `probe` deployed.
    async fn worker(&self, db: Db, sections: &str) -> Server {
        let node = self.node(&Site::new(db).await).await;
        node.deploy("probe", "probe", sections).await;
        node
    }

    /// Adds a task of the type `work`, and gives its workflow's id.
    async fn add(&self, input: Value) -> String {
        self.server.enqueue("work", "", &input).await
    }

    /// The updates that were sent for one workflow: its heartbeats, or the others.
    fn updates(&self, workflow: &str, heartbeats: bool) -> Vec<Value> {
        let updates = updates(&self.proxy).into_iter();
        updates.filter(|it| it["workflowInstanceId"] == workflow && it["extendLease"] == heartbeats).collect()
    }

    /// The queries of the polls for one task type.
    fn polls(&self, task_type: &str) -> Vec<String> {
        let path = format!("/conductor/api/tasks/poll/batch/{task_type}");
        let polls = self.proxy.requests().into_iter().filter(|request| request.uri().path() == path);
        polls.map(|request| request.uri().query().unwrap().to_owned()).collect()
    }
}

fn signed_in<'c>(command: &'c mut Command, url: &str, secret: &str) -> &'c mut Command {
    command
        .env("WHARFIE_CONDUCTOR_URL", url)
        .env("WHARFIE_CONDUCTOR_KEY", "app")
        .env("WHARFIE_CONDUCTOR_SECRET", secret)
}

fn broken_connection() -> Response {
    Body::from_stream(futures_util::stream::iter([Err::<String, _>(io::Error::other("dropped"))])).into_response()
}

fn is_update(request: &Received) -> bool {
    request.uri().path().ends_with("/api/tasks")
}

fn updates(server: &MockUpstream) -> Vec<Value> {
    server.requests().into_iter().filter(is_update).map(|it| serde_json::from_slice(it.body()).unwrap()).collect()
}

/// Waits until a part of the bridge is unhealthy for this `reason`, or with none, healthy.
async fn until_health(node: &Server, part: &str, reason: Option<&str>) {
    let is_so = |health: &Value| match reason {
        Some(reason) => health["reason"].as_str().is_some_and(|text| text.contains(reason)),
        None => health["healthy"] == true,
    };
    node.until_health("conductor", part, is_so).await;
}
