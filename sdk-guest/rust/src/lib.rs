//! Write Wharfie workers in Rust.
//!
//! ```
//! use wharfie_sdk::{Context, Result};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     id: u64,
//!     email: String,
//! }
//!
//! #[wharfie_sdk::task]
//! fn accept(ctx: &Context, order: Order) -> Result<u64> {
//!     ctx.state().add("accepted", 1)?;
//!     ctx.enqueue("notify", &order.email)?;
//!     Ok(order.id)
//! }
//! ```
//!
//! State writes and new jobs commit together when the handler returns `Ok`, and not at all otherwise.
//! Built for anything but WebAssembly, the crate runs handlers in memory: see `testing::TestWorker`.

mod blobs;
mod body;
pub mod connector;
mod context;
mod delivery;
#[cfg(feature = "dropzone")]
pub mod dropzone;
mod error;
mod handler;
#[cfg_attr(target_arch = "wasm32", path = "host/component/mod.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "host/memory/mod.rs")]
mod host;
pub mod http;
mod options;
mod outcome;
mod pieces;
mod reply;
pub mod sql;
mod state;
mod steps;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use blobs::{BlobReader, BlobWriter, Blobs};
pub use body::{Body, FromPayload, IntoBody};
pub use context::{Context, Job, Level};
pub use delivery::Delivery;
pub use error::{CallError, Error, Refusal, Result};
pub use options::Options;
pub use outcome::Outcome;
pub use reply::{FromRequest, IntoResponse, Request, Response};
pub use state::{Keys, State};
pub use steps::{Child, ChildFailure, Counts, Joined};
pub use wharfie_sdk_macro::{connector, reply, task};

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;
    #[cfg(target_arch = "wasm32")]
    pub use {wasip2, wit_bindgen};

    #[cfg(not(target_arch = "wasm32"))]
    pub use crate::host::Replier;
    #[cfg(target_arch = "wasm32")]
    pub use crate::host::{serve, source_export};
    pub use crate::{
        handler::{Handler, dispatch},
        outcome::Answer,
        reply::ReplyAnswer,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../connectors.md")]
struct ConnectorGuide;
