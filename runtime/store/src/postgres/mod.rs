//! The PostgreSQL back end: several nodes, any of which may die or freeze at any moment.
//!
//! A claim is a write that lapses unless it is renewed, and every later write must show its lease.

mod claim;
mod commit;
mod dialect;
mod open;
mod peers;
mod sessions;
mod transfer;
mod turns;
mod upkeep;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sqlx::Connection;
use tokio_util::sync::CancellationToken;
use wharfie_model::{
    change::{Change, Verdict},
    time::Time,
};

use self::{commit::Writer, open::MIGRATIONS, peers::Peers, sessions::Sessions};
pub(crate) use self::{open::open, transfer::draft};
use crate::{
    Claimed, Demand, Result,
    backend::{Backend, Context, SharedTurn},
    sql::{Row, Statement},
    transfer::Source,
};

/// How long a claim holds unless it is renewed, and so how long a dead node's jobs wait.
const LEASE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// After an outage, holders get this long to renew before their claims lapse.
const RECOVERY: Duration = Duration::from_secs(3);

struct Postgres {
    context: Arc<Context>,
    sessions: Sessions,
    turn_sessions: Sessions,
    writer: tokio::sync::Mutex<Writer>,
    peers: Peers,
    /// Rows of `pending` that this node has replaced or deleted since it last vacuumed.
    dead_rows: AtomicUsize,
    /// When this node last failed to reach the database.
    cut_off_at: Mutex<Option<Instant>>,
    closed: CancellationToken,
}

impl Postgres {
    fn has_been_connected_for(&self, length: Duration) -> bool {
        self.cut_off_at.lock().is_none_or(|cut_off| cut_off.elapsed() >= length)
    }
}

#[async_trait]
impl Backend for Postgres {
    async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<Row>> {
        self.sessions.fetch(statement).await
    }

    async fn commit(&self, batch: &[Change]) -> Result<Vec<Verdict>> {
        let (verdicts, writes) = self.writer.lock().await.commit(&self.sessions, &self.context, batch).await?;
        self.dead_rows.fetch_add(writes.moved.len() + writes.finished.len() + writes.marks.len(), Relaxed);
        self.peers.tell(self.context.committed(&writes));
        Ok(verdicts)
    }

    async fn claim(&self, demand: Demand) -> Result<Vec<Claimed>> {
        let claimed = claim::claim(&self.sessions, demand, self.context.claim(demand, |now| now + LEASE)).await?;
        self.dead_rows.fetch_add(claimed.len(), Relaxed);
        Ok(claimed)
    }

    fn renew_in(&self, until: Time, _is_renewed: bool) -> Option<Duration> {
        Some(until.before(LEASE - RENEW_EVERY).since(self.context.clock.now()).min(RENEW_EVERY))
    }

    fn claim_lapses_at(&self, now: Time) -> Time {
        now + LEASE
    }

    fn may_claims_lapse(&self) -> bool {
        self.has_been_connected_for(RECOVERY)
    }

    async fn take_turn(&self, path: &[u8], turn: &mut SharedTurn) {
        self.wait_for_turn(path, turn).await;
    }

    /// Another node's commit may be this much older than ours and still come after it.
    fn settling_time(&self) -> Duration {
        if self.peers.exist.load(Relaxed) { Duration::from_millis(500) } else { Duration::ZERO }
    }

    async fn source(&self) -> Result<Option<Box<dyn Source>>> {
        transfer::begin_backup(&self.sessions).await
    }

    async fn is_backup_under_way(&self) -> Result<bool> {
        transfer::is_backup_under_way(&self.sessions).await
    }

    async fn close(&self) {
        self.closed.cancel();
        if let Err(error) = self.sessions.fetch(self.context.node.leave()).await {
            tracing::warn!("cannot take this node off the list of nodes: {error}");
        }
        let writer = self.writer.lock().await.disconnect();
        let goodbyes = async {
            if let Some(connection) = writer {
                _ = connection.close().await;
            }
            tokio::join!(self.sessions.pool().close(), self.turn_sessions.pool().close());
        };
        _ = tokio::time::timeout(Duration::from_secs(1), goodbyes).await;
    }
}
