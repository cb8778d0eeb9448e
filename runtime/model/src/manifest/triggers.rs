//! The `[schedules.NAME]` sections, and which queue a schedule or a hook feeds.

use std::{collections::BTreeMap, ops::Range};

use serde::Deserialize;
use toml::Spanned;

use super::{fault::Fault, to_json};
use crate::{
    job::Body,
    name::{Name, nearest},
    policy::QueueSettings,
    schedule::{CronLine, Missed, Overlap, SHORTEST_INTERVAL, Schedule, Timing, Zone},
    time::Period,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScheduleSection {
    /// Minute, hour, day, month and weekday; or six fields with seconds first; or `@daily` and the like.
    cron: Option<CronLine>,
    /// An IANA name, for `cron`. Default: UTC.
    timezone: Option<Spanned<Zone>>,
    /// In place of `cron`: an interval of 1s or more, counted from the deploy that brought it.
    every: Option<Spanned<Period>>,
    /// The worker's queue that gets the jobs. Default: the only one.
    queue: Option<Spanned<Name>>,
    /// Any TOML value, which the handler gets as JSON. Default: `{}`.
    payload: Option<toml::Value>,
    /// For ticks that are noticed over 10 s late: the `latest` runs once, `all` run, or `skip` them. Default: `latest`.
    #[serde(default)]
    missed: Missed,
    /// While the last job is unfinished: `skip` the tick and count it, `wait` for that job, or `allow` both. Default:
    /// `skip`.
    #[serde(default)]
    overlap: Overlap,
    /// Whether each tick makes a job for each enabled connection. Default: `false`.
    #[serde(default)]
    per_connection: bool,
}

/// The queues that a trigger may feed.
pub(super) struct Targets<'a> {
    pub queues: &'a BTreeMap<Name, QueueSettings>,
    /// Those that a bridge consumes, which are fed only if they are named.
    pub bridged: &'a BTreeMap<Name, Name>,
    /// A connector's own, by the names that the file knows them by. They too are fed only if named.
    pub stages: &'a BTreeMap<String, Name>,
    /// Another name for the only queue.
    pub alias: Option<&'a Name>,
}

impl Targets<'_> {
    pub fn schedule(&self, name: &Name, section: Spanned<ScheduleSection>) -> Result<Schedule, Fault> {
        let (span, section, what) = (section.span(), section.into_inner(), format!("schedule \"{name}\""));
        let timing = match (section.cron, section.timezone, section.every) {
            (Some(line), zone, None) => Timing::Cron(line, zone.map(Spanned::into_inner).unwrap_or_default()),
            (None, None, Some(every)) if *every.get_ref() >= SHORTEST_INTERVAL => Timing::Every(every.into_inner()),
            (None, None, Some(every)) => {
                return Err(Fault::new(
                    format!("{what} ticks too often"),
                    every.span(),
                    format!("give {SHORTEST_INTERVAL} or more"),
                ));
            }
            (None, Some(zone), Some(_)) => {
                let help = "remove it, or use `cron` for times of day";
                return Err(Fault::new(format!("{what} is an interval, which has no time zone"), zone.span(), help));
            }
            (Some(_), _, Some(_)) | (None, _, None) => {
                let help = "give one of cron = \"30 2 * * *\" and every = \"15m\"";
                return Err(Fault::new(format!("{what} needs either `cron` or `every`"), span, help));
            }
        };
        let payload = Body::json(section.payload.map_or_else(|| "{}".to_owned(), |value| to_json(value).to_string()));
        let queue = self.queue(&what, section.queue, span)?;
        let ScheduleSection { missed, overlap, per_connection, .. } = section;
        Ok(Schedule { timing, queue, payload, missed, overlap, is_per_connection: per_connection })
    }

    fn is_for_tasks(&self, queue: &Name) -> bool {
        !self.bridged.contains_key(queue) && !self.stages.values().any(|stage| stage == queue)
    }

    pub fn queue(&self, what: &str, named: Option<Spanned<Name>>, section: Range<usize>) -> Result<Name, Fault> {
        let Some(queue) = named.filter(|queue| Some(queue.get_ref()) != self.alias) else {
            if let [only] = Vec::from_iter(self.queues.keys().filter(|queue| self.is_for_tasks(queue)))[..] {
                return Ok(only.clone());
            }
            let cause = format!("{what} does not say which of the worker's queues it feeds");
            return Err(Fault::new(cause, section, "add: queue = \"…\""));
        };
        let typed = queue.get_ref();
        if let Some(stage) = self.stages.get(&**typed) {
            return Ok(stage.clone());
        }
        if self.queues.contains_key(typed) {
            return Ok(queue.into_inner());
        }
        let declare = format!("add a [queues.{typed}] section");
        let help = match nearest(typed, self.queues.keys().map(|name| &**name)) {
            Some(near) => format!("use the declared queue \"{near}\", or {declare}"),
            None => declare,
        };
        Err(Fault::new(format!("{what} feeds queue \"{typed}\", which is not declared"), queue.span(), help))
    }
}
