//! The calls of the `source` export, and their answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Binary, Item, Property};
use crate::{
    blob::BlobId,
    job::{Body, Headers},
    time::Time,
};

/// Items and channels in one page.
pub const PAGE_ITEMS: usize = 10_000;
/// Bytes in them.
pub const PAGE_BYTES: usize = 32 << 20;
/// Bytes in the id of an item, a binary or a channel.
pub const ID_BYTES: usize = 4 << 10;
/// Bytes in a cursor.
pub const CURSOR_BYTES: usize = 1 << 20;

/// A slice of a source that has a cursor of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Channel {
    /// What the source knows it by.
    pub id: String,
    /// What people call it.
    pub title: String,
    /// Whatever else the connector wants to be told again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
}

/// A record that is to be destroyed in its source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Disposal {
    /// The record's id.
    pub id: String,
    /// The version that the decision was made on.
    pub version: Option<String>,
    /// Where it is.
    pub location: Option<String>,
    /// Its metadata, as the destination has it.
    #[serde(default)]
    pub metadata: Vec<Property>,
}

/// What a connector is asked to do.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceCall {
    /// List a page of channels.
    Discover {
        /// Absent at the start of a pass.
        cursor: Option<String>,
    },
    /// List a page of a channel's changes.
    Synchronise {
        /// The channel.
        channel: Channel,
        /// Absent the first time.
        cursor: Option<String>,
    },
    /// List a page of what a channel had between two times.
    Backfill {
        /// The channel.
        channel: Channel,
        /// The start, which is included.
        from: Option<Time>,
        /// The end, which is not.
        to: Option<Time>,
        /// Absent the first time.
        cursor: Option<String>,
    },
    /// Write a binary's bytes to a blob.
    Fetch(Box<Binary>),
    /// Destroy a record.
    Dispose(Disposal),
    /// Say what a notification from the source means.
    Notify(Body, Headers),
}

/// How a call that did not fail ended. With the last three, what the run found and wrote is dropped.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceAnswer {
    /// A page of a discovery, synchronisation or backfill.
    Page(Page),
    /// The blob that holds the binary.
    Fetched(BlobId),
    /// The record is destroyed.
    Disposed,
    /// The notification calls for reading these channels now, or without a list for discovery and all of them.
    Wake(Option<Vec<String>>),
    /// The source asks to be left alone for a while.
    BackOff(BackOffScope, Duration),
    /// The channel, binary or record is not there any more.
    Gone,
    /// The connector does not do this.
    Unsupported,
}

/// What one call found, and where the next goes on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    /// The items, in the order of their adding.
    pub items: Vec<Result<Item, BadItem>>,
    /// The channels.
    pub channels: Vec<Channel>,
    /// Where the next call goes on. If absent, the cursor stays as it is.
    pub cursor: Option<String>,
    /// Whether there is more to read at once.
    pub has_more: bool,
    /// The wait before the next call, in place of the usual one.
    pub delay: Option<Duration>,
}

/// An item that could not be made, or that the connector itself gave up on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadItem {
    /// Its id, as far as it has one.
    pub id: String,
    /// What is wrong with it.
    pub cause: String,
}

/// What a source's "back off" pauses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackOffScope {
    /// The channel that the call was about.
    Channel,
    /// All of the connection.
    Connection,
    /// All connections of the connector.
    Connector,
}
