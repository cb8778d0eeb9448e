//! A worker's key-value state, as one attempt sees and changes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    time::Duration,
};

use bytes::Bytes;

use crate::{
    BadInput,
    limits::{self, check_size},
    name::Scope,
    quoted,
    time::Time,
};

/// Identifies one write of a key. No version is ever used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub i64);

/// What is stored under a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The value.
    pub value: Bytes,
    /// The write that set it.
    pub version: Version,
    /// The key counts as absent from this time on.
    pub expires_at: Option<Time>,
}

/// A key with its scope, in a form that only the store reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredKey(pub Vec<u8>);

/// A change to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Replaces the value and the expiry.
    Set {
        /// The new value.
        value: Bytes,
        /// How long after the commit it expires.
        expires_in: Option<Duration>,
    },
    /// Removes the key.
    Delete,
    /// Adds to the counter that is stored at the time of the commit.
    Add(i64),
}

/// Writes that commit only if everything that was read is unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateChange {
    /// Whose state it is.
    pub scope: Scope,
    /// The keys that were read, sorted, with the version seen of those that were present.
    pub reads: Vec<(String, Option<Version>)>,
    /// The writes, sorted by key.
    pub writes: Vec<(String, Write)>,
}

/// Some of the keys that a listing matches, in byte order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPage {
    /// The keys.
    pub keys: Vec<String>,
    /// The key after which the listing goes on; absent on the last page.
    pub next: Option<String>,
}

/// The host keeps what must commit with a guest's state under keys that start with this. No guest
/// or caller can name or list them.
pub const HOST_PREFIX: &str = "\0";

/// Refuses a key that is empty, the host's, or past the limit.
pub fn check_key(key: &str) -> Result<(), BadInput> {
    if key.is_empty() {
        return Err(BadInput::Invalid("the state key is empty; give it at least one character".into()));
    }
    if key.starts_with(HOST_PREFIX) {
        return Err(BadInput::Invalid(
            "the state key starts with NUL, which is reserved; put something before it".into(),
        ));
    }
    check_size("the state key", key.len(), limits::STATE_KEY_BYTES)
}

/// The value of the counter at `key` once `amount` is added to its `current` value.
pub fn added(key: &str, current: Option<&[u8]>, amount: i64) -> Result<Bytes, BadInput> {
    let count = match current {
        None => 0,
        Some(digits) => serde_json::from_slice::<i64>(digits).map_err(|_| {
            BadInput::Invalid(format!(
                "cannot add to state key {}: its value is not a 64-bit whole number; set it to one, or delete it",
                quoted(key)
            ))
        })?,
    };
    Ok(sum(key, count, amount)?.to_string().into())
}

fn sum(key: &str, count: i64, amount: i64) -> Result<i64, BadInput> {
    count.checked_add(amount).ok_or_else(|| {
        BadInput::Invalid(format!("cannot add {amount} to state key {}: the sum does not fit in 64 bits", quoted(key)))
    })
}

/// One attempt's reads and unsaved writes. Reading a key twice gives the same value.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    reads: BTreeMap<String, Option<Entry>>,
    writes: BTreeMap<String, Write>,
    keys: usize,
    bytes: usize,
}

impl Draft {
    /// Whether [`Self::get`] needs the stored entry of `key` first.
    pub fn must_fetch(&self, key: &str) -> bool {
        !self.reads.contains_key(key) && matches!(self.writes.get(key), None | Some(Write::Add(_)))
    }

    /// Notes what the store holds for a key that [`Self::must_fetch`] asked for.
    pub fn fetched(&mut self, key: &str, entry: Option<Entry>) {
        self.touch(key);
        self.bytes += entry.as_ref().map_or(0, |entry| entry.value.len());
        self.reads.insert(key.to_owned(), entry);
    }

    /// The value of `key` with this attempt's writes applied.
    pub fn get(&self, key: &str) -> Result<Option<Bytes>, BadInput> {
        let stored = self.reads.get(key).and_then(Option::as_ref).map(|entry| &entry.value);
        match self.writes.get(key) {
            None => Ok(stored.cloned()),
            Some(Write::Set { value, .. }) => Ok(Some(value.clone())),
            Some(Write::Delete) => Ok(None),
            Some(Write::Add(amount)) => added(key, stored.map(Bytes::as_ref), *amount).map(Some),
        }
    }

    /// Applies `write` to `key`, on top of any earlier write to it.
    pub fn write(&mut self, key: &str, write: Write) -> Result<(), BadInput> {
        check_key(key)?;
        let write = match write {
            Write::Add(amount) => self.merge_add(key, amount)?,
            replacement => replacement,
        };
        let size = |write: &Write| if let Write::Set { value, .. } = write { value.len() } else { 0 };
        check_size("the state value", size(&write), limits::STATE_VALUE_BYTES)?;
        self.touch(key);
        self.bytes += size(&write);
        self.bytes -= self.writes.insert(key.to_owned(), write).as_ref().map_or(0, size);
        Ok(())
    }

    fn merge_add(&self, key: &str, amount: i64) -> Result<Write, BadInput> {
        let earlier = match self.writes.get(key) {
            Some(Write::Set { value, expires_in }) => {
                return Ok(Write::Set { value: added(key, Some(value), amount)?, expires_in: *expires_in });
            }
            Some(Write::Delete) => return Ok(Write::Set { value: added(key, None, amount)?, expires_in: None }),
            Some(Write::Add(earlier)) => *earlier,
            None => 0,
        };
        let total = sum(key, earlier, amount)?;
        if let Some(Some(entry)) = self.reads.get(key) {
            added(key, Some(&entry.value), total)?;
        }
        Ok(Write::Add(total))
    }

    fn touch(&mut self, key: &str) {
        if !self.reads.contains_key(key) && !self.writes.contains_key(key) {
            self.keys += 1;
            self.bytes += key.len();
        }
    }

    /// Lays this attempt's writes over `stored`, the store's page for the same listing.
    pub fn overlay(&self, prefix: &str, after: Option<&str>, limit: usize, stored: KeyPage) -> KeyPage {
        let start = match after {
            Some(after) if after >= prefix => Bound::Excluded(after),
            _ => Bound::Included(prefix),
        };
        let within_page = |key: &String| key.starts_with(prefix) && stored.next.as_ref().is_none_or(|last| key <= last);
        let mut keys: BTreeSet<&String> = stored.keys.iter().collect();
        let mut added = 0;
        for (key, write) in self.writes.range::<str, _>((start, Bound::Unbounded)) {
            if !within_page(key) || added > limit {
                break;
            } else if *write == Write::Delete {
                keys.remove(key);
            } else {
                keys.insert(key);
                added += 1;
            }
        }
        let is_cut = keys.len() > limit;
        let keys: Vec<String> = keys.into_iter().take(limit).cloned().collect();
        KeyPage { next: if is_cut { keys.last().cloned() } else { stored.next.clone() }, keys }
    }

    /// Whether it has written `key`.
    pub fn writes_to(&self, key: &str) -> bool {
        self.writes.contains_key(key)
    }

    /// Whether it has written any key that starts with `prefix`.
    pub fn writes_under(&self, prefix: &str) -> bool {
        let first = self.writes.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)).next();
        first.is_some_and(|(key, _)| key.starts_with(prefix))
    }

    /// A draft with only those of its reads that still hold once `other` has committed.
    #[must_use]
    pub fn reads_untouched_by(&self, other: &Self) -> Self {
        let mut kept = Self::default();
        for (key, entry) in self.reads.iter().filter(|(key, _)| !other.writes_to(key)) {
            kept.fetched(key, entry.clone());
        }
        kept
    }

    /// Adds a `later` draft, which has read none of this one's writes, so that both commit as one.
    pub fn absorb(&mut self, later: Self) -> Result<(), BadInput> {
        if later.writes.is_empty() {
            return Ok(());
        } else if self.writes.is_empty() {
            *self = later;
            return Ok(());
        }
        for (key, entry) in later.reads {
            if !self.reads.contains_key(&key) {
                self.fetched(&key, entry);
            }
        }
        later.writes.into_iter().try_for_each(|(key, write)| self.write(&key, write))
    }

    /// About how much memory the draft takes.
    pub fn weight(&self) -> usize {
        self.bytes + 128 * self.keys
    }

    /// Refuses a draft that has grown past what one attempt may hold.
    pub fn check_totals(&self) -> Result<(), BadInput> {
        if self.keys <= limits::ATTEMPT_STATE_KEYS && self.bytes <= limits::ATTEMPT_STATE_BYTES {
            return Ok(());
        }
        Err(BadInput::TooLarge(format!(
            "the attempt read and wrote more state than the limit of {} keys or {}; \
             do part of the work and answer `again`, or split it over several jobs",
            limits::ATTEMPT_STATE_KEYS,
            limits::show_bytes(limits::ATTEMPT_STATE_BYTES)
        )))
    }

    /// What to commit. An attempt that wrote nothing has nothing to check.
    pub fn into_change(self, scope: &Scope) -> Option<StateChange> {
        (!self.writes.is_empty()).then(|| StateChange {
            scope: scope.clone(),
            reads: self.reads.into_iter().map(|(key, entry)| (key, entry.map(|entry| entry.version))).collect(),
            writes: self.writes.into_iter().collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn set(value: &'static str) -> Write {
        Write::Set { value: value.into(), expires_in: None }
    }

    fn entry(value: &'static str) -> Option<Entry> {
        Some(Entry { value: value.into(), version: Version(1), expires_at: None })
    }

    #[test]
    fn reads_see_the_attempts_own_writes() {
        let mut draft = Draft::default();
        draft.write("a", set("4")).unwrap();
        draft.write("a", Write::Add(3)).unwrap();
        assert!(!draft.must_fetch("a"));
        assert_eq!(draft.get("a"), Ok(Some("7".into())));

        draft.write("b", Write::Add(2)).unwrap();
        assert!(draft.must_fetch("b"));
        draft.fetched("b", entry("40"));
        assert_eq!(draft.get("b"), Ok(Some("42".into())));
        draft.write("b", Write::Delete).unwrap();
        assert_eq!(draft.get("b"), Ok(None));
    }

    #[test]
    fn a_refused_add_changes_nothing() {
        let mut draft = Draft::default();
        draft.fetched("text", entry("\"hi\""));
        assert!(draft.write("text", Write::Add(1)).is_err());
        assert_eq!(draft.get("text"), Ok(Some("\"hi\"".into())));

        draft.write("big", Write::Add(i64::MAX)).unwrap();
        assert!(draft.write("big", Write::Add(1)).is_err());
    }

    #[test]
    fn rewriting_one_key_does_not_add_up_against_the_limit() {
        let mut draft = Draft::default();
        let value = Bytes::from(vec![0; limits::STATE_VALUE_BYTES]);
        for key in ["a"; 20] {
            draft.write(key, Write::Set { value: value.clone(), expires_in: None }).unwrap();
        }
        assert_eq!(draft.check_totals(), Ok(()));
        for key in 0..8 {
            draft.write(&key.to_string(), Write::Set { value: value.clone(), expires_in: None }).unwrap();
        }
        assert!(draft.check_totals().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn paging_lists_stored_and_written_keys_once(
            stored in prop::collection::btree_set("[ab]{1,4}", 0..20),
            writes in prop::collection::vec(("[ab]{1,4}", any::<bool>()), 0..20),
            prefix in "[ab]{0,1}",
            limit in 1_usize..5,
        ) {
            let mut draft = Draft::default();
            let mut expected = stored.clone();
            for (key, keep) in writes {
                draft.write(&key, if keep { set("x") } else { Write::Delete }).unwrap();
                if keep { expected.insert(key) } else { expected.remove(&key) };
            }
            expected.retain(|key| key.starts_with(&prefix));

            let (mut listed, mut after) = (Vec::new(), None::<String>);
            loop {
                let matching = stored.iter().filter(|key| key.starts_with(&prefix) && Some(*key) > after.as_ref());
                let keys: Vec<String> = matching.clone().take(limit).cloned().collect();
                let next = keys.last().filter(|_| matching.count() > limit).cloned();
                let page = draft.overlay(&prefix, after.as_deref(), limit, KeyPage { keys, next });
                prop_assert!(page.keys.len() <= limit);
                listed.extend(page.keys);
                after = page.next;
                if after.is_none() { break; }
            }
            prop_assert_eq!(listed, Vec::from_iter(expected));
        }
    }
}
