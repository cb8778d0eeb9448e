//! The `[bridges.NAME]` sections, whose shapes only their bridges know.

use std::ops::Range;

use std::{collections::BTreeSet, ops::Deref, sync::Arc};

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, ValueDeserializer},
};

use super::{Fault, Manifest, triggers::Targets};
use crate::{BadInput, name::Name};

/// The bridges that a manifest has a section for, with the text that those are read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BridgeSections {
    names: BTreeSet<Name>,
    text: Arc<str>,
}

impl BridgeSections {
    pub(super) fn new(names: BTreeSet<Name>, text: &str) -> Self {
        Self { text: if names.is_empty() { Arc::default() } else { text.into() }, names }
    }

    /// Like [`bridge_section`], with this manifest's text.
    pub fn read<S: DeserializeOwned, T>(
        &self,
        bridge: &str,
        check: impl FnOnce(S) -> Result<T, Fault>,
    ) -> Result<Option<T>, BadInput> {
        if self.names.contains(bridge) { bridge_section(&self.text, bridge, check) } else { Ok(None) }
    }
}

impl Deref for BridgeSections {
    type Target = BTreeSet<Name>;

    fn deref(&self) -> &Self::Target {
        &self.names
    }
}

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

impl Manifest {
    /// The queue that `what`, a part of a bridge's section at `place`, feeds: the one `named`, or the only one.
    pub fn fed_queue(&self, what: &str, named: Option<Spanned<Name>>, place: Range<usize>) -> Result<Name, Fault> {
        Targets { queues: &self.queues, alias: None }.queue(what, named, place)
    }
}
