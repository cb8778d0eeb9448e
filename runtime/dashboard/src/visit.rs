//! One request from someone who is signed in.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, Method, StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use jiff::Timestamp;

use crate::{
    Site,
    api::{Client, Problem},
    cookies::Jar,
    guard::Fields,
    links::{self, PREFIX, SIGN_IN},
    parts::layout,
    sessions::Session,
    shapes::Caller,
};

pub struct Visit {
    /// Calls in the namespace that is being looked at.
    pub api: Client,
    pub caller: Caller,
    pub namespace: String,
    pub query: Fields,
    /// The named parts of the path.
    pub path: Fields,
    pub headers: HeaderMap,
    pub jar: Jar,
    pub proof: String,
    pub now: Timestamp,
    /// Why a sign-out cannot be ruled out. Only the first page is reached so, and it then shows only what is wrong.
    pub doubt: Option<Problem>,
    /// What goes before a page's path to stay in this namespace.
    base: String,
    here: String,
}

impl Visit {
    /// The address of a page of this namespace.
    pub fn link(&self, path: &str, query: &[(&str, &str)]) -> String {
        let path = if path.is_empty() && self.base == PREFIX { "/".into() } else { format!("{}{path}", self.base) };
        links::with_query(&path, query)
    }

    /// The address of one thing's page, such as `("jobs", id)`.
    pub fn link_to(&self, kind: &str, name: &str) -> String {
        format!("{}/{kind}/{}", self.base, links::segment(name))
    }

    /// This page's address, with `changes` to its query. An empty value takes a parameter out.
    pub fn here(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.query.0.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let query = kept.map(|(name, value)| (&**name, &**value)).chain(changes.iter().copied());
        links::with_query(&self.here, &Vec::from_iter(query))
    }

    /// Whether this is the page at `path`.
    pub fn is_at(&self, path: &str) -> bool {
        self.here.strip_prefix(&self.base).unwrap_or_default() == path
    }

    /// Whether the script is only bringing an open page up to date.
    pub fn is_refresh(&self) -> bool {
        self.headers.contains_key("wharfie-refresh")
    }
}

impl FromRequestParts<Arc<Site>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, site: &Arc<Site>) -> Result<Self, Response> {
        let jar = Jar::of(site, head);
        let Some(session) = jar.get::<Session>() else { return Err(to_sign_in(head)) };
        let doubt = match session.has_ended(site).await {
            Ok(false) => None,
            Ok(true) => return Err(to_sign_in(head)),
            Err(problem) if head.uri.path() == "/" => Some(problem),
            Err(problem) => return Err(layout::bare_problem(&problem)),
        };
        let Session { token, proof, .. } = session;
        let api = Client::new(site, head, &token).map_err(|problem| layout::bare_problem(&problem))?;
        let caller: Caller = match api.get("/v1/caller", &[]).await {
            Ok(caller) => caller,
            Err(Problem { status: StatusCode::UNAUTHORIZED, .. }) => {
                // Otherwise an open page would go on trying the token, until its address was throttled.
                let mut response = to_sign_in(head);
                jar.remove::<Session>(&mut response);
                return Err(response);
            }
            Err(problem) => return Err(layout::bare_problem(&problem)),
        };
        let parts = RawPathParams::from_request_parts(head, site).await;
        let parts = parts.map_err(|rejection| layout::bare_problem(&Problem::invalid(rejection.body_text())))?;
        let path = Fields(parts.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
        let (api, base, namespace) = match path.get("namespace") {
            "" => (api, PREFIX.to_owned(), caller.namespace.clone()),
            named => (api.within(named), links::of_namespace(named), named.to_owned()),
        };
        Ok(Self {
            api,
            caller,
            namespace,
            query: Fields::parse(head.uri.query().unwrap_or_default().as_bytes()),
            path,
            headers: head.headers.clone(),
            jar,
            proof,
            now: Timestamp::now(),
            doubt,
            base,
            here: head.uri.path().to_owned(),
        })
    }
}

fn to_sign_in(head: &Parts) -> Response {
    let wanted = head.uri.path_and_query().map(|target| target.as_str());
    let next = wanted.filter(|target| head.method == Method::GET && *target != "/").unwrap_or_default();
    Redirect::to(&links::with_query(SIGN_IN, &[("next", next)])).into_response()
}
