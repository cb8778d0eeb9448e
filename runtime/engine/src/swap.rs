//! Changing one of the engine's own state keys, unless another has changed it first.

use wharfie_model::{
    change::{Change, Effects, Refusal},
    name::Scope,
    state::{StateChange, Version, Write},
};
use wharfie_store::Store;

use crate::Result;

/// Commits `write` if `key` is as it was `seen`. Says whether it did.
pub(crate) async fn write_if_unchanged(
    store: &Store,
    scope: Scope,
    key: String,
    seen: Option<Version>,
    write: Write,
) -> Result<bool> {
    let state = StateChange { scope, reads: vec![(key.clone(), seen)], writes: vec![(key, write)] };
    match store.commit(Change::Apply(Effects { state: Some(Box::new(state)), ..Effects::default() })).await? {
        Ok(_) => Ok(true),
        Err(Refusal::Conflict(_)) => Ok(false),
        Err(other) => Err(other.into()),
    }
}
