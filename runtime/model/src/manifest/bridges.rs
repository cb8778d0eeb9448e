//! The `[bridges.NAME]` sections, whose shapes only their bridges know.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, ValueDeserializer};

use super::Fault;
use crate::BadInput;

/// Reads the section of `bridge` from a manifest's `text`, if it has one, and has `check` judge it.
/// An error shows the line at fault.
pub fn bridge_section<S: DeserializeOwned, T>(
    text: &str,
    bridge: &str,
    check: impl FnOnce(S) -> Result<T, Fault>,
) -> Result<Option<T>, BadInput> {
    let read = || {
        let document = DeTable::parse(text)?;
        let section = document.get_ref().get("bridges").and_then(|bridges| bridges.get_ref().get(bridge));
        section.map(|section| S::deserialize(ValueDeserializer::from(section.clone()))).transpose()
    };
    let section = read().map_err(|error| Fault::from_toml(&error));
    section.and_then(|section| section.map(check).transpose()).map_err(|fault| fault.render(text))
}
