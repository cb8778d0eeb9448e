//! Judging Wharfie's tokens, for the API and for the bridges that take them.

use std::sync::Arc;

use subtle::ConstantTimeEq;

/// The tokens that are valid on this server.
#[derive(Clone)]
pub struct Tokens {
    admin: Arc<[u8]>,
}

impl Tokens {
    /// Tokens of which `admin` is the only one.
    pub fn new(admin: &str) -> Self {
        Self { admin: admin.as_bytes().into() }
    }

    /// Whether `token` is valid. The time that this takes tells nothing of a valid one's content.
    pub fn accepts(&self, token: &[u8]) -> bool {
        token.ct_eq(&self.admin).into()
    }
}
