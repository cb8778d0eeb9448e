//! Connectors: workers that read a source of content page by page.
//!
//! ```
//! use wharfie_sdk::{
//!     Context,
//!     connector::{Channel, Connector, Entry, Next, Page, Result},
//! };
//!
//! struct Numbers;
//!
//! #[wharfie_sdk::connector]
//! impl Connector for Numbers {
//!     fn synchronise(_: &Context, _: &Channel, page: &Page) -> Result<Next> {
//!         let number: u32 = page.cursor()?.unwrap_or(1);
//!         if number > 3 {
//!             return Ok(Next::done());
//!         }
//!         page.record(Entry::new(number, format!("Number {number}")));
//!         Next::more(&(number + 1))
//!     }
//! }
//! ```
//!
//! A page's items, its cursor and the call's state writes commit together, and only after `Ok`.

mod items;
mod page;
mod stop;

use std::io::Write;

pub use jiff::Timestamp;

pub use self::{
    items::{AuditEvent, Binary, Channel, Delivered, Disposal, Entry, Item, Property, Value},
    page::{Channels, Next, Page},
    stop::{Result, Scope, Stop},
};
use crate::{Body, Context, http::find_header};

/// The part of a connector that talks to its source. Mark the `impl` with `#[wharfie_sdk::connector]`.
///
/// Each call has a fresh instance, and sees the config, secrets and state of one connection.
#[allow(unused_variables, reason = "the names show in the docs")]
pub trait Connector {
    /// Adds a page of what has changed in `channel` since the page's cursor.
    fn synchronise(ctx: &Context, channel: &Channel, page: &Page) -> Result<Next>;

    /// Adds a page of channels. Each pass starts with no cursor. Without this, there is one channel.
    fn discover(ctx: &Context, channels: &Channels) -> Result<Next> {
        Err(Stop::Unsupported)
    }

    /// Adds a page of what `channel` has from `period`. It has a cursor of its own.
    fn backfill(ctx: &Context, channel: &Channel, period: Period, page: &Page) -> Result<Next> {
        Err(Stop::Unsupported)
    }

    /// Writes the bytes of `binary` to `out`, which is buffered and streams to the blob store.
    fn fetch(ctx: &Context, binary: &Binary, out: &mut dyn Write) -> Result<()> {
        Err(Stop::Unsupported)
    }

    /// Destroys a record in the source. If it is not there any more, say [`Stop::Gone`].
    fn dispose(ctx: &Context, record: &Disposal) -> Result<()> {
        Err(Stop::Unsupported)
    }

    /// Says which channels a notification from the source is about.
    fn notify(ctx: &Context, notification: &Notification) -> Result<Wake> {
        Ok(Wake::All)
    }
}

/// The times that a backfill covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    /// The start, which is included.
    pub since: Option<Timestamp>,
    /// The end, which is not.
    pub until: Option<Timestamp>,
}

impl Period {
    /// Whether `time` is in it.
    pub fn contains(self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}

/// What a hook took in from the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification {
    /// Its body.
    pub body: Body,
    /// Its headers.
    pub headers: Vec<(String, String)>,
}

impl Notification {
    /// The value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }
}

/// What to read at once after a notification.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Run discovery, and read every channel.
    All,
    /// Read the channels with these ids, which may be none.
    Channels(Vec<String>),
}

/// Has `C` write a binary to a new blob, and returns the blob's id.
pub(crate) fn fetch<C: Connector>(context: &Context, binary: &Binary) -> Result<String> {
    let mut blob = context.blobs().create(binary.content_type.as_deref().unwrap_or("application/octet-stream"))?;
    C::fetch(context, binary, &mut blob)?;
    Ok(blob.finish()?)
}
