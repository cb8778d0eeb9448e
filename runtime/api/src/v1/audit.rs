//! Reading the audit log.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::AuditQuery;
use wharfie_model::{audit::Entry, time::Time};

use super::Routes;
use crate::{
    caller::{Caller, need::Admin, routes},
    extract::Query,
    paging::Limit,
    problem::Result,
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_audit_entries))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// Only what was done by this token, `operator`, or a part of the server such as `discovery`.
    actor: Option<String>,
    /// Only this action, such as `secret.set`, or those on this kind of thing, such as `secret`.
    action: Option<String>,
    /// Only what was done to the thing of this name.
    subject: Option<String>,
    /// Only what was done at or after this time.
    since: Option<Time>,
    /// Only what was done before this time.
    until: Option<Time>,
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AuditPage {
    entries: Vec<Entry>,
    /// The cursor of the next page; null on the last.
    next: Option<String>,
}

/// List who changed what
///
/// A search may give a short or empty page that has a `next`. Changes to namespaces are in the log of
/// `default`, for the operator alone.
#[utoipa::path(
    get, path = "/v1/audit", tag = "tokens", params(ListQuery),
    responses((status = 200, description = "A page of entries, newest first.", body = AuditPage)),
)]
async fn list_audit_entries(caller: Caller<Admin>, Query(query): Query<ListQuery>) -> Result<Response> {
    caller.check_unlimited("the audit log")?;
    let ListQuery { actor, action, subject, since, until, limit, cursor } = query;
    let query =
        AuditQuery { actor: actor.as_deref(), action: action.as_deref(), subject: subject.as_deref(), since, until };
    let (entries, next) = caller.engine().audit.list(caller.namespace(), query, cursor, limit.0).await?;
    reply::json(StatusCode::OK, &AuditPage { entries, next })
}
