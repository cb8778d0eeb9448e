//! A namespace's connections. Copying them, changing one and finding what has changed all take about
//! as long among thousands as among a few.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rpds::RedBlackTreeMapSync;
use wharfie_model::name::Name;

use crate::Connection;

/// Numbers the changes of all rosters, so that one which is made anew still comes after those that it replaces.
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// The connections of a namespace at one moment. Each is the same `Arc` until it changes.
#[derive(Clone, Default)]
pub struct Roster {
    /// Each with the number of its last change.
    by_name: RedBlackTreeMapSync<Name, (u64, Arc<Connection>)>,
    by_change: RedBlackTreeMapSync<u64, Arc<Connection>>,
    /// Any later change has at least this number.
    changes: u64,
    /// How many of their secrets each key has sealed.
    sealed_by: BTreeMap<String, usize>,
}

impl Roster {
    /// All of them, by name.
    pub fn values(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.by_name.iter().map(|(_, (_, connection))| connection)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Connection>> {
        self.by_name.get(name).map(|(_, connection)| connection)
    }

    pub(crate) fn count(&self) -> usize {
        self.by_name.size()
    }

    /// Those that are new or have changed since this roster was `earlier`.
    pub(crate) fn changed_since(&self, earlier: Option<&Self>) -> impl Iterator<Item = &Arc<Connection>> {
        self.by_change.range(earlier.map_or(0, |earlier| earlier.changes)..).map(|(_, connection)| connection)
    }

    /// The ids of the keys that their secrets are sealed with, each with a count.
    pub(crate) fn sealing_keys(&self) -> impl Iterator<Item = (&String, usize)> {
        self.sealed_by.iter().filter(|(_, count)| **count > 0).map(|(key, count)| (key, *count))
    }

    pub(crate) fn insert(&mut self, connection: Arc<Connection>) {
        self.remove(&connection.name);
        for sealed in connection.definition.secrets.values() {
            *self.sealed_by.entry(sealed.key.clone()).or_default() += 1;
        }
        let change = CHANGES.fetch_add(1, Relaxed);
        self.by_change.insert_mut(change, connection.clone());
        self.by_name.insert_mut(connection.name.clone(), (change, connection));
        self.changes = change + 1;
    }

    pub(crate) fn remove(&mut self, name: &str) {
        let Some((change, connection)) = self.by_name.get(name).cloned() else { return };
        for sealed in connection.definition.secrets.values() {
            self.sealed_by.entry(sealed.key.clone()).and_modify(|count| *count -= 1);
        }
        self.by_change.remove_mut(&change);
        self.by_name.remove_mut(name);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn connection(name: &str) -> Arc<Connection> {
        let definition = json!({
            "id": 1, "worker": "w", "is_enabled": true, "config": {}, "content": {},
            "created_at": wharfie_model::time::Time(0),
        });
        let (namespace, definition) = (Name::default_namespace(), serde_json::from_value(definition).unwrap());
        Arc::new(Connection { namespace, name: name.parse().unwrap(), definition })
    }

    fn names<'a>(connections: impl Iterator<Item = &'a Arc<Connection>>) -> Vec<&'a str> {
        connections.map(|connection| &*connection.name).collect()
    }

    #[test]
    fn only_what_is_new_or_changed_and_still_there_has_changed() {
        let mut earlier = Roster::default();
        ["c", "b", "a"].into_iter().for_each(|name| earlier.insert(connection(name)));
        let mut later = earlier.clone();
        ["b", "e", "d", "b"].into_iter().for_each(|name| later.insert(connection(name)));
        ["a", "e", "unknown"].into_iter().for_each(|name| later.remove(name));

        assert_eq!(names(later.changed_since(Some(&earlier))), ["d", "b"]);
        assert_eq!(names(later.changed_since(Some(&later))), [""; 0]);
        assert_eq!(names(later.changed_since(None)), ["c", "d", "b"]);
        assert_eq!([names(earlier.values()), names(later.values())], [["a", "b", "c"], ["b", "c", "d"]]);
    }

    #[test]
    fn all_of_a_roster_that_was_made_anew_has_changed() {
        let [earlier, later] = ["a", "b"].map(|name| {
            let mut roster = Roster::default();
            roster.insert(connection(name));
            roster
        });
        assert_eq!(names(later.changed_since(Some(&earlier))), ["b"]);
    }
}
