//! Records what a guest asks of upstreams and blobs.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{Request, Response};
use wharfie_model::{
    blob::{Blob, BlobId},
    sql::{Rows, SqlError, Value},
    upstream::{CallBody, CallError, Timeouts},
};
use wharfie_sandbox::{Answer, BlobSink, Folder, Outside, Refused, Transaction, Unavailable};

use super::{Recorder, bodies, reel::Reel, said};
use crate::tape::{Ask, End, Said, sent_parameters};

#[async_trait]
impl Outside for Recorder {
    fn config(&self, key: Option<&str>) -> Option<String> {
        self.host.outside().config(key)
    }

    fn secret(&self, name: &str) -> Result<String, Refused> {
        let secret = self.host.outside().secret(name);
        self.note(Ask::Secret(name.into()), said(&secret, |value| Said::Secret(value.len())));
        secret
    }

    fn folders(&self) -> Vec<Folder> {
        self.host.outside().folders()
    }

    async fn call(&self, request: Request<CallBody>, timeouts: Timeouts) -> Answer<Response<CallBody>, CallError> {
        let place = self.reel.ask(Ask::of_request(&request), &[]);
        let request = request.map(|body| bodies::request(body, self.reel.clone(), place));
        let answer = self.host.outside().call(request, timeouts).await?;
        let head = match &answer {
            Ok(response) => Said::Response(response.status().as_u16(), response.headers().into(), Default::default()),
            Err(error) => Said::CallFailed(error.clone()),
        };
        self.reel.answer(place, head);
        Ok(answer.map(|response| response.map(|body| bodies::response(body, self.reel.clone(), place))))
    }

    async fn query(&self, upstream: &str, statement: &str, parameters: Vec<Value>) -> Answer<Rows, SqlError> {
        let ask = Ask::Sql { upstream: upstream.into(), statement: statement.into() };
        let place = self.reel.ask(ask, &sent_parameters(&parameters));
        let rows = self.host.outside().query(upstream, statement, parameters).await?;
        self.reel.answer(place, said_by_sql(&rows, table));
        Ok(rows)
    }

    async fn begin(&self, upstream: &str) -> Result<Box<dyn Transaction>, SqlError> {
        let place = self.reel.ask(Ask::Begin(upstream.into()), &[]);
        let begun = self.host.outside().begin(upstream).await;
        self.reel.answer(place, said_by_sql(&begun, |_| Said::Yes));
        Ok(Box::new(Tapped { inner: begun?, reel: self.reel.clone(), name: upstream.into() }))
    }

    async fn before_write(&self) -> Result<(), Unavailable> {
        self.host.outside().before_write().await
    }

    async fn find_blob(&self, id: BlobId) -> Result<Blob, Refused> {
        let blob = self.host.outside().find_blob(id).await;
        self.note(Ask::FindBlob(id.0), said(&blob, Said::of_blob));
        blob
    }

    async fn read_blob(&self, blob: &Blob, offset: u64) -> Result<BoxStream<'static, Result<Bytes, Refused>>, Refused> {
        let (reel, place) = (self.reel.clone(), self.reel.ask(Ask::ReadBlob(blob.id.0, offset), &[]));
        let pieces = self.host.outside().read_blob(blob, offset).await;
        reel.answer(place, said(&pieces, |_| Said::Bytes(Default::default())));
        // A reader stops at the blob's size, and never sees the stream end.
        let mut left = blob.size.saturating_sub(offset);
        let copy = move |piece: &Result<Bytes, Refused>| match piece {
            Ok(piece) => {
                reel.add_piece(place, piece);
                left = left.saturating_sub(piece.len() as u64);
                if left == 0 {
                    reel.end_stream(place, End::Whole);
                }
            }
            Err(refused) => reel.end_stream(place, End::Refused(refused.clone())),
        };
        Ok(pieces?.inspect(copy).boxed())
    }

    async fn write_blob(&self, content_type: &str) -> Result<Box<dyn BlobSink>, Refused> {
        let sink = self.host.outside().write_blob(content_type).await;
        self.note(Ask::CreateBlob(content_type.into()), said(&sink, |_| Said::Yes));
        Ok(Box::new(Tapped { inner: sink?, reel: self.reel.clone(), name: content_type.into() }))
    }
}

fn said_by_sql<T>(answer: &Result<T, SqlError>, of: impl FnOnce(&T) -> Said) -> Said {
    answer.as_ref().map_or_else(|error| Said::SqlFailed(error.clone()), of)
}

fn table(rows: &Rows) -> Said {
    Said::Rows(rows.clone().into())
}

/// A transaction with its upstream's name, or a blob's sink with its content type.
struct Tapped<T: ?Sized> {
    inner: Box<T>,
    reel: Arc<Reel>,
    name: String,
}

#[async_trait]
impl Transaction for Tapped<dyn Transaction> {
    async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        let ask = Ask::Sql { upstream: self.name.clone(), statement: statement.into() };
        let place = self.reel.ask(ask, &sent_parameters(&parameters));
        let rows = self.inner.query(statement, parameters).await;
        self.reel.answer(place, said_by_sql(&rows, table));
        rows
    }

    async fn commit(self: Box<Self>) -> Result<(), SqlError> {
        let place = self.reel.ask(Ask::Commit(self.name), &[]);
        let committed = self.inner.commit().await;
        self.reel.answer(place, said_by_sql(&committed, |()| Said::Yes));
        committed
    }
}

#[async_trait]
impl BlobSink for Tapped<dyn BlobSink> {
    fn weight(&self) -> usize {
        self.inner.weight()
    }

    /// A failure here is the end of the blob, and is recorded as that.
    async fn put(&mut self, bytes: Bytes) -> Result<(), Refused> {
        self.inner.put(bytes).await.inspect_err(|refused| {
            self.reel.answer(self.reel.ask(Ask::FinishBlob(self.name.clone()), &[]), Said::Refused(refused.clone()));
        })
    }

    async fn finish(self: Box<Self>, keep_for: Option<Duration>) -> Result<Blob, Refused> {
        let place = self.reel.ask(Ask::FinishBlob(self.name), &[]);
        let blob = self.inner.finish(keep_for).await;
        self.reel.answer(place, said(&blob, Said::of_blob));
        blob
    }
}
