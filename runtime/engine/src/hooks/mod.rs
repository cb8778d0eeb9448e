//! Hooks.

#![allow(missing_docs, unused)]

use wharfie_outbound::Outbound;

use crate::{Jobs, Replies, Secrets};

#[derive(Clone)]
pub struct Hooks;

impl Hooks {
    /// `jobs` has the store, the definitions and the token that says the node is stopping.
    pub(crate) fn start(jobs: Jobs, secrets: Secrets, replies: Replies, outbound: Outbound) -> Self {
        Self
    }
}
