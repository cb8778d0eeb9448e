//! A job's result and checkpoint as JSON, for systems that keep nothing else.

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wharfie_model::{job::Body, relay::Checkpoint};

/// What a task that is handed back keeps, and its next fetch brings along.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Carried {
    wharfie_round: u32,
    /// In base64.
    wharfie_checkpoint: String,
}

impl From<&Checkpoint> for Carried {
    fn from(Checkpoint { round, bytes }: &Checkpoint) -> Self {
        Self { wharfie_round: *round, wharfie_checkpoint: BASE64_STANDARD.encode(bytes) }
    }
}

impl Carried {
    pub fn into_checkpoint(self) -> Option<Checkpoint> {
        let bytes = BASE64_STANDARD.decode(self.wharfie_checkpoint).ok()?.into();
        Some(Checkpoint { round: self.wharfie_round.max(1), bytes })
    }
}

/// A result that is not JSON becomes a string: its text, or else its bytes in base64.
pub(crate) fn json_of(body: &Body) -> Value {
    match str::from_utf8(&body.bytes) {
        Ok("") => Value::Null,
        Ok(text) => body.is_json().then(|| serde_json::from_str(text).ok()).flatten().unwrap_or_else(|| text.into()),
        Err(_) => BASE64_STANDARD.encode(&body.bytes).into(),
    }
}
