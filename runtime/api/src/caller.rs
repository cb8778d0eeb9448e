//! Who is calling a `/v1` route, and in which namespace.
//!
//! The state of those routes is a [`Gate`], whose fields are private to this module. A handler's
//! only way to the engine is a [`Caller`], and the only way to one of those is a valid token that has
//! what the handler's type asks for. A token's limits by name are the engine's to apply.

pub mod need;

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;
use wharfie_engine::{
    Engine,
    access::{Actor, Pass},
};
use wharfie_model::{name::Name, token::Action};

pub(crate) use self::need::routes;
use self::need::{Need, Operator, Requirement};
use crate::{
    Origin, Peer, Tokens,
    intake::{Intake, Reader},
    namespace::Namespace,
    problem::{Problem, Result},
    tokens::lapsed,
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

/// Checks a request's token, and has the rest of the request done as its holder.
pub async fn admit(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Result<Response> {
    let token = bearer_token(request.headers());
    let token =
        token.ok_or_else(|| with_remedy(Problem::new(StatusCode::UNAUTHORIZED, "the request has no bearer token")))?;
    let address = request.extensions().get().map(|Peer(address)| *address);
    let actor = gate.tokens.sign_in(token, address).await.map_err(with_remedy)?;
    // No deletion waits for anything, and a token that revokes itself should hear that it has.
    let Some(pass) = actor.pass().filter(|_| request.method() != Method::DELETE).cloned() else {
        return Ok(actor.perform(next.run(request)).await);
    };
    let response = gate.tokens.attend(actor, next.run(request)).await?;
    Ok(if response.body().size_hint().exact().is_some() { response } else { while_valid(response, gate, pass) })
}

/// Breaks a streamed response off once its token is no longer valid.
fn while_valid(response: Response, gate: Arc<Gate>, pass: Arc<Pass>) -> Response {
    let check =
        move |chunk| if gate.engine.tokens.is_valid(&pass) { chunk } else { Err(axum::Error::new(lapsed().detail)) };
    response.map(|body| Body::from_stream(body.into_data_stream().map(check)))
}

fn with_remedy(mut problem: Problem) -> Problem {
    if problem.status == StatusCode::UNAUTHORIZED {
        problem.detail += "; send `Authorization: Bearer TOKEN` (the command line reads WHARFIE_TOKEN). The admin \
                           token is the server's WHARFIE_ADMIN_TOKEN, or else is in the file admin-token in its data \
                           folder";
    }
    problem
}

/// The sender of a request whose token has been checked, and has what `N` asks for.
pub struct Caller<N = Operator>(Visitor, PhantomData<fn() -> N>);

impl<N> Deref for Caller<N> {
    type Target = Visitor;

    fn deref(&self) -> &Visitor {
        &self.0
    }
}

/// Any [`Caller`], for the code that handlers share.
pub struct Visitor {
    gate: Arc<Gate>,
    namespace: Namespace,
    pass: Option<Arc<Pass>>,
}

impl Visitor {
    pub fn engine(&self) -> &Engine {
        &self.gate.engine
    }

    pub fn intake(&self) -> Reader<'_> {
        self.gate.intake.of(self.namespace())
    }

    pub fn tokens(&self) -> &Tokens {
        &self.gate.tokens
    }

    /// How hooks' callers reach the server, if the operator has said.
    pub fn public_url(&self) -> Option<&Origin> {
        self.gate.public_url.as_ref()
    }

    pub fn namespace(&self) -> &Name {
        self.pass.as_ref().map_or_else(|| self.namespace.name(), |pass| &pass.namespace)
    }

    /// The stored token that was shown; nothing for the operator's.
    pub fn pass(&self) -> Option<&Pass> {
        self.pass.as_deref()
    }

    pub fn is_operator(&self) -> bool {
        self.pass.is_none()
    }

    pub fn may(&self, action: Action) -> bool {
        self.pass().is_none_or(|pass| pass.grant().allows(action))
    }

    /// Refuses a token that is limited by names. `what` tells of the whole namespace.
    pub fn check_unlimited(&self, what: &str) -> Result<()> {
        if !self.pass().is_some_and(|pass| pass.grant().is_limited()) {
            return Ok(());
        }
        let detail = format!("{what} covers the whole namespace; use a token that is not limited by names");
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }

    fn admitted(parts: &Parts, gate: &Arc<Gate>, requirement: Requirement) -> Result<Self> {
        let actor =
            Actor::current().ok_or_else(|| Problem::internal("a route was reached with no check of its token"))?;
        let (namespace, pass) = (Namespace::of(&parts.extensions), actor.pass().cloned());
        if let Some(pass) = &pass {
            if namespace.named().is_some_and(|named| *named != pass.namespace) {
                let own = &pass.namespace;
                let detail =
                    format!("this token reaches only namespace \"{own}\"; leave the namespace out to use that");
                return Err(Problem::new(StatusCode::FORBIDDEN, detail));
            }
            requirement.check(pass.grant())?;
        }
        Ok(Self { gate: gate.clone(), namespace, pass })
    }
}

impl<N: Need> FromRequestParts<Arc<Gate>> for Caller<N> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self> {
        Visitor::admitted(parts, gate, N::REQUIREMENT).map(|visitor| Self(visitor, PhantomData))
    }
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    Some(token.trim_ascii()).filter(|token| scheme.eq_ignore_ascii_case(b"Bearer ") && !token.is_empty())
}
