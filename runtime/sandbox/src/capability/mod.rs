//! What a guest may import, one module for each capability.

pub mod http;
mod job;
pub mod jobs;
pub mod log;
mod state;
mod wasi;

use wasmtime::component::{HasSelf, Linker};
use wharfie_model::{BadInput, job::Body};

use self::wharfie::worker::types;
use crate::{guest::Guest, task::EnqueueError};

wasmtime::component::bindgen!({
    path: "wit",
    world: "task-worker",
    imports: {
        "wharfie:worker/state.get": async | trappable,
        "wharfie:worker/state.list-keys": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: { "wharfie:worker/jobs.options": jobs::Options },
});

/// Offers every capability.
pub fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    http::link(linker)?;
    TaskWorker::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

/// A call's result: the outer error ends the attempt, and the guest sees the inner one.
type Reply<T> = wasmtime::Result<Result<T, types::Error>>;

impl types::Host for Guest {}

impl From<types::Body> for Body {
    fn from(body: types::Body) -> Self {
        Self::new(&body.content_type, body.bytes)
    }
}

impl From<BadInput> for types::Error {
    fn from(fault: BadInput) -> Self {
        match fault {
            BadInput::Invalid(text) => Self::Invalid(text),
            BadInput::TooLarge(text) => Self::TooLarge(text),
        }
    }
}

impl From<EnqueueError> for types::Error {
    fn from(error: EnqueueError) -> Self {
        match error {
            EnqueueError::Denied(text) => Self::Denied(text),
            EnqueueError::Bad(fault) => fault.into(),
        }
    }
}
