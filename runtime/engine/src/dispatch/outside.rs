//! What one run's guest can ask of the world: values, folders, upstreams and blobs.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http::{Request, Response, StatusCode, header::RETRY_AFTER};
use wharfie_model::{
    BadInput,
    blob::{Blob, BlobId},
    quoted,
    secret::value_of,
    sql::{Rows, SqlError, Value},
    upstream::{CallBody, CallError, Timeouts, Upstream},
};
use wharfie_outbound::{retry_after, sql};
use wharfie_sandbox::{Answer, BlobSink, Folder, Outside, Refused, Transaction, Unavailable};

use super::host::AttemptHost;
use crate::{
    BlobWriter, Error, folders,
    traces::{Span, in_sql_span},
};

/// A guest's blob that nothing names lives this long, unless the guest asks for longer. It is also
/// how long after the attempt's time-out the commit may come.
const BLOB_GRACE: Duration = Duration::from_secs(3600);

#[async_trait]
impl Outside for AttemptHost {
    fn config(&self, key: Option<&str>) -> Option<String> {
        let worker = &self.resident.worker;
        let connection = self.connection.as_deref();
        match key {
            Some(key) => worker.config_value_as(connection, key).map(ToString::to_string),
            None => {
                let mut config = worker.config();
                config.extend(connection.into_iter().flat_map(|it| &it.definition.config));
                serde_json::to_string(&config).ok()
            }
        }
    }

    fn secret(&self, name: &str) -> Result<String, Refused> {
        let Some(name) = self.resident.worker.manifest.readable_secrets.get(name) else {
            let name = quoted(name);
            return Err(Refused::Denied(format!(
                "worker \"{}\" may not read secret {name}; to allow it, add to its manifest:\n[allow]\nsecrets = [{name}]",
                self.scope.worker
            )));
        };
        value_of(name, &self.grants().secrets)
            .map(str::to_owned)
            .map_err(|missing| Refused::Failed(missing.to_string()))
    }

    fn folders(&self) -> Vec<Folder> {
        // A node runs no worker whose folders it lacks.
        folders::granted(&self.dispatch.world.mounts, &self.resident.worker.manifest).unwrap_or_default()
    }

    async fn call(&self, request: Request<CallBody>, timeouts: Timeouts) -> Answer<Response<CallBody>, CallError> {
        let is_write = !request.method().is_safe();
        let mut call = match self.grants().upstreams.route(request) {
            Ok(call) => call,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (pauses, target, founded) = (&self.dispatch.world.pauses, call.target().to_owned(), call.founded());
        if let Some(until) = pauses.until(&self.scope, founded, &target).await {
            self.note_pause(&target, Some(until));
            return Ok(Ok(too_many_requests(until.since(self.dispatch.store.now()))));
        }
        let consent = match self.consent_for(call.provider()).await? {
            Ok(consent) => consent,
            Err(error) => return Ok(Err(error)),
        };
        if is_write {
            self.before_write().await?;
        } else {
            self.before_reaching_out().await?;
        }
        let span = self.span.get().map(|run| run.call(&mut call));
        let answer = call.send(timeouts, consent).await;
        if let Some(span) = span {
            span.answered(&answer);
        }
        if let Ok(response) = &answer {
            let until = match retry_after(response.status(), response.headers(), SystemTime::now()) {
                Some(length) => Some(pauses.begin(&self.scope, founded, &target, length).await),
                None => None,
            };
            self.note_pause(&target, until);
        }
        Ok(answer)
    }

    async fn query(&self, upstream: &str, statement: &str, parameters: Vec<Value>) -> Answer<Rows, SqlError> {
        let database = match self.database(upstream) {
            Ok(database) => database,
            Err(error) => return Ok(Err(error)),
        };
        // Even a SELECT may write.
        self.before_write().await?;
        Ok(in_sql_span(self.span.get().map(|span| &**span), ("query", upstream), database.query(statement, parameters))
            .await)
    }

    async fn begin(&self, upstream: &str) -> Result<Box<dyn Transaction>, SqlError> {
        let (database, run) = (self.database(upstream)?, self.span.get().map(|span| Span::clone(span)));
        let transaction = in_sql_span(run.as_ref(), ("begin", upstream), database.begin()).await?;
        Ok(Box::new(OpenTransaction { transaction, upstream: upstream.to_owned(), run }))
    }

    async fn before_write(&self) -> Result<(), Unavailable> {
        self.before_reaching_out().await?;
        self.record_and_check_reads().await
    }

    async fn find_blob(&self, id: BlobId) -> Result<Blob, Refused> {
        let committed = self.before_reading(|_, held| held.iter().any(|blob| blob.id == id)).await;
        committed.map_err(|_| Refused::Failed(format!("the step that wrote {id} could not commit")))?;
        Ok(self.dispatch.world.blobs.get(&self.scope.namespace, id).await?)
    }

    async fn read_blob(&self, blob: &Blob, offset: u64) -> Result<BoxStream<'static, Result<Bytes, Refused>>, Refused> {
        Ok(self.dispatch.world.blobs.read(blob, offset..blob.size).await?.err_into().boxed())
    }

    async fn write_blob(&self, content_type: &str) -> Result<Box<dyn BlobSink>, Refused> {
        let within = self.resident.worker.manifest.limits.timeout.saturating_add(BLOB_GRACE);
        let writer = self.dispatch.world.blobs.write(&self.scope.namespace, content_type, within).await?;
        Ok(Box::new(writer.for_attempt(self.notes.lock().storage.get_or_insert_default())))
    }
}

impl AttemptHost {
    fn database(&self, name: &str) -> Result<sql::Database, SqlError> {
        let worker = &self.resident.worker;
        let Some((name, Upstream::Postgres(upstream))) = worker.manifest.upstreams.get_key_value(name) else {
            let (worker, name) = (&self.scope.worker, quoted(name));
            let message = format!(
                "worker \"{worker}\" has no SQL upstream {name}; to allow it, add to its manifest:\n\
                 [upstreams.{name}]\npostgres = \"{{{{secrets.DATABASE_URL}}}}\""
            );
            return Err(SqlError { message, code: None, is_transient: true });
        };
        let own = self.connection.as_ref().and_then(|connection| connection.definition.upstream_urls.get(name));
        let url = own.or(worker.definition.upstream_urls.get(name));
        // Connections that bring neither a URL nor a secret for one share the worker's pool.
        let is_own = |secret| self.connection.as_ref().is_some_and(|it| it.definition.secrets.contains_key(secret));
        let has_own_pool = own.is_some() || url.unwrap_or(&upstream.url).secrets().any(is_own);
        let owner = if has_own_pool { self.scope.clone() } else { self.resident.scope() };
        let world = &self.dispatch.world;
        world.databases.bind(&world.outbound, &owner, name, upstream, url, &self.grants().secrets)
    }
}

/// What a paused upstream would say, without asking it.
fn too_many_requests(pause: Duration) -> Response<CallBody> {
    let mut response = Response::<CallBody>::default();
    *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    response.headers_mut().insert(RETRY_AFTER, (pause.as_secs() + 1).into());
    response
}

struct OpenTransaction {
    transaction: sql::Transaction,
    upstream: String,
    run: Option<Span>,
}

#[async_trait]
impl Transaction for OpenTransaction {
    async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, SqlError> {
        in_sql_span(self.run.as_ref(), ("query", self.upstream.as_str()), self.transaction.query(statement, parameters))
            .await
    }

    async fn commit(self: Box<Self>) -> Result<(), SqlError> {
        let Self { transaction, upstream, run } = *self;
        in_sql_span(run.as_ref(), ("commit", upstream.as_str()), transaction.commit()).await
    }
}

#[async_trait]
impl BlobSink for BlobWriter {
    fn weight(&self) -> usize {
        Self::weight(self)
    }

    async fn put(&mut self, bytes: Bytes) -> Result<(), Refused> {
        Ok(Self::put(self, bytes).await?)
    }

    async fn finish(self: Box<Self>, keep_for: Option<Duration>) -> Result<Blob, Refused> {
        Ok(Self::finish(*self, keep_for.unwrap_or_default().max(BLOB_GRACE)).await?)
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        match error {
            Error::Bad(fault) => Self::Bad(fault),
            Error::NotFound(text) => Self::Bad(BadInput::Invalid(text)),
            other if other.tells_of_node() => {
                tracing::warn!("a guest's call failed: {other}");
                Self::Failed("the node or its database failed, and the server's log has the cause".into())
            }
            other => Self::Failed(other.to_string()),
        }
    }
}
