//! Who is calling a `/v1` route, and in which namespace.
//!
//! The state of those routes is a [`Gate`], whose fields are private to this module. A handler's
//! only way to the engine is a [`Caller`], and the only way to one of those is a valid token.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use wharfie_engine::Engine;
use wharfie_model::name::Name;

use crate::{
    Origin, Tokens,
    intake::Intake,
    namespace::Namespace,
    problem::{Problem, Result},
};

pub struct Gate {
    engine: Engine,
    intake: Intake,
    tokens: Tokens,
    public_url: Option<Origin>,
}

impl Gate {
    pub fn new(engine: Engine, tokens: Tokens, public_url: Option<Origin>) -> Self {
        Self { engine, intake: Intake::default(), tokens, public_url }
    }
}

/// The sender of a request whose token has been checked.
pub struct Caller {
    gate: Arc<Gate>,
    namespace: Namespace,
}

impl Caller {
    pub fn engine(&self) -> &Engine {
        &self.gate.engine
    }

    pub fn intake(&self) -> &Intake {
        &self.gate.intake
    }

    /// How hooks' callers reach the server, if the operator has said.
    pub fn public_url(&self) -> Option<&Origin> {
        self.gate.public_url.as_ref()
    }

    pub fn namespace(&self) -> &Name {
        self.namespace.name()
    }
}

impl FromRequestParts<Arc<Gate>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self> {
        let cause = match bearer_token(&parts.headers) {
            Some(token) if gate.tokens.accepts(token) => {
                return Ok(Self { gate: gate.clone(), namespace: Namespace::of(&parts.extensions) });
            }
            Some(_) => "the token is not valid on this server",
            None => "the request has no bearer token",
        };
        let remedy = "send `Authorization: Bearer TOKEN` (the command line reads WHARFIE_TOKEN). The admin token is \
                      the server's WHARFIE_ADMIN_TOKEN, or else is in the file admin-token in its data folder";
        Err(Problem::new(StatusCode::UNAUTHORIZED, format!("{cause}; {remedy}")))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    Some(token.trim_ascii()).filter(|token| scheme.eq_ignore_ascii_case(b"Bearer ") && !token.is_empty())
}
