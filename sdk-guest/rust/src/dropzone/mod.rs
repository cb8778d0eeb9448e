//! Payloads from and for DropZone's zones, and the envelope that its C# client puts round each.
//!
//! ```
//! use wharfie_sdk::{Context, Result, dropzone::{self, Dropoff, Pickup}};
//!
//! #[wharfie_sdk::task]
//! fn shout(ctx: &Context, pickup: Pickup) -> Result<()> {
//!     let question = dropzone::open(&pickup.text, None)?;
//!     let answer = dropzone::seal(&question.text.to_uppercase(), None);
//!     Ok(Dropoff { tracking: pickup.tracking, ..Dropoff::new("answers", answer) }.send(ctx)?)
//! }
//! ```

mod cipher;
mod envelope;
mod zones;

pub use self::{
    cipher::{Derivation, Key},
    envelope::{Opened, open, seal},
    zones::{Dropoff, Pickup},
};
