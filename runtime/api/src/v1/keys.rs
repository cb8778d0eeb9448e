//! The keys that encrypt secrets. No route takes or gives a key itself.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{KeyRole, KeyStatus};
use wharfie_model::{audit::Deed, name::Name, time::Time};

use super::Routes;
use crate::{
    caller::{Caller, routes},
    extract::{NoParameters, Path, Query},
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_keys)).routes(routes!(rotate_key)).routes(routes!(drop_key))
}

#[derive(Serialize, ToSchema)]
#[schema(as = SecretsKeyList)]
struct KeyList {
    keys: Vec<KeyView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SecretsKey)]
struct KeyView {
    /// What tells it from other keys. It is no secret.
    id: String,
    /// `current` for the one that encrypts, `new` for one that never has, or `retired`.
    role: &'static str,
    /// Whether anything would be lost or fail without it.
    needed: bool,
    /// The running nodes that hold it.
    nodes: Vec<String>,
    /// The secrets of namespaces and connections that it decrypts.
    secrets: u64,
    /// Likewise the OAuth consents, given or asked for.
    consents: u64,
    /// Likewise the recordings.
    recordings: u64,
    /// The time by which the blob links that it signed have expired; null once they have.
    links_until: Option<Time>,
}

impl KeyView {
    fn of(key: KeyStatus) -> Self {
        let role = match key.role {
            KeyRole::Current => "current",
            KeyRole::New => "new",
            KeyRole::Retired => "retired",
        };
        let (needed, nodes) = (key.is_needed(), key.nodes.iter().map(ToString::to_string).collect());
        let KeyStatus { id, secrets, consents, recordings, links_until, .. } = key;
        Self { id, role, needed, nodes, secrets, consents, recordings, links_until }
    }
}

/// List the keys that encrypt secrets, and what needs each
#[utoipa::path(
    get, path = "/v1/secrets-keys", tag = "secrets",
    responses((status = 200, description = "Every key, the current one first.", body = KeyList)),
)]
async fn list_keys(caller: Caller, _: Query<NoParameters>) -> Result<Response> {
    listing(&caller).await
}

/// Rotate the key that encrypts secrets
///
/// A server that keeps its own key file generates the new key; otherwise every node must hold it already.
/// What earlier keys encrypted is encrypted anew in the background.
#[utoipa::path(
    post, path = "/v1/secrets-keys/rotate", tag = "secrets",
    responses((status = 200, description = "The keys as they are now.", body = KeyList)),
)]
async fn rotate_key(caller: Caller, _: Query<NoParameters>) -> Result<Response> {
    caller.engine().key_rotation.rotate().await?;
    caller.engine().audit.record(&Name::default_namespace(), Deed::new("server.rotate-key", "")).await?;
    listing(&caller).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DropQuery {
    /// Drop it even if that ends blob links which it signed.
    #[serde(default)]
    force: bool,
}

/// Drop a key that is no longer needed from the server's own key file
#[utoipa::path(
    delete, path = "/v1/secrets-keys/{id}", tag = "secrets", params(("id" = String, Path), DropQuery),
    responses((status = 204, description = "The key is gone from the file.")),
)]
async fn drop_key(caller: Caller, Path(id): Path<String>, Query(query): Query<DropQuery>) -> Result<StatusCode> {
    caller.engine().key_rotation.drop_key(&id, query.force).await?;
    caller.engine().audit.record(&Name::default_namespace(), Deed::new("server.drop-key", &id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn listing(caller: &Caller) -> Result<Response> {
    let keys = caller.engine().key_rotation.keys().await?;
    reply::json(StatusCode::OK, &KeyList { keys: keys.into_iter().map(KeyView::of).collect() })
}
