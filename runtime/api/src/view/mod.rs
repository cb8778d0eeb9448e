//! How the engine's things appear in JSON. Each view borrows what it shows.

pub mod body;
pub mod connection;
pub mod flow;
pub mod job;
pub mod queue;
pub mod schedule;
pub mod worker;
