//! A schedule, with its next ticks and what it has done.

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::ScheduleStatus;
use wharfie_model::{
    id::JobId,
    name::Name,
    schedule::{Missed, Overlap, Timing},
    time::{Period, Time},
};

/// A clock that feeds a queue.
#[derive(Serialize, ToSchema)]
#[schema(as = Schedule)]
pub struct ScheduleView<'a> {
    worker: &'a Name,
    name: &'a Name,
    queue: &'a Name,
    /// Null for an interval.
    #[schema(examples("30 2 * * *"))]
    cron: Option<String>,
    /// The zone that `cron` is read in.
    #[schema(examples("America/New_York"))]
    timezone: Option<String>,
    /// Null for a cron line.
    every: Option<Period>,
    missed: Missed,
    overlap: Overlap,
    /// Whether a tick makes a job for each open connection.
    per_connection: bool,
    /// Its next five ticks.
    next_ticks: &'a [Time],
    /// The last tick that was dealt with, whether or not it made a job.
    last_tick: Option<Time>,
    /// The last job that it made.
    last_job: Option<JobId>,
    /// How many ticks made no job because the one before was unfinished.
    skipped: u64,
    /// The last of those.
    last_skipped: Option<Time>,
}

impl<'a> ScheduleView<'a> {
    pub fn of(ScheduleStatus { worker, name, schedule, next, history }: &'a ScheduleStatus) -> Self {
        let (cron, timezone, every) = match &schedule.timing {
            Timing::Cron(line, zone) => (Some(line.to_string()), Some(zone.to_string()), None),
            Timing::Every(interval) => (None, None, Some(*interval)),
        };
        Self {
            worker,
            name,
            queue: &schedule.queue,
            cron,
            timezone,
            every,
            missed: schedule.missed,
            overlap: schedule.overlap,
            per_connection: schedule.is_per_connection,
            next_ticks: next,
            last_tick: history.last_tick,
            last_job: history.last_job,
            skipped: history.skipped,
            last_skipped: history.last_skipped,
        }
    }
}
