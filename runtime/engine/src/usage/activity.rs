//! The series behind charts: for each namespace and queue, at the step of each window.

use std::time::Duration;

use foldhash::HashMap;
use wharfie_model::{
    job::JobState,
    name::Name,
    time::Time,
    token::Noun,
    usage::{Point, Sum, Window},
};

use super::{
    Entry, Owner, Usage,
    book::{Terms, read_stamp, stamp},
};
use crate::{Result, access::reaches};

/// The longer windows' last points are saved this often.
const LONG_WINDOWS_LAG: Duration = Duration::from_mins(1);
const WHOLE_NAMESPACE: &str = "*";

/// Whose activity is asked for.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The whole namespace's.
    Namespace,
    /// One queue's.
    Queue(&'a str),
    /// That of a worker's queues and reply hooks.
    Worker(&'a str),
}

/// No queue can have this name.
fn replies_of(worker: &str) -> String {
    format!("@{worker}")
}

fn key(owner: &Owner, series: &str, window: Window, stamp: &str) -> String {
    format!("{owner}/{series}/{}/{stamp}", window.step().0.as_secs())
}

impl Usage {
    /// The points of `window` with their starts, oldest first. The last is still filling.
    pub async fn activity(&self, namespace: &Name, subject: Subject<'_>, window: Window) -> Result<Vec<(Time, Point)>> {
        let (owner, all_series) = (self.definitions.find(namespace, |known| {
            let all_series = match subject {
                Subject::Namespace => vec![WHOLE_NAMESPACE.to_owned()],
                Subject::Queue(name) => vec![known.queue(name)?.name.to_string()],
                Subject::Worker(name) => {
                    let queues = known.worker(name)?.manifest.queues.keys();
                    queues
                        .filter(|queue| reaches(Noun::Queue, queue))
                        .map(Name::to_string)
                        .chain([replies_of(name)])
                        .collect()
                }
            };
            Ok((Owner::of(namespace, known), all_series))
        }))
        .await?;
        self.gather();
        let step = window.step();
        let end = step.start_of(self.store.now()) + step.0;
        let first = end.before(step.0 * window.points());
        let mut points = Vec::from_iter((0..window.points()).map(|index| (first + step.0 * index, Point::default())));
        for series in all_series {
            let key = |time| key(&owner, &series, window, &stamp(time));
            let mut found = HashMap::<Option<Time>, Point>::default();
            let take = |key: &str, point: &Point| {
                found.entry(key.rsplit('/').nth(1).and_then(read_stamp)).or_default().add(point);
                Ok(())
            };
            self.activity.read(key(first)..key(end), take).await?;
            for (time, point) in &mut points {
                point.add_beside(&found.remove(&Some(*time)).unwrap_or_default());
            }
        }
        Ok(points)
    }

    pub(super) fn enter_activity(&self, entry: &Entry<'_>, now: Time) {
        let point = Point::of(entry.traffic, entry.runs);
        let series = entry.queue.map(|queue| queue.name.to_string()).or_else(|| entry.worker.map(|it| replies_of(it)));
        for series in series.as_deref().into_iter().chain([WHOLE_NAMESPACE]) {
            self.add_point(&entry.owner, series, &point, now);
        }
    }

    pub(super) async fn look_at_backlogs(&self) -> Result<()> {
        let backlogs = self.store.queues_with(&[JobState::Blocked, JobState::Ready]).await?;
        let now = self.store.now();
        for (name, known) in &self.definitions.catalog().namespaces {
            let (owner, mut total) = (Owner::of(name, known), 0);
            for (queue, backlog) in known.queues.values().filter_map(|queue| Some((queue, backlogs.get(&queue.id())?)))
            {
                self.add_point(&owner, &queue.name, &Point::of_backlog(*backlog), now);
                total += backlog;
            }
            self.add_point(&owner, WHOLE_NAMESPACE, &Point::of_backlog(total), now);
        }
        Ok(())
    }

    fn add_point(&self, owner: &Owner, series: &str, point: &Point, now: Time) {
        if *point == Point::default() {
            return;
        }
        for window in Window::ALL {
            let lag = if matches!(window, Window::Day | Window::Week) { LONG_WINDOWS_LAG } else { Duration::ZERO };
            let terms = Terms { step: window.step(), kept_for: window.step().0 * window.points(), lag };
            self.activity.add(terms, now, point, |stamp| key(owner, series, window, stamp));
        }
    }
}
