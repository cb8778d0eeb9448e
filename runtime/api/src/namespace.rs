//! The `/ns/{namespace}` prefix, which any `/v1` or `/hooks` path may carry.

use std::{fmt, sync::LazyLock};

use axum::{Router, extract::Request, http::Extensions, response::Response};
use tower::ServiceExt;
use wharfie_model::name::Name;

use crate::problem::{Problem, Result};

static DEFAULT: LazyLock<Name> = LazyLock::new(Name::default_namespace);

/// The namespace that a request's path names, if it names one.
#[derive(Clone, Default)]
pub struct Namespace(Option<Name>);

impl Namespace {
    pub fn of(extensions: &Extensions) -> Self {
        extensions.get().cloned().unwrap_or_default()
    }

    pub fn named(&self) -> Option<&Name> {
        self.0.as_ref()
    }

    pub fn name(&self) -> &Name {
        self.0.as_ref().unwrap_or(&DEFAULT)
    }
}

/// What goes before a path to reach `namespace`.
pub fn prefix(namespace: &Name) -> impl fmt::Display {
    fmt::from_fn(move |f| if *namespace == *DEFAULT { Ok(()) } else { write!(f, "/ns/{namespace}") })
}

/// Takes the prefix off a request's path and hands the request to `routes`.
pub async fn route_prefixed(routes: Router, mut request: Request) -> Result<Response> {
    let uri = request.uri();
    let no_route = || Problem::no_route(uri.path());
    let (name, _) = uri.path().strip_prefix("/ns/").and_then(|rest| rest.split_once('/')).ok_or_else(no_route)?;
    let namespace = name.parse::<Name>().map_err(|bad| bad.at("the namespace in the path"))?;
    let rest = uri.path_and_query().and_then(|whole| whole.as_str().get("/ns/".len() + name.len()..));
    *request.uri_mut() = rest.and_then(|rest| rest.parse().ok()).ok_or_else(no_route)?;
    request.extensions_mut().insert(Namespace(Some(namespace)));
    let Ok(response) = routes.oneshot(request).await;
    Ok(response)
}
