//! What a guest may import, one module for each capability.

mod blobs;
pub mod calls;
#[cfg(target_os = "linux")]
mod changes;
mod config;
pub mod http;
mod job;
pub mod jobs;
pub mod log;
pub mod page;
mod sql;
mod state;
pub mod steps;
mod wasi;

use std::any::Any;

use wasmtime::component::{HasSelf, Linker};
use wharfie_model::{BadInput, job::Body};

use self::wharfie::worker::types;
use crate::{guest::Guest, host::Refused};

wasmtime::component::bindgen!({
    path: "wit",
    world: "task-worker",
    imports: {
        "wharfie:worker/state.get": async | trappable,
        "wharfie:worker/state.list-keys": async | trappable,
        "wharfie:worker/steps.begin": async | trappable,
        "wharfie:worker/steps.finish": async | trappable,
        "wharfie:worker/steps.fail": async | trappable,
        "wharfie:worker/steps.sleep": async | trappable,
        "wharfie:worker/steps.wait-for-signal": async | trappable,
        "wharfie:worker/steps.join": async | trappable,
        "wharfie:worker/steps.results": async | trappable,
        "wharfie:worker/sql.query": async | trappable,
        "wharfie:worker/sql.[static]transaction.begin": async | trappable,
        "wharfie:worker/sql.[method]transaction.query": async | trappable,
        "wharfie:worker/sql.[static]transaction.commit": async | trappable,
        "wharfie:worker/blobs.[static]reader.open": async | trappable,
        "wharfie:worker/blobs.[method]reader.read": async | trappable,
        "wharfie:worker/blobs.[static]writer.create": async | trappable,
        "wharfie:worker/blobs.[method]writer.write": async | trappable,
        "wharfie:worker/blobs.[static]writer.finish": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: {
        "wharfie:worker/jobs.options": jobs::Options,
        "wharfie:worker/sql.transaction": sql::Transaction,
        "wharfie:worker/blobs.reader": blobs::Reader,
        "wharfie:worker/blobs.writer": blobs::Writer,
    },
});

/// Offers every capability.
pub fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasi::link(linker)?;
    crate::ambient::link(linker)?;
    #[cfg(target_os = "linux")]
    changes::link(linker)?;
    http::link(linker)?;
    TaskWorker::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

/// Whether a resource does work for the job that made it, and so must not outlive it.
pub fn is_of_one_job(resource: &dyn Any) -> bool {
    resource.is::<sql::Transaction>()
        || resource.is::<blobs::Reader>()
        || resource.is::<blobs::Writer>()
        || resource.is::<jobs::Options>()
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

impl From<Refused> for types::Error {
    fn from(error: Refused) -> Self {
        match error {
            Refused::Denied(text) | Refused::Undeclared(text) => Self::Denied(text),
            Refused::Bad(fault) => fault.into(),
            Refused::Failed(text) => Self::Other(text),
        }
    }
}
