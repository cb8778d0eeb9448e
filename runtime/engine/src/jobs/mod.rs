//! Jobs, as a caller sees them: accepting them, reading them, and stepping in.

mod accept;
mod errors;
mod explain;
mod flows;
mod intervene;
mod read;
mod sequel;

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use wharfie_model::hindrance::Hindrance;
use wharfie_store::{Ended, Store, Watch};

pub(crate) use self::accept::repeat_key;
pub use self::{
    accept::{Accepted, AcceptedBatch, BatchError, Duplicate, Idempotency, Submission},
    flows::{Signalled, StepStatus},
    intervene::Action,
    read::{JobQuery, Page},
    sequel::{Sequel, SequelJob},
};
use crate::{Mounts, catalog::Queue, definitions::Definitions, dispatch::Dispatch, programs::Programs};

/// Accepts jobs, reads them and acts on them.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) store: Store,
    pub(crate) definitions: Definitions,
    pub(crate) programs: Programs,
    pub(crate) mounts: Arc<Mounts>,
    pub(crate) traces: crate::Traces,
    pub(crate) dispatch: Arc<Dispatch>,
    pub(crate) stopping: CancellationToken,
}

/// Something that belongs to a queue, with that queue.
pub struct InQueue<T> {
    /// The queue.
    pub queue: Arc<Queue>,
    /// What was asked for.
    pub item: T,
}

/// A job, with its queue and what it waits for.
pub struct JobStatus<T> {
    /// Its queue.
    pub queue: Arc<Queue>,
    /// A [`crate::JobRecord`] or a [`crate::JobSummary`].
    pub item: T,
    /// Present until it has ended.
    pub waiting_for: Option<Hindrance>,
}

impl Jobs {
    async fn wait_for(&self, watch: Watch<'_>, wait: Duration) -> Option<Ended> {
        let ended = tokio::time::timeout(wait, watch.ended());
        self.stopping.run_until_cancelled(ended).await?.ok()?
    }
}
