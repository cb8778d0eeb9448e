//! What every node does in the background: shows that it is alive, follows the database's clock,
//! clears up after lost nodes, and vacuums. None of it needs a leader.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use tokio::time::sleep;
use wharfie_model::time::Time;

use super::{Postgres, dialect::classify, sessions::name_prefix};
use crate::{
    Result,
    node::SILENCE,
    sql::{Statement, only},
};

pub(super) const READ_CLOCK: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A lost node is listed for this long.
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// Each job leaves two dead rows at the front of its line, which every claim must step over.
/// Autovacuum comes by once a minute, when there may be millions.
const VACUUM_AFTER_ROWS: usize = 50_000;
/// Vacuuming takes at most one part in this many of the time, however long the backlog.
const VACUUM_REST: u32 = 10;
/// After this long its connection is taken for dead.
const LONGEST_VACUUM: Duration = Duration::from_secs(120);

impl Postgres {
    pub(super) async fn keep_up(&self) {
        tokio::join!(self.beat(), self.vacuum());
    }

    async fn beat(&self) {
        let mut is_away = false;
        loop {
            match self.beat_once().await {
                Ok(()) if std::mem::take(&mut is_away) => tracing::info!("the database is back"),
                Ok(()) => {}
                Err(error) => {
                    *self.cut_off_at.lock() = Some(Instant::now());
                    if !std::mem::replace(&mut is_away, true) {
                        tracing::error!("{error}; trying again until it is");
                    }
                }
            }
            sleep(HEARTBEAT).await;
        }
    }

    async fn beat_once(&self) -> Result<()> {
        let (clock, node) = (&self.context.clock, &self.context.node);
        let asked_at = Instant::now();
        clock.correct(Time(only(self.sessions.fetch(Statement::new(READ_CLOCK)).await?)?.next()?), asked_at);
        let now = clock.now();
        self.sessions.fetch(node.sign_of_life(now)).await?;

        let others =
            self.sessions.fetch(Statement::new("SELECT id, seen_at FROM nodes WHERE id <> $1").bind(node.id)).await?;
        let others: Vec<(i64, Duration)> =
            others.iter().map(|row| Ok((row.next()?, now.since(Time(row.next()?))))).collect::<Result<_>>()?;
        self.peers.exist.store(others.iter().any(|(_, silence)| *silence < FORGET_AFTER), Relaxed);
        // After an outage every node looks silent until its next beat.
        if self.has_been_connected_for(SILENCE) {
            for (id, silence) in others.into_iter().filter(|(_, silence)| *silence >= SILENCE) {
                if let Err(error) = self.clear_up_after(id, silence).await {
                    tracing::debug!("cannot clear up after node {id}: {error}");
                }
            }
        }
        Ok(())
    }

    /// Ends a silent node's sessions, which may hold locks that no time-out frees.
    async fn clear_up_after(&self, node: i64, silence: Duration) -> Result<()> {
        let name = format!("{}{node}", name_prefix(self.context.node.installation));
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND backend_start < now() - interval '5s'";
        self.sessions.fetch(Statement::new(sql).bind(name.as_str())).await?;
        if silence >= FORGET_AFTER {
            self.sessions.fetch(Statement::new("DELETE FROM nodes WHERE id = $1").bind(node)).await?;
        }
        Ok(())
    }

    async fn vacuum(&self) {
        loop {
            sleep(Duration::from_millis(250)).await;
            if self.dead_rows.load(Relaxed) < VACUUM_AFTER_ROWS {
                continue;
            }
            self.dead_rows.store(0, Relaxed);
            let started = Instant::now();
            let vacuum = sqlx::raw_sql("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) pending, counts");
            if let Ok(Err(error)) = tokio::time::timeout(LONGEST_VACUUM, vacuum.execute(self.sessions.pool())).await {
                tracing::warn!("cannot vacuum: {}", classify(error));
            }
            sleep((started.elapsed() * VACUUM_REST).min(LONGEST_VACUUM)).await;
        }
    }
}
