//! What a test puts in the place of config, secrets, upstreams and blobs.

use std::{cell::RefCell, collections::BTreeMap, fmt, io::Read, mem, rc::Rc, time::Duration};

use super::Host;
use crate::{
    Body, Refusal, Response,
    error::Cause,
    http::{Content, Outgoing, Received},
    pieces::PIECE_BYTES,
    sql::{Rows, Value, failure},
    testing::{SentRequest, SqlError, Statement},
};

type Mock<Question, Answer> = Option<Box<dyn FnMut(&Question) -> Answer>>;

/// Unlike state and jobs, nothing here is undone when an attempt fails.
#[derive(Default)]
pub(crate) struct Outside {
    pub(crate) config: serde_json::Map<String, serde_json::Value>,
    pub(crate) secrets: BTreeMap<String, String>,
    pub(crate) on_http: Mock<SentRequest, Response>,
    pub(crate) on_sql: Mock<Statement, Result<Rows, SqlError>>,
    pub(crate) requests: Vec<SentRequest>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) blobs: BTreeMap<String, Body>,
}

impl fmt::Debug for Outside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Outside");
        fields.field("requests", &self.requests).field("statements", &self.statements).finish_non_exhaustive()
    }
}

impl Outside {
    pub(crate) fn add_blob(&mut self, blob: Body) -> String {
        let id = format!("blob_{}", self.blobs.len() + 1);
        self.blobs.insert(id.clone(), blob);
        id
    }

    fn query(&mut self, upstream: &str, text: &str, parameters: Vec<Value>) -> Result<Rows, Cause> {
        let statement = Statement { upstream: upstream.into(), text: text.into(), parameters };
        let answer = self.on_sql.as_mut().ok_or_else(|| unmocked("on_sql"))?(&statement);
        self.statements.push(statement);
        answer.map_err(|SqlError { code, message, is_transient }| failure(code, message, is_transient))
    }

    fn note(&mut self, upstream: &str, text: &str) {
        self.statements.push(Statement { upstream: upstream.into(), text: text.into(), parameters: Vec::new() });
    }
}

fn unmocked(method: &str) -> Cause {
    Cause::new(Refusal::Denied, format!("the test has no answer to it; give one with `TestWorker::{method}`"))
}

impl Host {
    pub(crate) fn config(&self, key: &str) -> Option<String> {
        self.outside.borrow().config.get(key).map(ToString::to_string)
    }

    pub(crate) fn all_config(&self) -> String {
        serde_json::Value::Object(self.outside.borrow().config.clone()).to_string()
    }

    pub(crate) fn secret(&self, name: &str) -> Result<String, Cause> {
        self.outside.borrow().secrets.get(name).cloned().ok_or_else(|| unmocked("set_secret"))
    }

    pub(crate) fn send(&self, call: Outgoing) -> Result<Received, Cause> {
        let Outgoing { method, uri, headers, content, timeout } = call;
        let mut body = Vec::new();
        match content {
            Some(Content::Bytes(bytes)) => body = bytes,
            Some(Content::Stream(mut source, _)) => {
                source.read_to_end(&mut body).map_err(|error| Cause::unreadable_source(&error))?;
            }
            None => {}
        }
        let request = SentRequest { method: method.into(), url: uri.to_string(), headers, body, timeout };
        let outside = &mut *self.outside.borrow_mut();
        let response = outside.on_http.as_mut().ok_or_else(|| unmocked("on_http"))?(&request);
        outside.requests.push(request);
        Ok(Received { status: response.status, headers: response.headers, body: ResponseBody(response.body) })
    }

    pub(crate) fn query(&self, upstream: &str, statement: &str, parameters: Vec<Value>) -> Result<Rows, Cause> {
        self.outside.borrow_mut().query(upstream, statement, parameters)
    }

    pub(crate) fn begin(&self, upstream: &str) -> Result<OpenTransaction, Cause> {
        self.outside.borrow_mut().note(upstream, "BEGIN");
        Ok(OpenTransaction { outside: self.outside.clone(), upstream: upstream.into(), ending: "ROLLBACK" })
    }

    pub(crate) fn open_blob(&self, id: &str) -> Result<BlobSource, Cause> {
        let blob = self.outside.borrow().blobs.get(id).cloned();
        Ok(BlobSource { blob: blob.ok_or_else(|| Cause::invalid("there is no such blob".into()))?, offset: 0 })
    }

    pub(crate) fn create_blob(&self, content_type: &str) -> Result<BlobSink, Cause> {
        Ok(BlobSink { outside: self.outside.clone(), blob: Body::new(content_type, []).into() })
    }
}

pub(crate) struct ResponseBody(Vec<u8>);

impl ResponseBody {
    pub(crate) fn next(&mut self) -> Result<Vec<u8>, Cause> {
        Ok(mem::take(&mut self.0))
    }
}

pub(crate) struct OpenTransaction {
    outside: Rc<RefCell<Outside>>,
    upstream: String,
    ending: &'static str,
}

impl OpenTransaction {
    pub(crate) fn query(&self, statement: &str, parameters: Vec<Value>) -> Result<Rows, Cause> {
        self.outside.borrow_mut().query(&self.upstream, statement, parameters)
    }

    pub(crate) fn commit(mut self) -> Result<(), Cause> {
        self.ending = "COMMIT";
        Ok(())
    }
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        self.outside.borrow_mut().note(&self.upstream, self.ending);
    }
}

pub(crate) struct BlobSource {
    blob: Body,
    offset: usize,
}

impl BlobSource {
    pub(crate) fn size(&self) -> u64 {
        self.blob.bytes.len() as u64
    }

    pub(crate) fn content_type(&self) -> String {
        self.blob.content_type.clone()
    }

    pub(crate) fn next(&mut self) -> Result<Vec<u8>, Cause> {
        let rest = self.blob.bytes.get(self.offset..).unwrap_or_default();
        let piece = &rest[..rest.len().min(PIECE_BYTES)];
        self.offset += piece.len();
        Ok(piece.into())
    }

    pub(crate) fn seek(&mut self, offset: u64) {
        self.offset = usize::try_from(offset).unwrap_or(usize::MAX);
    }
}

pub(crate) struct BlobSink {
    outside: Rc<RefCell<Outside>>,
    blob: RefCell<Body>,
}

impl BlobSink {
    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), Cause> {
        self.blob.borrow_mut().bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn finish(self, _: Option<Duration>) -> Result<String, Cause> {
        Ok(self.outside.borrow_mut().add_blob(self.blob.into_inner()))
    }
}
