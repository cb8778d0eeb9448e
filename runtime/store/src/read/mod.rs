//! The store's queries, by noun.

mod belongings;
mod blobs;
mod definitions;
mod entries;
mod figures;
mod flows;
mod front;
mod id_runs;
mod jobs;
mod listing;
mod logs;
mod queues;
mod state;
mod waiters;

pub(crate) use self::{entries::Entries, queues::QUEUES_WITH_READY_JOBS};
pub use self::{
    front::{ReadyJob, Strand},
    jobs::{JobRecord, JobSummary},
    listing::{JobCursor, JobFilter, JobPage},
    logs::LoggedAttempt,
};
