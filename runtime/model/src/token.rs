//! Tokens, and what each may do.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// What is stored about a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenDefinition {
    /// The SHA-256 of the token, in hex.
    pub digest: String,
    /// When it was made.
    pub created_at: Time,
}
