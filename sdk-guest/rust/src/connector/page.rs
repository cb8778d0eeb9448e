//! The page that a call fills, and where the next call goes on.

use std::{fmt::Display, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use super::{AuditEvent, Channel, Entry, Item, Result, Stop};
use crate::{
    Context,
    body::{from_json, unwritable},
    host::Host,
};

/// A page of a synchronisation or a backfill. It takes up to 10,000 items in 32 MiB.
///
/// Adding never fails: a malformed item becomes a dead letter, and the rest of the page goes on.
pub struct Page<'a> {
    host: &'a Host,
    cursor: Option<String>,
}

impl<'a> Page<'a> {
    pub(crate) fn new(context: &'a Context, cursor: Option<String>) -> Self {
        Self { host: &context.host, cursor }
    }

    /// What the last page left in its [`Next`]. There is none the first time, or after a reset.
    pub fn cursor<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let cursor = self.cursor.as_ref().map(|json| from_json(json.as_bytes())).transpose();
        cursor.map_err(|fault| {
            Stop::fatal(format_args!("the cursor {fault}; read its older form too, or reset the connection"))
        })
    }

    /// Adds a new or changed record.
    pub fn record(&self, record: Entry) {
        self.add(&Item::Record(record));
    }

    /// Adds a new or changed folder of records.
    pub fn aggregation(&self, aggregation: Entry) {
        self.add(&Item::Aggregation(aggregation));
    }

    /// Adds something that happened to a record.
    pub fn audit_event(&self, event: AuditEvent) {
        self.add(&Item::AuditEvent(event));
    }

    /// Says that the source no longer has the record or aggregation `id`.
    pub fn removal(&self, id: impl Display) {
        self.add(&Item::Removal { id: id.to_string() });
    }

    /// Makes a dead letter for an item that cannot be read, so that it does not hold up the rest.
    pub fn reject(&self, id: impl Display, cause: impl Display) {
        self.host.reject_item(&id.to_string(), &format!("{cause:#}"));
    }

    fn add(&self, item: &Item) {
        match serde_json::to_string(item) {
            Ok(json) => self.host.add_item(&json),
            Err(error) => self.reject(item.id(), unwritable(error)),
        }
    }
}

/// A page of a discovery.
pub struct Channels<'a>(Page<'a>);

impl<'a> Channels<'a> {
    pub(crate) fn new(context: &'a Context, cursor: Option<String>) -> Self {
        Self(Page::new(context, cursor))
    }

    /// What the last page of this pass left in its [`Next`].
    pub fn cursor<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.0.cursor()
    }

    /// Adds a channel. One that is known already keeps its cursor.
    pub fn add(&self, channel: &Channel) {
        match serde_json::to_string(channel) {
            Ok(json) => self.0.host.add_channel(&json),
            Err(error) => self.0.reject(&channel.id, unwritable(error)),
        }
    }

    /// Adds something that happened in the source.
    pub fn audit_event(&self, event: AuditEvent) {
        self.0.audit_event(event);
    }
}

/// Where the call after a page goes on, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Next {
    pub(crate) cursor: Option<String>,
    pub(crate) has_more: bool,
    pub(crate) delay: Option<Duration>,
}

impl Next {
    /// There is more to read at once, from `cursor`.
    pub fn more(cursor: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(Self { has_more: true, ..Self::caught_up(cursor)? })
    }

    /// That is all for now. The next poll starts from `cursor`.
    pub fn caught_up(cursor: &(impl Serialize + ?Sized)) -> Result<Self> {
        let cursor = serde_json::to_string(cursor)
            .map_err(|error| Stop::fatal(format_args!("the cursor: {}", unwritable(error))))?;
        Ok(Self { cursor: Some(cursor), ..Self::done() })
    }

    /// That is all, and the cursor stays as it is. A pass of discovery or a backfill ends so.
    pub fn done() -> Self {
        Self { cursor: None, has_more: false, delay: None }
    }

    /// Has the next call come after `delay`, in place of the usual wait.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }
}
