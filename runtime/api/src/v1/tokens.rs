//! Making, listing and revoking tokens; who is calling; and who has failed to.

use std::collections::BTreeSet;

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wharfie_engine::access::OPERATOR;
use wharfie_model::{
    name::Name,
    time::{Period, Time},
    token::{Action, Grant, Pattern, TokenDefinition},
};

use super::Routes;
use crate::{
    caller::{
        Caller,
        need::{Admin, Any, Operator},
        routes,
    },
    extract::{NoParameters, Path, Query},
    json,
    paging::ByName,
    problem::{Problem, Result},
    reply,
    tokens::Failures,
};

const BODY_BYTES: usize = 64 << 10;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(get_caller))
        .routes(routes!(list_failed_sign_ins))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    name: Name,
    /// `admin` includes the others.
    actions: BTreeSet<Action>,
    /// The queues that it reaches; all by default.
    queues: Option<BTreeSet<Pattern>>,
    /// The workers that it reaches; all by default.
    workers: Option<BTreeSet<Pattern>>,
    /// The secrets that it reaches; all by default.
    secrets: Option<BTreeSet<Pattern>>,
    /// How long it works; for ever by default.
    expires_in: Option<Period>,
    /// In place of `expires_in`: when it stops working.
    expires_at: Option<Time>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Token)]
struct TokenView<'a> {
    name: &'a Name,
    namespace: &'a Name,
    #[serde(flatten)]
    grant: &'a Grant,
    expired: bool,
    created_at: Time,
    /// `operator`, or `token:NAME`.
    created_by: &'a str,
}

impl<'a> TokenView<'a> {
    fn of(caller: &'a Caller<Admin>, name: &'a Name, token: &'a TokenDefinition) -> Self {
        let TokenDefinition { grant, created_at, created_by, .. } = token;
        let expired = grant.has_expired(caller.engine().tokens.now());
        Self { name, namespace: caller.namespace(), grant, expired, created_at: *created_at, created_by }
    }
}

#[derive(Serialize, ToSchema)]
struct NewToken<'a> {
    /// What to send as `Authorization: Bearer`. It is never shown again.
    token: &'a str,
    #[serde(flatten)]
    view: TokenView<'a>,
}

/// Make a token
///
/// It reaches this namespace alone, and can be neither wider nor longer-lived than the token that asks.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "tokens", request_body = TokenRequest,
    responses(
        (status = 201, description = "The token, shown this once.", body = NewToken),
        (status = 409, description = "A token that has not expired has this name."),
    ),
)]
async fn create_token(caller: Caller<Admin>, _: Query<NoParameters>, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let (bytes, _charge) = caller.intake().read("the body", BODY_BYTES, &head.headers, body).await?;
    let TokenRequest { name, actions, queues, workers, secrets, expires_in, expires_at } =
        json::object(&bytes, r#"Ask for a token like {"name": "ci", "actions": ["deploy"], "expires_in": "90d"}"#)?;
    if expires_in.is_some() && expires_at.is_some() {
        return Err(Problem::invalid("both `expires_in` and `expires_at` are given; keep one"));
    }
    let tokens = &caller.engine().tokens;
    let expires_at = expires_at.or(expires_in.map(|life| tokens.now() + life.0));
    let grant = Grant { actions, queues, workers, secrets, expires_at };
    let (token, definition) = tokens.create(caller.namespace(), &name, grant).await?;
    let made = NewToken { token: &token, view: TokenView::of(&caller, &name, &definition) };
    reply::json(StatusCode::CREATED, &made).map(reply::uncached)
}

#[derive(Serialize, ToSchema)]
struct TokenPage<'a> {
    tokens: Vec<TokenView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<&'a Name>,
}

/// List tokens
///
/// Those that are wider than the token that asks are left out.
#[utoipa::path(
    get, path = "/v1/tokens", tag = "tokens", params(ByName),
    responses((status = 200, description = "A page of tokens, by name.", body = TokenPage)),
)]
async fn list_tokens(caller: Caller<Admin>, Query(paging): Query<ByName>) -> Result<Response> {
    let all = caller.engine().tokens.list(caller.namespace()).await?;
    let (page, next) = paging.page(&all, |(name, _)| name);
    let tokens = page.iter().map(|(name, token)| TokenView::of(&caller, name, token)).collect();
    reply::json(StatusCode::OK, &TokenPage { tokens, next })
}

/// Revoke a token
///
/// Its requests in progress get nothing more. Tokens that it made stay valid.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", tag = "tokens", params(("name" = String, Path)),
    responses((status = 204, description = "The token is gone.")),
)]
async fn revoke_token(caller: Caller<Admin>, Path(name): Path<String>, _: Query<NoParameters>) -> Result<StatusCode> {
    caller.engine().tokens.revoke(caller.namespace(), &name.parse()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[schema(as = Caller)]
struct CallerView<'a> {
    name: &'a str,
    /// The namespace that the request acts in.
    namespace: &'a Name,
    /// Whether it is the server's admin token, which reaches every namespace.
    operator: bool,
    #[serde(flatten)]
    grant: Grant,
}

/// Show the token that asks
#[utoipa::path(
    get, path = "/v1/caller", tag = "tokens",
    responses((status = 200, description = "Its name, and what it may do.", body = CallerView)),
)]
async fn get_caller(caller: Caller<Any>, _: Query<NoParameters>) -> Result<Response> {
    let (name, grant) =
        caller.pass().map_or((OPERATOR, Grant::unlimited()), |pass| (&*pass.name, pass.grant().clone()));
    reply::json(
        StatusCode::OK,
        &CallerView { name, namespace: caller.namespace(), operator: caller.is_operator(), grant },
    )
}

#[derive(Serialize, ToSchema)]
struct FailureList {
    /// Latest first.
    failures: Vec<Failures>,
}

/// List failed sign-ins
///
/// Each node keeps its own, for the last 1,000 addresses since it started.
#[utoipa::path(
    get, path = "/v1/sign-in-failures", tag = "tokens",
    responses((status = 200, description = "The addresses that wrong tokens came from.", body = FailureList)),
)]
async fn list_failed_sign_ins(caller: Caller<Operator>, _: Query<NoParameters>) -> Result<Response> {
    reply::json(StatusCode::OK, &FailureList { failures: caller.tokens().failures() })
}
