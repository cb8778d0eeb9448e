//! A client for a server's API.

use reqwest::{
    Body, Method, RequestBuilder,
    header::HeaderMap,
    multipart::{Form, Part},
};
use serde_json::{Value, json};

use super::{TOKEN, eventually, guests, text};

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

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The JSON body of a reply that must have `status`.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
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

    pub async fn post_once(&self, path: &str, idempotency_key: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::POST, path).header("idempotency-key", idempotency_key).json(body)).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(body)).await
    }

    pub async fn patch(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path).await
    }

    /// Sends a request with no body.
    pub async fn send(&self, method: Method, path: &str) -> Reply {
        Reply::to(self.request(method, path)).await
    }

    /// Sends a body with no content type.
    pub async fn send_body(&self, method: Method, path: &str, body: impl Into<Body>) -> Reply {
        Reply::to(self.request(method, path).body(body)).await
    }

    /// Declares a queue that no worker consumes.
    pub async fn declare(&self, queue: &str) {
        self.put(&format!("/v1/queues/{queue}"), &json!({})).await.json(200);
    }

    /// A client with a new token, which has `grant`'s fields. It names no namespace.
    pub async fn mint(&self, name: &str, mut grant: Value) -> Self {
        grant["name"] = name.into();
        let token = text(&self.post("/v1/tokens", &grant).await.json(201)["token"]);
        Self { token, prefix: String::new(), ..self.clone() }
    }

    /// The report on one part of a bridge, once it `is_so`.
    pub async fn until_health(&self, bridge: &str, part: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let is_it = |health: &&Value| health["bridge"] == bridge && health["part"] == part && is_so(health);
        let find = async || self.get("/v1/bridges").await["bridges"].as_array().unwrap().iter().find(is_it).cloned();
        eventually(&format!("{bridge}'s {part} is as expected"), find).await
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

    /// Deploys a guest, by the name of its crate, as a new version of worker `name`.
    pub async fn deploy(&self, name: &str, guest: &str, sections: &str) -> Value {
        self.upload(name, guests::component(guest), sections).await.json(201)
    }

    /// The JSON value of a worker's state key.
    pub async fn state(&self, worker: &str, key: &str) -> Option<Value> {
        let reply = Reply::to(self.request(Method::GET, &format!("/v1/workers/{worker}/state/{key}"))).await;
        (reply.status != 404).then(|| reply.json(200))
    }
}
