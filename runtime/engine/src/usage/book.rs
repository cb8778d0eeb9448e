//! Running sums that one node keeps in memory and in the store.
//!
//! A sum is stored whole, under a key that ends in a number which no other sum has, on any node. So saving it
//! again, or not knowing whether a save was made, never counts anything twice. A reader adds up the sums of a subject.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use wharfie_model::{
    change::{Change, Effects},
    name::{Name, Scope},
    state::{StateChange, Write},
    time::Time,
    usage::{Step, Sum},
};
use wharfie_store::Store;

use crate::{Error, Result};

const ROWS_PER_READ: usize = 1_000;

pub(super) struct Book<T> {
    store: Store,
    scope: Scope,
    /// By subject and start.
    sums: Mutex<BTreeMap<String, Running<T>>>,
}

/// How a sum is kept.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub step: Step,
    /// How long it outlives its step.
    pub kept_for: Duration,
    /// How long a change may stay unsaved while the step lasts.
    pub lag: Duration,
}

struct Running<T> {
    id: i64,
    sum: T,
    ends_at: Time,
    kept_until: Time,
    /// When it must be saved, if it has changed.
    save_at: Option<Time>,
}

/// A time in a form that sorts as times do.
pub(super) fn stamp(time: Time) -> String {
    format!("{:012}", time.0.max(0) / 1_000_000)
}

pub(super) fn read_stamp(text: &str) -> Option<Time> {
    text.parse::<i64>().ok()?.checked_mul(1_000_000).map(Time)
}

impl<T: Sum + Serialize + DeserializeOwned> Book<T> {
    /// It lies in the operator's namespace, so it neither counts against a tenant nor goes with one.
    pub fn new(store: Store, name: &str) -> Self {
        Self { store, scope: Scope::of_server(Name::default_namespace(), name), sums: Mutex::default() }
    }

    /// Adds `more` to the sum of the step that holds `now`. `key` is given that step's stamp.
    pub fn add(&self, terms: Terms, now: Time, more: &T, key: impl FnOnce(&str) -> String) {
        let start = terms.step.start_of(now);
        let mut sums = self.sums.lock();
        let running = sums.entry(key(&stamp(start))).or_insert_with(|| {
            let ends_at = start + terms.step.0;
            let id = self.store.mint(now);
            Running { id, sum: T::default(), ends_at, kept_until: ends_at + terms.kept_for, save_at: None }
        });
        running.sum.add(more);
        running.save_at.get_or_insert((now + terms.lag).min(running.ends_at));
    }

    /// Saves what is due `by` that time, in commits of up to `at_once` sums. Calls must not overlap.
    pub async fn save(&self, by: Time, at_once: usize) -> Result<()> {
        let now = self.store.now();
        let due = {
            let mut sums = self.sums.lock();
            sums.retain(|_, it| now < if it.save_at.is_some() { it.kept_until } else { it.ends_at });
            let due = sums.iter().filter(|(_, running)| running.save_at.is_some_and(|time| time <= by));
            Vec::from_iter(due.map(|(key, _)| key.clone()))
        };
        for keys in due.chunks(at_once) {
            let mut writes = Vec::from_iter(keys.iter().filter_map(|key| self.take_write(key, now)));
            writes.sort_by(|(one, _), (other, _)| one.cmp(other));
            let state = Some(Box::new(StateChange { scope: self.scope.clone(), reads: Vec::new(), writes }));
            let verdict = self.store.commit(Change::Apply(Effects { state, ..Effects::default() })).await;
            if let Err(error) = verdict.map_err(Error::from).and_then(|verdict| Ok(verdict?)) {
                let mut sums = self.sums.lock();
                for key in keys {
                    sums.entry(key.clone()).and_modify(|running| running.save_at = Some(now));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn take_write(&self, key: &str, now: Time) -> Option<(String, Write)> {
        let mut sums = self.sums.lock();
        let running = sums.get_mut(key)?;
        let value = serde_json::to_vec(&running.sum).ok()?.into();
        running.save_at = None;
        Some((format!("{key}/{}", running.id), Write::Set { value, expires_in: Some(running.kept_until.since(now)) }))
    }

    /// The first key of any node's from `start` on.
    pub async fn first_key(&self, start: &str) -> Result<Option<String>> {
        let own = self.sums.lock().range(start.to_owned()..).next().map(|(key, _)| key.clone());
        // Keys are ASCII, and this is its last printable character.
        let stored = self.store.state_range(&self.scope, start.."~", 1).await?.pop().map(|(key, _)| key);
        Ok(own.into_iter().chain(stored).min())
    }

    /// Shows `take` every node's sums among `keys`, this one's as they are in memory.
    pub async fn read(&self, keys: Range<String>, mut take: impl FnMut(&str, &T) -> Result<()>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let own: BTreeMap<String, T> = (self.sums.lock().range(keys.clone()))
            .map(|(key, running)| (format!("{key}/{}", running.id), running.sum.clone()))
            .collect();
        own.iter().try_for_each(|(key, sum)| take(key, sum))?;
        let Range { mut start, end } = keys;
        loop {
            let rows = self.store.state_range(&self.scope, &start..&end, ROWS_PER_READ).await?;
            for (key, value) in rows.iter().filter(|(key, _)| !own.contains_key(key)) {
                let unreadable = |error| Error::Internal(format!("cannot read stored figures: {error}"));
                take(key, &serde_json::from_slice(value).map_err(unreadable)?)?;
            }
            let Some((last, _)) = rows.get(ROWS_PER_READ - 1) else { return Ok(()) };
            start = format!("{last}\0");
        }
    }
}
