//! Claiming jobs, and keeping the claims.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use wharfie_model::{
    change::Change,
    id::QueueId,
    job::Job,
    life::{Claim, Event, Standing},
    time::Time,
};

use crate::{Result, Store};

/// What a consumer asks for.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The queue.
    pub queue: QueueId,
    /// How many of its ready jobs, at most.
    pub most: usize,
    /// How many of its jobs may be running anywhere. The only node of a store sees to this itself,
    /// for its own workers.
    pub limit: Option<u32>,
    /// For an outside process, how long the claims hold. They then outlast this node.
    pub outside_for: Option<Duration>,
}

/// A job that this node has claimed.
#[derive(Debug)]
pub struct Claimed {
    /// Where it stands.
    pub standing: Standing,
    /// This node's hold on it.
    pub claim: Claim,
    /// The job itself, unless it is large or a twin may have changed it; [`Store::job_content`]
    /// reads that.
    pub job: Option<Arc<Job>>,
    pub(crate) has_started: Arc<AtomicBool>,
}

impl Claimed {
    pub(crate) fn new(standing: Standing, claim: Claim, job: Option<Arc<Job>>) -> Self {
        let job = job.filter(|_| standing.keys.unique.is_none());
        Self { standing, claim, job, has_started: Arc::default() }
    }

    /// Says that its attempt begins. Until then, a claim that is not written down shows as ready.
    pub fn start(&self) {
        self.has_started.store(true, Relaxed);
    }

    /// Says that its attempt is over, though its outcome is yet to commit.
    pub fn stop(&self) {
        self.has_started.store(false, Relaxed);
    }

    /// The change that gives it back with no attempt spent.
    pub fn handing_back(&self) -> Change {
        self.change(Event::HandedBack(self.claim.lease, self.has_started.load(Relaxed)))
    }

    /// An event in its life that carries no effects.
    pub fn change(&self, event: Event) -> Change {
        Change::event(self.standing.reference(), event)
    }
}

impl Store {
    /// Claims ready jobs, first in line first. The future must be driven to its end.
    pub async fn claim(&self, demand: Demand) -> Result<Vec<Claimed>> {
        let claimed = self.backend.claim(demand).await?;
        if !self.backend.must_record(demand) {
            return Ok(claimed);
        }
        let records =
            claimed.iter().map(|job| self.commit(job.change(Event::Held(job.claim.lease, job.claim.until, None))));
        let verdicts = join_all(records).await;
        let mut kept = Vec::with_capacity(claimed.len());
        let mut failure = None;
        for (job, verdict) in claimed.into_iter().zip(verdicts) {
            match verdict {
                Ok(Ok(_)) => kept.push(job),
                Ok(Err(_)) => {}
                Err(error) => {
                    self.backend.drop_claim(&job.standing);
                    failure = Some(error);
                }
            }
        }
        failure.filter(|_| kept.is_empty()).map_or(Ok(kept), Err)
    }

    /// Whether a claim of this node's leaves no trace of its attempt until [`Event::Held`] commits.
    pub fn defers_claims(&self) -> bool {
        self.backend.defers_claims()
    }

    /// How soon the holder of a claim that lapses at `until` must next commit [`Event::Held`], if
    /// at all. `is_renewed` says whether it has done so before.
    pub fn renew_in(&self, until: Time, is_renewed: bool) -> Option<Duration> {
        self.backend.renew_in(until, is_renewed)
    }

    /// When a node's claim that is made or renewed at `now` lapses.
    pub fn claim_lapses_at(&self, now: Time) -> Time {
        self.backend.claim_lapses_at(now)
    }
}
