//! A client for a server's API.

use reqwest::{
    Method, RequestBuilder,
    header::HeaderMap,
    multipart::{Form, Part},
};
use serde_json::{Value, json};

use super::{TOKEN, eventually, guests};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: bytes::Bytes,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::if_any(request).await.unwrap()
    }

    /// The reply, unless the connection fails.
    pub async fn if_any(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        Ok(Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            bytes: response.bytes().await?,
        })
    }

    /// The JSON body of a reply that must have `status`.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.bytes));
        serde_json::from_slice(&self.bytes).unwrap()
    }

    /// Asserts that this is a problem with `status` whose detail holds each of `parts`.
    #[track_caller]
    pub fn assert_problem(&self, status: u16, parts: &[&str]) {
        super::assert_mentions(&self.json(status)["detail"], parts);
        assert_eq!(self.headers["content-type"], "application/problem+json");
    }
}

/// Calls one server with one token, in one namespace.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub client: reqwest::Client,
    /// What goes before each path to pick the namespace.
    pub prefix: String,
    pub token: String,
}

impl Api {
    /// A client with the admin token, which names no namespace.
    pub(super) fn at(url: String) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url, client, prefix: String::new(), token: TOKEN.into() }
    }

    /// This client, naming `namespace` in each path.
    pub fn within(&self, namespace: &str) -> Self {
        Self { prefix: format!("/ns/{namespace}"), ..self.clone() }
    }

    /// Makes a namespace or replaces its ceilings, and gives a client that calls in it.
    pub async fn namespace(&self, name: &str, ceilings: Value) -> Self {
        let reply = Reply::to(self.request(Method::PUT, &format!("/v1/namespaces/{name}")).json(&ceilings)).await;
        assert!(reply.status < 300, "{reply:?}");
        self.within(name)
    }

    /// A request with this client's token, in its namespace.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{}{path}", self.url, self.prefix)).bearer_auth(&self.token)
    }

    /// The JSON of a GET that must succeed.
    pub async fn get(&self, path: &str) -> Value {
        Reply::to(self.request(Method::GET, path)).await.json(200)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(body)).await
    }

    pub async fn set_secret(&self, name: &str, value: &str) {
        let reply = Reply::to(self.request(Method::PUT, &format!("/v1/secrets/{name}")).body(value.to_owned())).await;
        assert!(reply.status < 300, "{reply:?}");
    }

    /// Uploads a component with a manifest of its name and these `sections`.
    pub async fn upload(&self, name: &str, component: Vec<u8>, sections: &str) -> Reply {
        let form = Form::new()
            .part("component", Part::bytes(component))
            .text("manifest", format!("name = \"{name}\"\n{sections}"));
        Reply::to(self.request(Method::PUT, &format!("/v1/workers/{name}")).multipart(form)).await
    }

    /// Deploys one of [`guests::ALL`] as a new version of worker `name`.
    pub async fn deploy(&self, name: &str, guest: &str, sections: &str) -> Value {
        self.upload(name, guests::component(guest), sections).await.json(201)
    }

    /// Enqueues a job and gives its id. `query` is empty or starts with `?`.
    pub async fn enqueue(&self, queue: &str, query: &str, payload: &Value) -> String {
        self.post(&format!("/v1/queues/{queue}/jobs{query}"), payload).await.json(202)["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Enqueues a batch and gives its ids.
    pub async fn enqueue_all(&self, queue: &str, payloads: impl IntoIterator<Item = Value>) -> Vec<String> {
        let members = payloads.into_iter().map(|payload| json!({ "payload": payload })).collect();
        serde_json::from_value(
            self.post(&format!("/v1/queues/{queue}/jobs/batch"), &members).await.json(202)["ids"].take(),
        )
        .unwrap()
    }

    /// Enqueues a job and gives it once it has ended.
    pub async fn run(&self, queue: &str, payload: &Value) -> Value {
        self.post(&format!("/v1/queues/{queue}/jobs?wait=2m"), payload).await.json(200)
    }

    /// Has `probe` perform `steps`, and gives their outputs.
    pub async fn probe(&self, steps: Value) -> Value {
        let mut job = self.run("probe", &json!({ "steps": steps })).await;
        assert_eq!(job["state"], "done", "{job}");
        job["result"].take()
    }

    pub async fn job(&self, id: &str) -> Value {
        self.get(&format!("/v1/jobs/{id}")).await
    }

    /// A job, once it has ended.
    pub async fn ended(&self, id: &str) -> Value {
        let job = self.get(&format!("/v1/jobs/{id}?wait=2m")).await;
        assert!(job["finished_at"].is_string(), "{job}");
        job
    }

    /// Every job that a listing with `query` gives, page after page.
    pub async fn all_jobs(&self, query: &str) -> Vec<Value> {
        let (mut jobs, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("/v1/jobs?limit=1000&{query}{cursor}")).await;
            jobs.append(page["jobs"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { return jobs };
            cursor = format!("&cursor={next}");
        }
    }

    pub async fn count(&self, queue: &str, state: &str) -> u64 {
        self.get(&format!("/v1/queues/{queue}")).await["counts"][state].as_u64().unwrap()
    }

    pub async fn until_count(&self, queue: &str, state: &str, wanted: u64) {
        let what = format!("{queue} has {wanted} {state}");
        eventually(&what, async || (self.count(queue, state).await == wanted).then_some(())).await;
    }

    /// Waits until a queue has no unfinished job, and gives its counts.
    pub async fn drained(&self, queue: &str) -> Value {
        let is_drained = |counts: &Value| {
            ["scheduled", "blocked", "ready", "running", "waiting"].iter().all(|state| counts[state] == 0)
        };
        let (what, mut finished) = (format!("{queue} is drained"), None);
        // The time limit starts again whenever a job has ended.
        loop {
            let counts = eventually(&what, async || {
                let counts = self.get(&format!("/v1/queues/{queue}")).await["counts"].take();
                let now = ["done", "dead", "cancelled", "expired"].map(|state| counts[state].as_u64());
                (finished.replace(now) != Some(now) || is_drained(&counts)).then_some(counts)
            });
            let counts = counts.await;
            if is_drained(&counts) {
                return counts;
            }
            tokio::time::sleep(super::POLL).await;
        }
    }

    /// Enqueues a job that has `probe` perform `steps`, and gives its id once its guest is running.
    pub async fn under_way(&self, steps: Value) -> String {
        let mut steps: Vec<Value> = serde_json::from_value(steps).unwrap();
        steps.insert(0, json!({"progress": {"fraction": 0, "message": ""}}));
        let id = self.enqueue("probe", "", &json!({ "steps": steps })).await;
        let has_run = |job: &Value| job["progress"].is_object() || job["finished_at"].is_string();
        eventually("the guest is running", async || Some(self.job(&id).await).filter(has_run)).await;
        id
    }

    /// Lets the jobs of `probe` that await the key `gate` go on.
    pub async fn open_gate(&self, gate: &str) {
        let request = self.request(Method::PUT, &format!("/v1/workers/probe/state/{gate}")).body("1");
        assert_eq!(Reply::to(request).await.status, 204);
    }

    /// The JSON value of a worker's state key.
    pub async fn state(&self, worker: &str, key: &str) -> Option<Value> {
        let reply = Reply::to(self.request(Method::GET, &format!("/v1/workers/{worker}/state/{key}"))).await;
        (reply.status != 404).then(|| reply.json(200))
    }
}
