//! Claims without a write: the front of each queue's line, and the jobs claimed from it, in memory.
//!
//! One process owns the database, so nobody else needs to see a claim. The database stays the
//! truth: anything here can be forgotten and read again.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use wharfie_model::{
    id::{JobId, QueueId},
    job::{Job, JobState},
    ledger::Writes,
    life::{Claim, Standing},
    policy::Rulebook,
};

use crate::{
    Claimed,
    backend::SMALL_BODY_BYTES,
    rows::{Place, place_of},
};

/// What all fronts may weigh together.
const SHARED_BYTES: usize = 16 << 20;
/// What each front may weigh even when others have used that up.
const OWN_BYTES: usize = 32 << 10;

/// A ready job, with its content if that is small and at hand.
pub(super) type Waiting = (Standing, Option<Arc<Job>>);

fn weight_of((_, job): &Waiting) -> usize {
    2 * size_of::<Waiting>() + job.as_ref().map_or(0, |job| job.weight())
}

#[derive(Default)]
pub(super) struct Lines {
    lines: HashMap<QueueId, Line>,
    held: HashMap<JobId, Held>,
    bytes: usize,
}

/// Holds every unclaimed ready job that comes before `unread_from`, and none after it.
struct Line {
    front: BTreeMap<Place, Waiting>,
    unread_from: Option<Place>,
    bytes: usize,
}

struct Held {
    standing: Standing,
    /// Absent once the claim is written down.
    has_started: Option<Arc<AtomicBool>>,
}

impl Lines {
    /// Claims from the front until `claimed` has `most` jobs. If the front runs out before the
    /// line does, gives the place to read from.
    pub fn claim(&mut self, queue: QueueId, claim: Claim, most: usize, claimed: &mut Vec<Claimed>) -> Option<Place> {
        let unread = Line { front: BTreeMap::new(), unread_from: Some([i64::MIN; 3]), bytes: 0 };
        let line = self.lines.entry(queue).or_insert(unread);
        while claimed.len() < most {
            let Some((_, waiting)) = line.front.pop_first() else { return line.unread_from };
            line.bytes -= weight_of(&waiting);
            self.bytes -= weight_of(&waiting);
            let job = Claimed::new(waiting.0.claimed(claim), claim, waiting.1);
            self.held.insert(
                job.standing.id,
                Held { standing: job.standing.clone(), has_started: Some(job.has_started.clone()) },
            );
            claimed.push(job);
        }
        None
    }

    /// Takes the rows read from the place that [`Self::claim`] gave, with no commit in between.
    pub fn extend(&mut self, queue: QueueId, rows: Vec<Waiting>, is_end: bool) {
        let Some(line) = self.lines.get_mut(&queue) else { return };
        line.unread_from = rows.last().filter(|_| !is_end).map(|(last, _)| {
            let [rank, due_at, id] = place_of(last);
            [rank, due_at, id + 1]
        });
        for waiting in rows.into_iter().filter(|(job, _)| !self.held.contains_key(&job.id)) {
            line.bytes += weight_of(&waiting);
            self.bytes += weight_of(&waiting);
            line.front.insert(place_of(&waiting.0), waiting);
        }
    }

    /// Where a job stands, if this node has claimed it.
    pub fn held(&self, id: JobId) -> Option<&Standing> {
        self.held.get(&id).map(|held| &held.standing)
    }

    /// The jobs that are running, and that the database shows as ready.
    pub fn unrecorded(&self) -> Vec<Standing> {
        let running =
            self.held.values().filter(|held| held.has_started.as_ref().is_some_and(|started| started.load(Relaxed)));
        running.map(|held| held.standing.clone()).collect()
    }

    pub fn count_unrecorded(&self, queue: QueueId) -> usize {
        self.held.values().filter(|held| held.has_started.is_some() && held.standing.queue == queue).count()
    }

    /// Keeps jobs that were read as ready from being claimed while a commit decides on them, and
    /// corrects those that already have been.
    pub fn pin<'j>(&mut self, jobs: impl Iterator<Item = &'j mut Standing>) {
        for job in jobs.filter(|job| job.state == JobState::Ready) {
            match self.held(job.id) {
                Some(held) => *job = held.clone(),
                None => self.forget_from(job),
            }
        }
    }

    /// Undoes a claim that the database does not know of.
    pub fn release(&mut self, job: &Standing) {
        self.held.remove(&job.id);
        self.forget_from(job);
    }

    /// Forgets a ready job and all behind it, so that claiming it takes a read of the database.
    fn forget_from(&mut self, job: &Standing) {
        let place = place_of(job);
        let Some(line) = self.lines.get_mut(&job.queue).filter(|line| line.has_read(place)) else { return };
        let freed: usize = line.front.split_off(&place).values().map(weight_of).sum();
        line.unread_from = Some(place);
        line.bytes -= freed;
        self.bytes -= freed;
    }

    /// Drops the lines of queues that are gone. One that still has jobs goes at a later call.
    pub fn forget_outside(&mut self, rules: &Rulebook) {
        self.lines.retain(|queue, line| rules.contains_key(queue) || !line.front.is_empty());
    }

    /// Follows a commit, which has read the `contents` of some jobs.
    pub fn committed(&mut self, writes: &Writes<'_>, contents: HashMap<JobId, Arc<Job>>) {
        for (job, standing) in &writes.added {
            self.offer(standing, Some(job).filter(|job| job.weight() <= SMALL_BODY_BYTES));
        }
        for standing in writes.moved.values() {
            if standing.claim.is_some() {
                self.held.insert(standing.id, Held { standing: standing.clone(), has_started: None });
            } else {
                self.held.remove(&standing.id);
                match contents.get(&standing.id) {
                    Some(job) => self.offer(standing, Some(job)),
                    // Reading these again in one query is cheaper than fetching each one's content.
                    None if standing.state == JobState::Ready => self.forget_from(standing),
                    None => {}
                }
            }
        }
        for id in writes.finished.iter().map(|(finished, _)| &finished.id).chain(&writes.removed) {
            self.held.remove(id);
        }
    }

    fn offer(&mut self, standing: &Standing, job: Option<&Arc<Job>>) {
        let place = place_of(standing);
        let line = self.lines.get_mut(&standing.queue);
        let Some(line) = line.filter(|line| standing.state == JobState::Ready && line.has_read(place)) else { return };
        if self.bytes >= SHARED_BYTES && line.bytes >= OWN_BYTES {
            return self.forget_from(standing);
        }
        let waiting = (standing.clone(), job.cloned());
        line.bytes += weight_of(&waiting);
        self.bytes += weight_of(&waiting);
        line.front.insert(place, waiting);
    }
}

impl Line {
    fn has_read(&self, place: Place) -> bool {
        self.unread_from.is_none_or(|unread| place < unread)
    }
}
