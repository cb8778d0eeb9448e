//! Answers a guest's calls to upstreams and blobs from a recording.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use wharfie_model::{
    blob::{Blob, BlobId},
    quoted,
    sql::{Rows, SqlError, Value},
    upstream::{CallBody, CallError, CallFault, Timeouts},
};
use wharfie_sandbox::{Answer, BlobSink, Folder, Outside, Refused, Transaction, Unavailable};

use super::player::{Deck, Player};
use crate::tape::{Ask, End, Said, Stream, add_sent, sent_parameters};

/// The length of the stand-in for a secret that the recorded attempt did not read.
const UNREAD_SECRET_BYTES: usize = 32;
/// So much of what a replay writes to blobs is kept, for it to read back.
const WRITTEN_BYTES: usize = 64 << 20;
const FAILED: &str = "it was given an error";
const PRETENDED: &str = "it was taken to succeed";

#[async_trait]
impl Outside for Player {
    fn config(&self, key: Option<&str>) -> Option<String> {
        let Some(key) = key else {
            let entries = self.0.config.iter().map(|(key, value)| format!("{}:{value}", serde_json::json!(key)));
            return Some(format!("{{{}}}", Vec::from_iter(entries).join(",")));
        };
        self.0.config.get(key).cloned()
    }

    fn secret(&self, name: &str) -> Result<String, Refused> {
        let (deck, ask) = (&self.0, Ask::Secret(name.into()));
        match deck.take(&ask, &[]) {
            Some(Said::Secret(length)) => Ok("*".repeat(length.min(WRITTEN_BYTES))),
            Some(Said::Refused(refused)) => Err(refused),
            _ if deck.manifest.readable_secrets.contains(name) => {
                deck.made_up(&ask, "it was given asterisks", Ok("*".repeat(UNREAD_SECRET_BYTES)))
            }
            _ => {
                let cause = format!("the worker may not read secret {}; list it under [allow] secrets", quoted(name));
                deck.made_up(&ask, "the manifest does not allow it", Err(Refused::Denied(cause)))
            }
        }
    }

    fn folders(&self) -> Vec<Folder> {
        self.0.folders.clone()
    }

    async fn call(&self, request: Request<CallBody>, _: Timeouts) -> Answer<Response<CallBody>, CallError> {
        let (deck, ask, is_read) = (&self.0, Ask::of_request(&request), request.method().is_safe());
        let (mut body, mut sent) = (request.into_body(), Vec::new());
        while let Some(Ok(frame)) = body.frame().await {
            add_sent(&mut sent, frame.data_ref().map_or(&[], |piece| piece));
        }
        Ok(match deck.answer(&ask, &sent).await {
            Some(Said::Response(status, headers, stream)) => {
                let frames = frames(deck.clone(), ask, stream).map(|frame| {
                    frame.map_err(|end| if let End::CallFailed(error) = end { error } else { not_recorded() })
                });
                let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
                *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
                *response.headers_mut() = headers.into();
                Ok(response)
            }
            Some(Said::CallFailed(error)) => Err(error),
            _ if is_read => deck.made_up(&ask, FAILED, Err(not_recorded())),
            _ => {
                let body = Full::new(Bytes::from_static(b"{}")).map_err(|never| match never {}).boxed_unsync();
                deck.made_up(&ask, "it was given a 200 with the body {}", Ok(Response::new(body)))
            }
        })
    }

    async fn query(&self, upstream: &str, statement: &str, parameters: Vec<Value>) -> Answer<Rows, SqlError> {
        Ok(Session { deck: self.0.clone(), upstream: upstream.into() }.query(statement, parameters).await)
    }

    async fn begin(&self, upstream: &str) -> Result<Box<dyn Transaction>, SqlError> {
        sql_command(&self.0, Ask::Begin(upstream.into())).await?;
        Ok(Box::new(Session { deck: self.0.clone(), upstream: upstream.into() }))
    }

    async fn before_write(&self) -> Result<(), Unavailable> {
        Ok(())
    }

    async fn find_blob(&self, id: BlobId) -> Result<Blob, Refused> {
        let ask = Ask::FindBlob(id.0);
        match self.0.answer(&ask, &[]).await {
            Some(Said::Refused(refused)) => Err(refused),
            answer => answer.and_then(Said::into_blob).ok_or_else(|| self.0.made_up(&ask, FAILED, no_blob(id))),
        }
    }

    async fn read_blob(&self, blob: &Blob, offset: u64) -> Result<BoxStream<'static, Result<Bytes, Refused>>, Refused> {
        let (deck, ask, id) = (&self.0, Ask::ReadBlob(blob.id.0, offset), blob.id);
        if let Some(own) = deck.written.lock().get(&id.0) {
            deck.take(&ask, &[]);
            return Ok(stream::iter([Ok(own.slice(own.len().min(offset as usize)..))]).boxed());
        }
        match deck.answer(&ask, &[]).await {
            Some(Said::Bytes(stream)) => {
                let pieces = frames(deck.clone(), ask, stream).map(move |frame| match frame {
                    Ok(frame) => Ok(frame.into_data().unwrap_or_default()),
                    Err(End::Refused(refused)) => Err(refused),
                    Err(_) => Err(no_blob(id)),
                });
                Ok(pieces.boxed())
            }
            Some(Said::Refused(refused)) => Err(refused),
            _ => deck.made_up(&ask, FAILED, Err(no_blob(id))),
        }
    }

    async fn write_blob(&self, content_type: &str) -> Result<Box<dyn BlobSink>, Refused> {
        if let Some(Said::Refused(refused)) = self.0.take(&Ask::CreateBlob(content_type.into()), &[]) {
            return Err(refused);
        }
        let room = WRITTEN_BYTES.saturating_sub(self.0.written.lock().values().map(Bytes::len).sum());
        Ok(Box::new(Sink { deck: self.0.clone(), content_type: content_type.into(), kept: Vec::new(), size: 0, room }))
    }
}

fn not_recorded() -> CallError {
    CallError { kind: CallFault::Connect, message: "the recording has no answer to this call".into() }
}

fn no_blob(id: BlobId) -> Refused {
    Refused::Failed(format!("the recording does not have that part of {id}"))
}

/// A body in the pieces in which it came, and then its end.
fn frames(deck: Arc<Deck>, ask: Ask, recorded: Stream) -> BoxStream<'static, Result<Frame<Bytes>, End>> {
    let Stream { bytes, pieces, end } = recorded;
    let mut rest = Bytes::from(bytes);
    let pieces = pieces.into_iter().map(move |length| Ok(Frame::data(rest.split_to(length.min(rest.len())))));
    let end = async move {
        match end {
            End::Open => deck.never(&ask).await,
            End::Whole => None,
            End::Trailers(fields) => Some(Ok(Frame::trailers(fields.into()))),
            failure => Some(Err(failure)),
        }
    };
    stream::iter(pieces).chain(stream::once(end).flat_map(stream::iter)).boxed()
}

async fn sql_command(deck: &Deck, ask: Ask) -> Result<(), SqlError> {
    match deck.answer(&ask, &[]).await {
        Some(Said::Yes) => Ok(()),
        Some(Said::SqlFailed(error)) => Err(error),
        _ => deck.made_up(&ask, PRETENDED, Ok(())),
    }
}

struct Session {
    deck: Arc<Deck>,
    upstream: String,
}

#[async_trait]
impl Transaction for Session {
    async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        let ask = Ask::Sql { upstream: self.upstream.clone(), statement: statement.into() };
        match self.deck.answer(&ask, &sent_parameters(&parameters)).await {
            Some(Said::Rows(table)) => Ok(table.into()),
            Some(Said::SqlFailed(error)) => Err(error),
            _ => self.deck.made_up(&ask, "it was given no rows", Ok(Rows::default())),
        }
    }

    async fn commit(self: Box<Self>) -> Result<(), SqlError> {
        sql_command(&self.deck, Ask::Commit(self.upstream)).await
    }
}

struct Sink {
    deck: Arc<Deck>,
    content_type: String,
    kept: Vec<u8>,
    size: usize,
    room: usize,
}

#[async_trait]
impl BlobSink for Sink {
    fn weight(&self) -> usize {
        0
    }

    async fn put(&mut self, bytes: Bytes) -> Result<(), Refused> {
        self.size += bytes.len();
        if self.size <= self.room {
            self.kept.extend_from_slice(&bytes);
        }
        Ok(())
    }

    async fn finish(self: Box<Self>, _: Option<Duration>) -> Result<Blob, Refused> {
        let Self { deck, content_type, kept, size, .. } = *self;
        let ask = Ask::FinishBlob(content_type.clone());
        let id = match deck.take(&ask, &[]) {
            Some(Said::Blob(id, ..)) => id,
            Some(Said::Refused(refused)) => return Err(refused),
            _ => deck.made_up(&ask, "it was given a made-up id", i128::from(deck.new_id()).to_be_bytes()),
        };
        if kept.len() == size {
            deck.written.lock().insert(id, kept.into());
        }
        Said::Blob(id, content_type, size as u64).into_blob().ok_or_else(|| no_blob(BlobId(id)))
    }
}
