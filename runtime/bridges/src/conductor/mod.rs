//! Conductor: being its worker, calling its API, and serving its task API.

pub mod client;
pub mod server;
pub mod shapes;
pub mod worker;
