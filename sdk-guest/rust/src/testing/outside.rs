//! Stand-ins for what a worker reaches beyond its state, and requests for its reply handler.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::TestWorker;
use crate::{
    Body, IntoBody, Request, Response,
    body::decode,
    host::{Replier, RequestHead},
    http::{find_header, set_header},
    sql::{Column, Rows, Value},
};

/// A call that a handler made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SentRequest {
    /// Its method.
    pub method: String,
    /// Its URL. That of a named upstream starts with `http://NAME.upstream`.
    pub url: String,
    /// Its headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: Vec<u8>,
    /// The time-out that the handler set.
    pub timeout: Option<Duration>,
}

impl SentRequest {
    /// The value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// The body, read as JSON. Panics if it does not fit `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        decode(&self.body).expect("the body should fit the type asked for")
    }
}

/// A statement that a handler ran.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statement {
    /// The upstream's name.
    pub upstream: String,
    /// The SQL.
    pub text: String,
    /// The values of `$1`, `$2`, and so on.
    pub parameters: Vec<Value>,
}

/// A database's refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlError {
    /// The SQLSTATE, or nothing for a failure to reach the database.
    pub code: Option<String>,
    /// The cause.
    pub message: String,
    /// Whether the same statement may succeed later. If not, the failure is fatal under `?`.
    pub is_transient: bool,
}

impl Rows {
    /// For tests: what a query with these columns returns.
    pub fn of(columns: &[&str], rows: Vec<Vec<Value>>) -> Self {
        let columns = columns.iter().map(|&name| Column { name: name.into(), type_name: "unknown".into() }).collect();
        Self { columns, affected: rows.len() as u64, rows }
    }

    /// For tests: what a statement that changes `count` rows returns.
    pub fn changed(count: u64) -> Self {
        Self { affected: count, ..Self::default() }
    }
}

impl Request {
    /// For tests: a request to `target`, which is a path and perhaps a query.
    pub fn new(method: &str, target: &str) -> Self {
        Self {
            head: RequestHead { method: method.into(), target: target.into(), headers: Vec::new() },
            body: Vec::new(),
        }
    }

    /// For tests: sets a header.
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        set_header(&mut self.head.headers, name, value.into());
        self
    }

    /// For tests: sets the body and its type. Panics if `body` cannot be written as JSON.
    #[track_caller]
    pub fn with_body(mut self, body: impl IntoBody) -> Self {
        let Body { content_type, bytes } = body.into_body().expect("the body should be writable as JSON");
        self.body = bytes;
        self.with_header("content-type", content_type)
    }
}

impl TestWorker {
    /// Has the `#[reply]` handler answer `request` as on a server: an error becomes a response, and
    /// a 5xx commits nothing. Panics if there is no such handler.
    #[track_caller]
    pub fn reply(&mut self, request: Request) -> Response {
        let Replier(handler) = inventory::iter::<Replier>().next().expect("a function should have #[reply]");
        let answer = self.call(|context| {
            let response = handler(context, request).unwrap_or_else(|error| Response::for_error(context, error));
            if response.status < 500 { Ok(response) } else { Err(response) }
        });
        answer.unwrap_or_else(|response| response)
    }

    /// Sets a `[config]` value. Panics if it cannot be written as JSON.
    #[track_caller]
    pub fn set_config(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        let value = serde_json::to_value(value).expect("the value should be writable as JSON");
        self.outside.borrow_mut().config.insert(key.into(), value);
    }

    /// Sets a secret, and lets the handler read it.
    pub fn set_secret(&mut self, name: &str, value: &str) {
        self.outside.borrow_mut().secrets.insert(name.into(), value.into());
    }

    /// Has `answer` stand in for every HTTP upstream.
    pub fn on_http(&mut self, answer: impl FnMut(&SentRequest) -> Response + 'static) {
        self.outside.borrow_mut().on_http = Some(Box::new(answer));
    }

    /// Has `answer` stand in for every SQL upstream.
    pub fn on_sql(&mut self, answer: impl FnMut(&Statement) -> Result<Rows, SqlError> + 'static) {
        self.outside.borrow_mut().on_sql = Some(Box::new(answer));
    }

    /// The calls that every attempt made, failed ones too.
    pub fn requests(&self) -> Vec<SentRequest> {
        self.outside.borrow().requests.clone()
    }

    /// The statements that every attempt ran, with each transaction's `BEGIN`, and `COMMIT` or `ROLLBACK`.
    pub fn statements(&self) -> Vec<Statement> {
        self.outside.borrow().statements.clone()
    }

    /// Adds a blob and returns its id.
    pub fn put_blob(&mut self, blob: Body) -> String {
        self.outside.borrow_mut().add_blob(blob)
    }

    /// A blob that the test added, or that an attempt which committed wrote.
    pub fn blob(&self, id: &str) -> Option<Body> {
        self.outside.borrow().blobs.get(id).cloned()
    }
}
