//! What a route asks of a token. A handler says it once, in the type of its first argument, and both
//! the check and the OpenAPI file follow from that.

use std::sync::Arc;

use axum::http::StatusCode;
use utoipa::openapi::security::SecurityRequirement;
use utoipa_axum::router::UtoipaMethodRouter;
use wharfie_engine::access::OPERATOR;
use wharfie_model::token::{Action, Grant};

use super::{Caller, Gate};
use crate::{
    openapi,
    problem::{Problem, Result},
};

/// What a stored token must have. The operator's passes them all.
#[derive(Clone, Copy)]
pub enum Requirement {
    /// Nothing.
    Any,
    /// One of these actions.
    OneOf(&'static [Action]),
    /// No stored token will do.
    Operator,
}

impl Requirement {
    /// Refuses a token that falls short.
    pub fn check(self, grant: &Grant) -> Result<()> {
        let detail = match self {
            Self::Any => return Ok(()),
            Self::OneOf(actions) if actions.iter().any(|action| grant.allows(*action)) => return Ok(()),
            Self::OneOf(actions) => {
                let actions = Vec::from_iter(actions.iter().map(|action| format!("`{action}`"))).join(" or ");
                format!("this needs the action {actions}, which this token lacks; use a token that has it")
            }
            Self::Operator => "this is for the operator alone; use the server's admin token".into(),
        };
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }

    /// The alternatives, each as a role of `scheme`.
    pub fn security(self, scheme: &str) -> Vec<SecurityRequirement> {
        let roles = match self {
            Self::Any => vec![None],
            Self::OneOf(actions) => actions.iter().map(|action| Some(action.to_string())).collect(),
            Self::Operator => vec![Some(OPERATOR.to_owned())],
        };
        roles.into_iter().map(|role| SecurityRequirement::new(scheme, role)).collect()
    }
}

/// A [`Requirement`] as a type.
pub trait Need {
    /// What it stands for.
    const REQUIREMENT: Requirement;
}

macro_rules! needs {
    ($($(#[$doc:meta])* $name:ident = $requirement:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Need for $name {
            const REQUIREMENT: Requirement = $requirement;
        }
    )*};
}

needs! {
    /// Any valid token.
    Any = Requirement::Any;
    /// The action `read`.
    Read = Requirement::OneOf(&[Action::Read]);
    /// The action `enqueue`.
    Enqueue = Requirement::OneOf(&[Action::Enqueue]);
    /// The action `consume`.
    Consume = Requirement::OneOf(&[Action::Consume]);
    /// The action `deploy`.
    Deploy = Requirement::OneOf(&[Action::Deploy]);
    /// The action `admin`.
    Admin = Requirement::OneOf(&[Action::Admin]);
    /// For what an outside worker must see to do its jobs.
    ReadOrConsume = Requirement::OneOf(&[Action::Read, Action::Consume]);
    /// For what goes into a payload or a result.
    EnqueueOrConsume = Requirement::OneOf(&[Action::Enqueue, Action::Consume]);
    /// The server's admin token.
    Operator = Requirement::Operator;
}

/// A handler whose first argument is a [`Caller`].
pub(crate) trait Guarded<Arguments> {
    const REQUIREMENT: Requirement;
}

macro_rules! guarded {
    ($($rest:ident)*) => {
        impl<F: Fn(Caller<N>, $($rest),*) -> R, N: Need, R, $($rest),*> Guarded<(N, $($rest),*)> for F {
            const REQUIREMENT: Requirement = N::REQUIREMENT;
        }
    };
}

guarded!();
guarded!(A);
guarded!(A B);
guarded!(A B C);
guarded!(A B C D);

type Route = UtoipaMethodRouter<Arc<Gate>>;

pub(crate) fn described<H: Guarded<A>, A>(_handler: H, mut route: Route) -> Route {
    let security = H::REQUIREMENT.security(openapi::TOKEN);
    openapi::operations(&mut route.1).for_each(|(_, operation)| operation.security = Some(security.clone()));
    route
}

pub(crate) fn joined((mut schemas, mut paths, router): Route, other: Route) -> Route {
    schemas.extend(other.0);
    paths.merge(other.1);
    (schemas, paths, router.merge(other.2))
}

/// Like [`utoipa_axum::routes`], and notes in the OpenAPI file what each handler needs.
macro_rules! guarded_routes {
    ($handler:ident) => {
        $crate::caller::need::described($handler, utoipa_axum::routes!($handler))
    };
    ($first:ident, $($rest:ident),+) => {
        $crate::caller::need::joined($crate::caller::routes!($first), $crate::caller::routes!($($rest),+))
    };
}
pub(crate) use guarded_routes as routes;
