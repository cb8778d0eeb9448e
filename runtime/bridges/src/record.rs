//! What bridges keep in their state.
//!
//! Each record is a JSON object that a later release must read: a field may be added, with a default,
//! but none is renamed, and one that is unknown is passed over.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use wharfie_engine::{Bridges, Error, Result};
use wharfie_model::{
    name::Scope,
    quoted,
    state::{Version, Write},
};

pub(crate) fn write(record: &impl Serialize, expires_in: Option<Duration>) -> Write {
    let json = serde_json::to_vec(record).expect("records have only text for keys, so they always serialise");
    Write::Set { value: json.into(), expires_in }
}

/// The record under `key`, and its version.
pub(crate) async fn read<T: DeserializeOwned>(
    bridges: &Bridges,
    scope: &Scope,
    key: &str,
) -> Result<(Option<T>, Option<Version>)> {
    let Some(entry) = bridges.state(scope, key).await? else { return Ok((None, None)) };
    Ok((Some(decode(key, &entry.value)?), Some(entry.version)))
}

pub(crate) fn decode<T: DeserializeOwned>(key: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::Internal(format!("a bridge's record {} is damaged: {error}", quoted(key))))
}
