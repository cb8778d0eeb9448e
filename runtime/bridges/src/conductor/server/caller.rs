//! Reading a request: its token first, then its path, query and body.

use std::{marker::PhantomData, net::IpAddr, ops::Deref, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path, Request, State},
    http::{Extensions, StatusCode, request::Parts},
    middleware::Next,
    response::Response,
};
use serde::de::DeserializeOwned;
use wharfie_api::{Peer, Problem, need::Need, sized_work};
use wharfie_engine::{Error, access::Actor};
use wharfie_model::{BadInput, name::Name, text};

use super::{
    BRIDGE, TaskApi,
    fault::{Fault, Result},
};

pub const TOKEN_HEADER: &str = "x-authorization";

/// Checks a request's token, and has the rest of the request done as its holder.
pub async fn admit(State(api): State<Arc<TaskApi>>, request: Request, next: Next) -> Result<Response> {
    let refuse = |cause: &str| {
        let remedy = "set CONDUCTOR_AUTH_SECRET to a Wharfie token, and CONDUCTOR_AUTH_KEY to any name";
        Fault::invalid_token(format!("{cause}; {remedy}"))
    };
    let token =
        request.headers().get(TOKEN_HEADER).ok_or_else(|| refuse("the request has no X-Authorization header"))?;
    let actor = match api.tokens.sign_in(token.as_bytes(), address_of(request.extensions())).await {
        Err(Problem { status: StatusCode::UNAUTHORIZED, detail, .. }) => return Err(refuse(&detail)),
        other => Actor { via: Some(BRIDGE), ..other? },
    };
    Ok(api.tokens.attend(actor, next.run(request)).await?)
}

pub fn address_of(extensions: &Extensions) -> Option<IpAddr> {
    extensions.get().map(|Peer(address)| *address)
}

/// The sender of a request whose token has been checked, and has what `N` asks for.
pub struct Caller<N>(Visitor, PhantomData<fn() -> N>);

impl<N> Deref for Caller<N> {
    type Target = Visitor;

    fn deref(&self) -> &Visitor {
        &self.0
    }
}

/// The task API in front of one caller's namespace: a stored token's own, or `default` for the operator.
pub struct Visitor {
    api: Arc<TaskApi>,
    pub(super) namespace: Name,
}

impl Deref for Visitor {
    type Target = TaskApi;

    fn deref(&self) -> &TaskApi {
        &self.api
    }
}

impl<N: Need> FromRequestParts<Arc<TaskApi>> for Caller<N> {
    type Rejection = Fault;

    async fn from_request_parts(_: &mut Parts, api: &Arc<TaskApi>) -> Result<Self> {
        let actor = Actor::current().ok_or_else(|| Error::Internal("the request's token was not checked".into()))?;
        actor.pass().map(|pass| N::REQUIREMENT.check(pass.grant())).transpose()?;
        let namespace = actor.pass().map_or(&api.home, |pass| &pass.namespace).clone();
        Ok(Self(Visitor { api: api.clone(), namespace }, PhantomData))
    }
}

/// The one parameter of a route's path.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(text)| Self(text)).map_err(|error| Fault::invalid(error.body_text()))
    }
}

/// A route's query. Parameters that it does not know are ignored.
pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| Fault::invalid(format!("the query is not valid: {error}")))
    }
}

impl Visitor {
    /// Reads a JSON body of up to `limit` bytes, which `what` names. Keep the second value for as
    /// long as the first: it is the body's share of the memory for requests.
    pub(super) async fn read_json<T: DeserializeOwned + Send + 'static>(
        &self,
        what: &'static str,
        limit: usize,
        request: Request,
    ) -> Result<(T, impl Send)> {
        self.read_json_for(&self.namespace, what, limit, request).await
    }
}

impl TaskApi {
    /// The same, with the memory charged to `namespace`.
    pub(super) async fn read_json_for<'a, T: DeserializeOwned + Send + 'static>(
        &'a self,
        namespace: &'a Name,
        what: &'static str,
        limit: usize,
        request: Request,
    ) -> Result<(T, impl Send)> {
        let (head, body) = request.into_parts();
        let (bytes, charge) = self.intake.of(namespace).read(what, limit, &head.headers, body).await?;
        Ok((sized_work(bytes.len(), move || parse(what, &bytes)).await?, charge))
    }
}

fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, BadInput> {
    let bytes = text::read(what, bytes)?.as_bytes();
    serde_json::from_slice(bytes).map_err(|error| {
        // Only a body that fails pays for finding the field.
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        let cause = traced.err().filter(|_| error.is_data()).map_or(error.to_string(), |error| error.to_string());
        BadInput::Invalid(format!("cannot read {what}: {cause}; /docs shows the JSON that this route takes"))
    })
}
