//! The store's queries, by noun.

mod belongings;
mod blobs;
mod definitions;
mod entries;
mod figures;
mod flows;
mod front;
mod gather;
mod id_runs;
mod jobs;
mod listing;
mod logs;
mod queues;
mod state;
mod waiters;

use wharfie_model::id::JobId;

use self::gather::Gatherer;
pub(crate) use self::queues::QUEUES_WITH_READY_JOBS;
pub use self::{
    front::{ReadyJob, Strand},
    jobs::{JobRecord, JobSummary},
    listing::{JobCursor, JobFilter, JobPage},
    logs::LoggedAttempt,
};

/// The reads that attempts and requests make one at a time. Large bodies are left out of these and
/// read apart, so that they delay no other read, and a query's memory has a bound.
#[derive(Default)]
pub(crate) struct Gatherers {
    entries: Gatherer<Vec<u8>, entries::Found>,
    contents: Gatherer<JobId, Option<jobs::Content>>,
    summaries: Gatherer<JobId, Option<JobSummary>>,
    steps: Gatherer<JobId, Vec<flows::SizedStep>>,
}
