//! Turns at hot state keys between nodes, on advisory locks, which the server grants in order.

use sqlx::{Postgres as Pg, pool::PoolConnection};

use super::Postgres;
use crate::backend::SharedTurn;

const TURN_LOCKS: i32 = 0x5768_0002;
/// How many attempts of one node can hold or await such turns. Others go ahead without.
pub(super) const TURN_CONNECTIONS: u32 = 4;

/// A session that holds turns.
struct Holder {
    connection: Option<PoolConnection<Pg>>,
    is_waiting: bool,
}

impl Drop for Holder {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        let is_waiting = self.is_waiting;
        tokio::spawn(async move {
            // Closing the session frees its locks as well.
            if is_waiting || sqlx::raw_sql("SELECT pg_advisory_unlock_all()").execute(&mut *connection).await.is_err() {
                drop(connection.detach());
            }
        });
    }
}

impl Postgres {
    pub(super) async fn wait_for_turn(&self, path: &[u8], turn: &mut SharedTurn) {
        if !self.peers.exist.load(std::sync::atomic::Ordering::Relaxed) {
            return;
        }
        let holder = match turn.0.take().and_then(|held| held.downcast::<Holder>().ok()) {
            Some(holder) => Some(holder),
            None => self.turn_holder().await,
        };
        let Some(mut holder) = holder else { return };
        let Some(connection) = &mut holder.connection else { return };
        holder.is_waiting = true;
        let lock =
            sqlx::query("SELECT pg_advisory_lock($1, $2)").bind(TURN_LOCKS).bind(crc32fast::hash(path).cast_signed());
        if lock.execute(&mut **connection).await.is_ok() {
            holder.is_waiting = false;
            turn.0 = Some(holder);
        }
    }

    async fn turn_holder(&self) -> Option<Box<Holder>> {
        let pool = self.turn_sessions.pool();
        if pool.size() >= TURN_CONNECTIONS && pool.num_idle() == 0 {
            return None;
        }
        Some(Box::new(Holder { connection: Some(pool.acquire().await.ok()?), is_waiting: false }))
    }
}
