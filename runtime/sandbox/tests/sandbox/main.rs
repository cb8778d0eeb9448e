//! The sandbox through its public face, with small components written in the text format.

#![expect(clippy::unwrap_used, reason = "a test's helpers should panic too")]

mod compiling;
mod reusing;
mod rig;
mod running;
mod sharing;
