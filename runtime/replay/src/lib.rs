//! Records what an attempt was given, and runs a guest on that again.
//!
//! A [`Recorder`] stands between a guest and its host. [`replay`] stands in for the host, and has no
//! means to reach a store or a network.

mod file;
mod play;
mod record;
mod tape;

pub use crate::{
    file::{Bundle, FormatError, Masking, Origin, Recording},
    play::{Divergence, DivergenceKind, Replayed, Stage, replay},
    record::{Allowance, Recorder},
    tape::Summary,
};
