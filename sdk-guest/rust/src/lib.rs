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

mod body;
mod context;
mod error;
mod handler;
#[cfg_attr(target_arch = "wasm32", path = "host/component.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "host/memory.rs")]
mod host;
mod options;
mod outcome;
mod state;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use body::{Body, FromPayload, IntoBody};
pub use context::{Context, Job, Level};
pub use error::{CallError, Error, Refusal, Result};
pub use options::Options;
pub use outcome::Outcome;
pub use state::{Keys, State};
#[cfg(feature = "task")]
pub use wharfie_sdk_macro::task;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::{
        handler::{Handler, dispatch},
        outcome::Answer,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Guide;
