//! What a recording holds.
//!
//! These types, and the model's enums that they hold, are a stored format with no field names. An enum may
//! gain a last variant, and more may be written after the [`Tape`], where readers stop. Any other change needs
//! a new [`crate::file::FORMAT`]. Bytes are written in runs, since those are what gets masked.

mod shapes;
pub mod steps;

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    attempt::{Ending, LogLevel, Outcome},
    blob::{Blob, BlobId},
    job::Headers,
    name::Name,
    sql::{SqlError, Value},
    time::Time,
    upstream::CallError,
};
use wharfie_sandbox::Refused;

use self::shapes::{CallErrorShape, Fields, RefusedShape, SqlErrorShape, Table, as_bytes};

/// So much is kept of what a guest sends, to tell calls to one place apart.
pub const SENT_BYTES: usize = 4 << 10;

#[derive(Serialize, Deserialize)]
pub struct Tape {
    pub given: Given,
    pub heard: Heard,
    pub summary: Summary,
    pub logs: Vec<(i64, LogLevel, String)>,
}

/// What the attempt began with.
#[derive(Serialize, Deserialize)]
pub struct Given {
    pub content_type: String,
    pub payload: Bytes,
    pub headers: Headers,
    pub key: Option<String>,
    pub tags: Vec<String>,
    pub checkpoint: Option<Bytes>,
    pub attempt: u32,
    pub max_attempts: u32,
    pub may_have_steps: bool,
    pub idempotency_key: String,
    /// All of it, as JSON, since a mended build may read more.
    pub config: BTreeMap<String, String>,
}

/// What it learnt as it ran.
#[derive(Default, Serialize, Deserialize)]
pub struct Heard {
    pub seed: Option<[u8; 32]>,
    /// For the wall clock and the monotonic one, each reading and how often in a row it was given.
    pub clocks: [Vec<(u64, u32)>; 2],
    pub calls: Vec<Call>,
    /// Why nothing more was recorded, with the remedy.
    pub cut: Option<String>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Its kind of end.
    pub outcome: Ending,
    /// Why it failed.
    pub error: Option<String>,
}

impl From<&Outcome> for Summary {
    fn from(outcome: &Outcome) -> Self {
        let (outcome, error) = outcome.recorded_as();
        Self { outcome, error: error.map(str::to_owned) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub ask: Ask,
    /// The start of its body, payload or parameters.
    #[serde(with = "as_bytes")]
    pub sent: Vec<u8>,
    /// Whether an earlier call was still open, so that their order means nothing.
    pub overlaps: bool,
    pub answer: Said,
}

/// What a call asks for, which is how a replay finds its answer.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ask {
    State(String),
    Keys { prefix: String, after: Option<String>, limit: usize },
    Enqueue(String),
    Secret(String),
    Http { method: String, url: String },
    Sql { upstream: String, statement: String },
    Begin(String),
    Commit(String),
    FindBlob([u8; 16]),
    ReadBlob([u8; 16], u64),
    CreateBlob(String),
    FinishBlob(String),
    Step(String),
    EndStep(String),
    Children(u32, u32),
}

impl Ask {
    pub fn of_request<B>(request: &http::Request<B>) -> Self {
        Self::Http { method: request.method().to_string(), url: request.uri().to_string() }
    }

    /// The bytes in its texts.
    pub fn weight(&self) -> usize {
        match self {
            Self::State(text)
            | Self::Enqueue(text)
            | Self::Secret(text)
            | Self::Begin(text)
            | Self::Commit(text)
            | Self::Step(text)
            | Self::EndStep(text)
            | Self::CreateBlob(text)
            | Self::FinishBlob(text) => text.len(),
            Self::Keys { prefix, after, .. } => prefix.len() + after.as_ref().map_or(0, String::len),
            Self::Http { method: first, url: second } | Self::Sql { upstream: first, statement: second } => {
                first.len() + second.len()
            }
            Self::FindBlob(_) | Self::ReadBlob(..) | Self::Children(..) => 0,
        }
    }
}

impl fmt::Display for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State(key) => write!(f, "read state {key:?}"),
            Self::Keys { prefix, after: None, .. } => write!(f, "list state {prefix:?}"),
            Self::Keys { prefix, after: Some(after), .. } => write!(f, "list state {prefix:?} after {after:?}"),
            Self::Enqueue(queue) => write!(f, "enqueue to {queue:?}"),
            Self::Secret(name) => write!(f, "read secret {name:?}"),
            Self::Http { method, url } => write!(f, "{method} {url}"),
            Self::Sql { upstream, statement } => write!(f, "SQL on {upstream:?}: {statement}"),
            Self::Begin(upstream) => write!(f, "SQL on {upstream:?}: begin"),
            Self::Commit(upstream) => write!(f, "SQL on {upstream:?}: commit"),
            Self::Step(name) => write!(f, "begin step {name:?}"),
            Self::EndStep(name) => write!(f, "end step {name:?}"),
            Self::Children(step, from) => write!(f, "read the results of step {step} from child {from}"),
            Self::FindBlob(id) => write!(f, "open {}", BlobId(*id)),
            Self::ReadBlob(id, offset) => write!(f, "read {} from byte {offset}", BlobId(*id)),
            Self::CreateBlob(content_type) => write!(f, "create a blob of {content_type:?}"),
            Self::FinishBlob(content_type) => write!(f, "finish a blob of {content_type:?}"),
        }
    }
}

/// The host's answer.
#[derive(Default, Serialize, Deserialize)]
pub enum Said {
    /// None had come when the attempt ended.
    #[default]
    Nothing,
    Yes,
    Refused(#[serde(with = "RefusedShape")] Refused),
    State(Option<Bytes>),
    Keys(Vec<String>, Option<String>),
    Job(i64),
    /// A secret's length, which is all that is kept of it.
    Secret(usize),
    Response(u16, Fields, Stream),
    CallFailed(#[serde(with = "CallErrorShape")] CallError),
    Rows(Table),
    SqlFailed(#[serde(with = "SqlErrorShape")] SqlError),
    Blob([u8; 16], String, u64),
    Bytes(Stream),
    Step(Option<steps::Recalled>),
    Children(Vec<steps::ChildEnd>),
    Fatal(String),
}

impl Said {
    pub fn of_blob(blob: &Blob) -> Self {
        Self::Blob(blob.id.0, blob.content_type.clone(), blob.size)
    }

    pub fn into_blob(self) -> Option<Blob> {
        let Self::Blob(id, content_type, size) = self else { return None };
        let (namespace, id) = (Name::default_namespace(), BlobId(id));
        Some(Blob { id, namespace, content_type, size, created_at: Time(0), expires_at: Time::LATEST })
    }

    pub fn stream(&mut self) -> Option<&mut Stream> {
        match self {
            Self::Response(_, _, stream) | Self::Bytes(stream) => Some(stream),
            _ => None,
        }
    }
}

/// A body as far as it was read. It is in one piece, so that no secret hides across two.
#[derive(Default, Serialize, Deserialize)]
pub struct Stream {
    #[serde(with = "as_bytes")]
    pub bytes: Vec<u8>,
    /// The lengths of the pieces in which it came.
    pub pieces: Vec<usize>,
    pub end: End,
}

#[derive(Default, Serialize, Deserialize)]
pub enum End {
    /// It was not reached.
    #[default]
    Open,
    Whole,
    Trailers(Fields),
    CallFailed(#[serde(with = "CallErrorShape")] CallError),
    Refused(#[serde(with = "RefusedShape")] Refused),
}

/// Adds to `sent` what it has room for of `bytes`, and says how much that was.
pub fn add_sent(sent: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let taken = bytes.len().min(SENT_BYTES.saturating_sub(sent.len()));
    sent.extend_from_slice(&bytes[..taken]);
    taken
}

/// The start of a statement's parameters, with texts unescaped so that they can be masked.
pub fn sent_parameters(parameters: &[Value]) -> Vec<u8> {
    let mut sent = Vec::new();
    for parameter in parameters {
        match parameter {
            Value::Text(text) | Value::Json(text) => add_sent(&mut sent, text.as_bytes()),
            Value::Bytes(bytes) => add_sent(&mut sent, bytes),
            other => add_sent(&mut sent, format!("{other:?}").as_bytes()),
        };
        add_sent(&mut sent, b"\0");
    }
    sent
}
