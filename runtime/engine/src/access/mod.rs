//! On whose behalf the engine acts, and how far their token reaches.
//!
//! The actor goes with the task, not with each call. That lets the few places that everything passes
//! through (look-ups in the catalog, the choice of a query's queues, and edits of definitions) apply a
//! token's limits and write the audit log, so that no route or bridge can forget to. A task that is
//! spawned has no actor, and is the server's own: check before spawning.

mod scope;
mod tokens;

use std::{net::IpAddr, sync::Arc};

use wharfie_model::token::Grant;

pub(crate) use self::scope::{
    check_edit, check_holds, check_reaches_worker, is_in_reach, is_limited, is_only_switched,
};
pub use self::{
    scope::{check_reaches, reaches, reaches_worker},
    tokens::{Pass, StoredTokens},
};

tokio::task_local! {
    static ACTOR: Actor;
}

/// Whoever something is done for.
#[derive(Clone)]
pub struct Actor {
    /// Who they are.
    pub who: Who,
    /// Where their request came from.
    pub address: Option<IpAddr>,
    /// The bridge that it came through.
    pub via: Option<&'static str>,
}

/// The kinds of actor.
#[derive(Clone)]
pub enum Who {
    /// The holder of the server's admin token, who reaches every namespace.
    Operator,
    /// The holder of a stored token.
    Token(Arc<Pass>),
    /// A part of the server that acts by itself, such as discovery or a bridge.
    Part(&'static str),
}

impl Actor {
    /// The part of the server with this name.
    pub fn part(name: &'static str) -> Self {
        Self { who: Who::Part(name), address: None, via: None }
    }

    /// The actor of the present task, if it has one.
    pub fn current() -> Option<Self> {
        ACTOR.try_with(Self::clone).ok()
    }

    /// Does `work` as this actor.
    pub fn perform<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        ACTOR.scope(self, work)
    }

    /// Their stored token, if that is what they hold.
    pub fn pass(&self) -> Option<&Arc<Pass>> {
        if let Who::Token(pass) = &self.who { Some(pass) } else { None }
    }

    /// What the audit log calls them.
    pub fn label(&self) -> String {
        match &self.who {
            Who::Operator => OPERATOR.into(),
            Who::Token(pass) => format!("token:{}", pass.name),
            Who::Part(name) => (*name).into(),
        }
    }

    pub(crate) fn current_or_server() -> Self {
        Self::current().unwrap_or(Self::part("server"))
    }
}

/// What the holder of the server's admin token is called.
pub const OPERATOR: &str = "operator";

/// What `judge` makes of the present task's grant; nothing if it holds no stored token.
fn with_grant<T>(judge: impl FnOnce(&Grant) -> T) -> Option<T> {
    ACTOR.try_with(|actor| actor.pass().map(|pass| judge(pass.grant()))).ok().flatten()
}
