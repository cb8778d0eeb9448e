//! What an operator sets for a worker in place of its manifest's values.

#![allow(missing_docs, unused)]

use crate::{Secrets, definitions::Definitions};

#[derive(Clone)]
pub struct Overrides {
    pub(crate) definitions: Definitions,
    pub(crate) secrets: Secrets,
}
