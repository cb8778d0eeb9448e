//! A stand-in for Records365, its storage and its authority, on loopback. Of a binary it keeps a digest.

mod api;
pub mod authority;
mod faults;
mod swagger;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use futures_util::TryStreamExt;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub use self::faults::{Chaos, Fault};
use self::swagger::{form_of, query_of, swagger};
use crate::support::eventually;

pub type Sum = [u8; 32];

/// What Records365 has of one connector.
#[derive(Default)]
pub struct Connector {
    pub tenant: String,
    /// Whether binaries go to the API itself.
    pub has_no_storage: bool,
    pub max_file_size: Option<u64>,
    /// The answer to every submission.
    pub refusal: Option<Fault>,
    /// The next answers of each route.
    pub script: HashMap<&'static str, VecDeque<Fault>>,
    /// How many requests it has had.
    pub calls: usize,
    /// The JSON of the latest submission, by id.
    pub items: HashMap<String, String>,
    pub aggregations: HashMap<String, String>,
    pub audit_events: HashMap<String, String>,
    /// The digest and the file name of each item's latest binary.
    pub binaries: HashMap<String, (Sum, String)>,
    pub notifications: Vec<Value>,
    pub acknowledgements: Vec<Value>,
}

#[derive(Default)]
pub struct Books {
    url: String,
    pub connectors: HashMap<String, Connector>,
    /// What the list of the client's connectors gives.
    pub configurations: Vec<Value>,
    /// The tenant of each valid `Authorization` header.
    pub tokens: HashMap<String, String>,
    pub tokens_issued: usize,
    pub tenants_without_consent: HashSet<String>,
    pub chaos: Option<Chaos>,
    pub injected: BTreeMap<Fault, usize>,
    /// Uploads that have not been notified yet: their digest, size and file name, by their address.
    stored: HashMap<String, (Sum, u64, String)>,
    /// Requests that break the swagger file or the protocol.
    violations: Vec<String>,
}

/// A request, with its body read.
struct Received {
    head: Parts,
    /// Its JSON, or else its query.
    fields: Value,
    sum: Sum,
    size: u64,
}

/// Fails the test, as it is dropped, if any request was a violation.
pub struct StandIn {
    pub url: String,
    books: Arc<Mutex<Books>>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl StandIn {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let books = Arc::new(Mutex::new(Books { url: url.clone(), ..Books::default() }));
        let shared = books.clone();
        // A body that breaks off comes from a server that was killed.
        let router =
            Router::new().fallback(async move |request| answer(&shared, request).await.ok_or(StatusCode::GONE));
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serving = tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, books, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        let books = self.books.lock().unwrap();
        assert!(books.violations.is_empty(), "{:#?}", &books.violations[..books.violations.len().min(5)]);
        books
    }

    pub fn add_connector(&self, id: &str, tenant: &str) {
        self.books().connectors.insert(id.into(), Connector { tenant: tenant.into(), ..Connector::default() });
    }

    pub fn with<T>(&self, connector: &str, visit: impl FnOnce(&mut Connector) -> T) -> T {
        visit(self.books().connectors.get_mut(connector).unwrap())
    }

    pub async fn until(&self, connector: &str, what: &str, holds: impl Fn(&Connector) -> bool) {
        eventually(what, async || self.with(connector, |connector| holds(connector)).then_some(())).await;
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            drop(self.books());
        }
    }
}

async fn answer(books: &Mutex<Books>, request: Request) -> Option<Response> {
    let (head, body) = request.into_parts();
    let path = head.uri.path().to_owned();
    if path == "/common/discovery/v2.0/keys" {
        return Some(authority::keys());
    }
    if let Some(tenant) = path.strip_suffix("/oauth2/v2.0/token") {
        let form = form_of(str::from_utf8(&to_bytes(body, usize::MAX).await.ok()?).unwrap());
        return Some(books.lock().unwrap().issue_token(&tenant[1..], &form));
    }
    let route = path.strip_prefix("/connector/api/").unwrap_or(&path[1..]);
    let request = if matches!(route, "storage" | "Binaries") || head.method == "GET" {
        let (sum, size) = digest(body).await?;
        Received { fields: query_of(&head), head, sum, size }
    } else {
        let fields = serde_json::from_slice(&to_bytes(body, usize::MAX).await.ok()?).unwrap_or_default();
        Received { head, fields, sum: Sum::default(), size: 0 }
    };
    let checked =
        swagger().filter(|_| route != "storage").map_or(Ok(()), |file| file.check(&request.head, &request.fields));
    let mut books = books.lock().unwrap();
    Some(checked.and_then(|()| books.serve(route, &request)).unwrap_or_else(|violation| {
        books.violations.push(format!("{} {}: {violation}: {}", request.head.method, request.head.uri, request.fields));
        Fault::Status(400).into_response()
    }))
}

async fn digest(body: Body) -> Option<(Sum, u64)> {
    let (mut chunks, mut hasher, mut size) = (body.into_data_stream(), Sha256::new(), 0);
    while let Some(chunk) = chunks.try_next().await.ok()? {
        hasher.update(&chunk);
        size += chunk.len() as u64;
    }
    Some((hasher.finalize().into(), size))
}
