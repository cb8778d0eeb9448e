//! What a database must add to the shared SQL.

use std::{any::Any, sync::Arc};

use async_trait::async_trait;
use wharfie_model::{
    change::{Change, Verdict},
    id::{Lease, Mint, QueueId},
    job::Job,
    life::{Claim, Standing},
    time::Time,
};

use crate::{
    Clock, Result, Signals,
    node::Membership,
    sql::{Row, Statement},
};

/// Bodies up to this size travel with claims and listings. A larger one is read when it is needed,
/// so that the memory a batch of jobs takes has a bound.
pub(crate) const SMALL_BODY_BYTES: usize = 16 * 1024;

/// What a back end shares with the rest of the store.
pub(crate) struct Context {
    pub clock: Clock,
    pub mint: Mint,
    pub signals: Signals,
    pub node: Membership,
}

impl Context {
    pub fn new(clock: Clock, node: Membership) -> Arc<Self> {
        Arc::new(Self { clock, mint: Mint::new(node.id, node.id_floor), signals: Signals::default(), node })
    }

    /// A new claim that holds from `now` until `until`.
    pub fn claim(&self, now: Time, until: Time) -> Claim {
        Claim { lease: Lease(self.mint.next(now)), until }
    }
}

/// A job that this node has claimed.
#[derive(Debug)]
pub struct Claimed {
    /// Where it stands.
    pub standing: Standing,
    /// This node's hold on it.
    pub claim: Claim,
    /// The job itself, unless it is large; [`crate::Store::job_content`] reads that.
    pub job: Option<Arc<Job>>,
}

/// Turns at state keys that this node holds against other nodes, until this is dropped.
#[derive(Default)]
pub struct SharedTurn(pub(crate) Option<Box<dyn Any + Send + Sync>>);

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// Runs a query, outside of any commit.
    async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<Row>>;

    /// Judges and writes `batch` in one synced transaction, then raises its signals.
    async fn commit(&self, batch: &[Change]) -> Result<Vec<Verdict>>;

    /// Upkeep that must not delay the answers to the last commit.
    async fn after_commit(&self) {}

    async fn claim(&self, queue: QueueId, most: usize) -> Result<Vec<Claimed>>;

    /// Whether claims that [`Self::claim`] did not write must be written before they run.
    fn must_record_claims(&self) -> bool {
        false
    }

    /// Running jobs that the database still shows as ready.
    fn unrecorded_claims(&self) -> Vec<Standing> {
        Vec::new()
    }

    fn renewal_due(&self, claim: Claim, renewed_at: Option<Time>) -> Option<Time>;

    fn claim_lapses_at(&self, now: Time) -> Time;

    /// Whether the holders of lapsed claims have had a fair chance to renew them.
    fn may_claims_lapse(&self) -> bool {
        true
    }

    async fn take_turn(&self, _path: &[u8], _turn: &mut SharedTurn) {}

    /// How far behind the present rows may still appear, out of the order of their ids.
    fn settling_time(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    async fn close(&self);
}
