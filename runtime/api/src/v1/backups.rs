//! Backups.

use axum::{body::Body, response::Response};
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_model::{audit::Deed, name::Name};

use super::Routes;
use crate::{
    caller::{Caller, need::Operator, routes},
    extract::Query,
    problem::{Problem, Result},
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_backup))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct BackupQuery {
    /// Put the secrets key in too, so that the backup opens every stored secret. False by default.
    secrets_key: Option<bool>,
}

/// Download a backup
///
/// One consistent snapshot of all namespaces, with their components and blobs, for `wharfie restore`.
#[utoipa::path(
    get, path = "/v1/backup", tag = "nodes", params(BackupQuery),
    responses(
        (status = 200, description = "A tar file. After a failure it breaks off.", content_type = "application/x-tar"),
        (status = 409, description = "Another backup is under way, or this node lacks the key or the blob store."),
    ),
)]
async fn get_backup(caller: Caller<Operator>, Query(query): Query<BackupQuery>) -> Result<Response> {
    // Its caller would take it for that tenant's own, and might pass it on.
    if *caller.namespace() != Name::default_namespace() {
        return Err(Problem::invalid("a backup holds every namespace, so name none"));
    }
    let (engine, with_key) = (caller.engine(), query.secrets_key.unwrap_or_default());
    let bytes = engine.backup(with_key).await?;
    let deed = Deed::new("server.backup", "").with("secrets_key", with_key);
    match engine.audit.record(caller.namespace(), deed).await {
        // A full disk must not stand in the way of a backup, though the key leaves only on the record.
        Err(error) if !with_key => tracing::warn!("a backup is taken, and the audit log cannot say so: {error}"),
        recorded => recorded?,
    }
    let mut response = reply::uncached(reply::download("application/x-tar", Bytes::new()));
    *response.body_mut() = Body::from_stream(bytes);
    Ok(response)
}
