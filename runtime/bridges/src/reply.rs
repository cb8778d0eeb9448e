//! How much of another system's reply an error repeats.

use wharfie_model::quoted;

/// Of the reason that it gives for a refusal.
pub(crate) const REASON_BYTES: usize = 2000;

/// The start of a body that is not in the form expected.
pub(crate) fn excerpt(body: &[u8]) -> String {
    quoted(&String::from_utf8_lossy(&body[..body.len().min(200)]))
}
