//! The server that trials share, with the guest `brink` and the upstreams that it calls.

use std::{cell::Cell, io, ops::Deref, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::trial::Verdict;
use crate::support::{
    Api, Db, Reply, Server, Site, eventually, postgres, text,
    upstream::{MockUpstream, Received},
};

pub const DROPZONE_TOKEN: &str = "access-token-0123456789abcdef";

const MANIFEST: &str = r#"
[allow]
queues = ["sink"]
[config]
order = ""
[connector]
poll_delay = "1h"
[queues.brink]
retry = { attempts = 1, delay = "1ms", backoff = "fixed" }
[queues.checked]
[input_schemas.checked]
type = "string"
[hooks.inbound]
verify = "none"
queue = "brink"
[hooks.web]
verify = "none"
reply = true
[upstreams.db]
postgres = "{{secrets.DATABASE}}"
[upstreams.api]
"#;

pub struct Rig {
    server: Server,
    /// How many things the present trial has made with [`Self::up_to`].
    made: Cell<usize>,
    _upstream: MockUpstream,
}

impl Deref for Rig {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Rig {
    pub async fn start(db: Db) -> Self {
        let upstream = MockUpstream::start(answer).await;
        let site = Site::bare(db.new_database()).with_guest("brink").await;
        let mut command = site.serve_command();
        command.args(["--memory-budget", "16GiB", "--conductor-url", &upstream.url]);
        command.env("WHARFIE_DROPZONE_ACCESS_TOKEN", DROPZONE_TOKEN);
        command.env("WHARFIE_DROPZONE_ADMIN_TOKEN", format!("{DROPZONE_TOKEN}-admin"));
        let server = site.start_with(&mut command).await;
        server.declare("sink").await;
        server.set_secret("DATABASE", &postgres::shared().new_database()).await;
        server.deploy("brink", "brink", &format!("{MANIFEST}url = '{}'", upstream.url)).await;
        Self { server, made: Cell::new(0), _upstream: upstream }
    }

    pub fn begin_trial(&self) {
        self.made.set(0);
        // This has Linux count the peak anew.
        #[cfg(target_os = "linux")]
        std::fs::write(format!("/proc/{}/clear_refs", self.pid().as_raw_nonzero()), "5").unwrap();
    }

    /// The server's largest size since the trial began, where the system tells.
    pub fn peak_memory(&self) -> usize {
        #[cfg(target_os = "linux")]
        return self.memory("VmHWM");
        #[cfg(not(target_os = "linux"))]
        0
    }

    /// Has `make` make things, by their numbers, until the trial has made `total`.
    pub async fn up_to(&self, total: usize, make: impl AsyncFn(usize) -> Verdict) -> Verdict {
        let missing = self.made.replace(total)..total;
        stream::iter(missing).map(|number| make(number)).buffer_unordered(16).try_collect().await
    }

    /// A `POST` of bytes that are not JSON.
    pub fn bytes(&self, path: &str, length: usize) -> RequestBuilder {
        self.request(Method::POST, path).header("content-type", "text/plain").body(vec![b' '; length])
    }

    /// Gives `brink` an order, and the job's id.
    pub async fn give(&self, thing: &str, amount: usize, query: &str) -> String {
        let path = format!("/v1/queues/brink/jobs{query}");
        text(&self.send_body(Method::POST, &path, format!("{thing} {amount}")).await.json(202)["id"])
    }

    /// Has `brink` use an `amount` of a `thing`.
    pub async fn order(&self, thing: &str, amount: usize) -> Verdict {
        self.ending(&self.give(thing, amount, "").await).await
    }

    /// Waits for a job's end, however long that takes, without fetching a large result.
    pub async fn ending(&self, id: &str) -> Verdict {
        loop {
            let job = self.get(&format!("/v1/jobs/{id}?brief=true")).await;
            if job["finished_at"].is_string() {
                return if job["state"] == "done" { Ok(()) } else { Err(text(&job["error"])) };
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Has `brink` read one page, with an `amount` of a `thing`, for a new connection.
    pub async fn page(&self, thing: &str, amount: usize) -> Verdict {
        let name = format!("{thing}-{amount}");
        let (path, dead) = (format!("/v1/connections/{name}"), format!("connection={name}&state=dead"));
        let config = json!({"order": format!("{thing} {amount}")});
        self.put(&path, &json!({"worker": "brink", "config": config, "destination": {"queue": "sink"}}))
            .await
            .json(200);
        eventually("the page has been read", async || {
            let has_succeeded = self.get(&path).await["channels"][0]["last_success"].is_string();
            let failure = self.all_jobs(&dead).await.first().map(|job| Err(text(&job["error"])));
            failure.or(has_succeeded.then_some(Ok(())))
        })
        .await
    }

    /// A client in the tenant's namespace of this name, which is made if need be.
    pub async fn tenant(&self, name: &str) -> Api {
        self.namespace(name, json!({"bridges": [format!("conductor:default/{name}_*")]})).await
    }
}

/// Whether a request is taken. A refusal is the client's fault, never the server's.
pub async fn taken(request: RequestBuilder) -> Verdict {
    verdict(&Reply::to(request).await)
}

pub fn verdict(reply: &Reply) -> Verdict {
    if reply.status < 300 {
        return Ok(());
    }
    assert!(reply.status < 500, "{}: {}", reply.status, reply.text());
    let problem = serde_json::from_slice::<Value>(&reply.bytes).unwrap_or_default();
    Err(problem["detail"].as_str().or(problem["message"].as_str()).map_or_else(|| reply.text(), str::to_owned))
}

pub fn xs(length: usize) -> String {
    "x".repeat(length)
}

/// `/bytes?N` gives so many, `/silence?N` waits so many seconds, and any other response never ends.
async fn answer(request: Received) -> Body {
    static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
    let amount: usize = request.uri().query().and_then(|query| query.parse().ok()).unwrap_or(0);
    match request.uri().path() {
        "/bytes" => {
            let sizes = (0..amount).step_by(ZEROS.len()).map(move |start| ZEROS.len().min(amount - start));
            Body::from_stream(stream::iter(sizes.map(|size| io::Result::Ok(&ZEROS[..size]))))
        }
        "/silence" => {
            tokio::time::sleep(Duration::from_secs(amount as u64)).await;
            Body::empty()
        }
        _ => Body::from_stream(stream::pending::<io::Result<Bytes>>()),
    }
}
