//! The `[bridges.NAME]` sections, whose shapes only their bridges know.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, Range},
    sync::Arc,
};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use toml::{
    Spanned,
    de::{DeTable, ValueDeserializer},
};

use super::{Fault, Manifest, triggers::Targets};
use crate::{BadInput, name::Name};

/// All that is known here of a bridge's section.
#[derive(Deserialize)]
pub(super) struct Section {
    /// The worker's queues that the bridge consumes.
    #[serde(default)]
    queues: BTreeMap<Spanned<Name>, IgnoredAny>,
}

/// The queues that bridges consume for `worker`, each with its bridge.
pub(super) fn consumed_queues(
    sections: &BTreeMap<Name, Section>,
    worker: &Name,
) -> Result<BTreeMap<Name, Name>, Fault> {
    let mut consumed = BTreeMap::new();
    for (bridge, section) in sections {
        for queue in section.queues.keys() {
            let name = queue.get_ref();
            let cause = match consumed.insert(name.clone(), bridge.clone()) {
                Some(other) => format!("bridges \"{other}\" and \"{bridge}\" both consume queue \"{name}\""),
                None if name == worker => format!("queue \"{name}\" has the worker's own name, which is its guest's"),
                None => continue,
            };
            return Err(Fault::new(cause, queue.span(), "give this queue another name"));
        }
    }
    Ok(consumed)
}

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

    /// Whether the sections are those of `other`, whatever else the manifests say.
    pub fn say_the_same_as(&self, other: &Self) -> bool {
        let sections = |it: &Self| it.text.parse::<toml::Table>().ok().and_then(|mut all| all.remove("bridges"));
        sections(self) == sections(other)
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
    let text = &*crate::text::with_plain_line_endings(text);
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
        let stages = &BTreeMap::new();
        Targets { queues: &self.queues, bridged: &self.bridged_queues, stages, alias: None }.queue(what, named, place)
    }
}
