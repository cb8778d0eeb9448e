//! What a database must add to the shared SQL.

use std::{any::Any, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::RwLock;
use wharfie_model::{
    change::{Change, Verdict},
    id::{Lease, Mint},
    ledger::{self, Setting, Snapshot, Writes},
    life::{Claim, Standing},
    policy::Rulebook,
    time::Time,
};

use crate::{
    Claimed, Clock, Demand, Result, Signals,
    accounts::Accounts,
    node::Membership,
    pulse::Pulse,
    signals::News,
    sql::{Row, Statement},
    transfer::Source,
};

/// Bodies up to this size travel with claims and listings. A larger one is read when it is needed,
/// so that the memory a batch of jobs takes has a bound.
pub(crate) const SMALL_BODY_BYTES: usize = 16 * 1024;

/// What a back end shares with the rest of the store.
pub(crate) struct Context {
    pub clock: Clock,
    pub mint: Mint,
    pub signals: Signals,
    pub pulse: Pulse,
    pub node: Membership,
    pub rules: RwLock<Arc<Rulebook>>,
    pub accounts: Accounts,
}

impl Context {
    pub fn new(clock: Clock, node: Membership) -> Arc<Self> {
        Arc::new(Self {
            clock,
            mint: Mint::new(node.id, node.id_floor),
            signals: Signals::default(),
            pulse: Pulse::default(),
            node,
            rules: RwLock::default(),
            accounts: Accounts::default(),
        })
    }

    /// A new claim for `demand`. A node's own holds until the time that `lapses_at` gives.
    pub fn claim(&self, demand: Demand, lapses_at: impl Fn(Time) -> Time) -> Claim {
        let now = self.clock.now();
        Claim {
            lease: Lease(self.mint.next(now)),
            until: demand.outside_for.map_or_else(|| lapses_at(now), |length| now + length),
        }
    }

    pub fn settle<'a>(&self, batch: &'a [Change], stored: Snapshot<'a>, now: Time) -> (Vec<Verdict>, Writes<'a>) {
        let rules = self.rules.read().clone();
        ledger::settle(batch, stored, Setting { rules: &rules, mint: &self.mint, now })
    }

    /// Raises the signals of a commit, and sums them up for other nodes.
    pub fn committed(&self, writes: &Writes<'_>) -> News {
        self.accounts.committed(writes, self.clock.now());
        self.pulse.committed(writes);
        self.signals.committed(writes, &self.rules.read().clone())
    }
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

    async fn claim(&self, demand: Demand) -> Result<Vec<Claimed>>;

    /// Whether [`Self::claim`] leaves this node's own claims unwritten.
    fn defers_claims(&self) -> bool {
        false
    }

    /// Whether claims that [`Self::claim`] did not write must be written before they run.
    fn must_record(&self, _demand: Demand) -> bool {
        false
    }

    /// Undoes such a claim, which could not be written.
    fn drop_claim(&self, _job: &Standing) {}

    /// Running jobs that the database still shows as ready.
    fn unrecorded_claims(&self) -> Vec<Standing> {
        Vec::new()
    }

    fn forget_queues_outside(&self, _rules: &Rulebook) {}

    fn renew_in(&self, until: Time, is_renewed: bool) -> Option<Duration>;

    fn claim_lapses_at(&self, now: Time) -> Time;

    /// Whether the holders of lapsed claims have had a fair chance to renew them.
    fn may_claims_lapse(&self) -> bool {
        true
    }

    async fn take_turn(&self, _path: &[u8], _turn: &mut SharedTurn) {}

    /// How far behind the present rows may still appear, out of the order of their ids.
    fn settling_time(&self) -> Duration {
        Duration::ZERO
    }

    /// Begins a backup, unless another is under way.
    async fn source(&self) -> Result<Option<Box<dyn Source>>>;

    /// Whether any node is making a backup.
    async fn is_backup_under_way(&self) -> Result<bool>;

    async fn close(&self);
}
