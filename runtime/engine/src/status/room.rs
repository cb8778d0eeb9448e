//! Whether the database has room for new work.
//!
//! A node that says no is sent nothing, so it must find out by itself when there is room again. Small commits
//! prove little, since they fit where the last one left off.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use wharfie_model::{
    change::Change,
    name::{Name, Scope},
    state::Write,
};
use wharfie_sandbox::machine;
use wharfie_store::StoreError;

use super::in_time;
use crate::{Engine, Error, Result};

/// With less than this free, a node's own disk has no room for a commit, an upload or compiled code.
const LEAST_FREE_BYTES: u64 = 16 << 20;
/// How long after a commit found no room the next probe is made.
const REST: Duration = Duration::from_secs(1);
const PROBE_BYTES: usize = 1 << 20;

/// When the last probe that was stored began.
#[derive(Default)]
pub(super) struct Probe(Mutex<Option<Instant>>);

impl Engine {
    /// Fails if this node should not be sent work for lack of room.
    pub async fn check_room(&self) -> Result<()> {
        if machine::disk(&self.monitor.data).is_some_and(|disk| disk.free < LEAST_FREE_BYTES) {
            return Err(StoreError::Full("the data folder's disk is full".into()).into());
        }
        if self.has_room().await { Ok(()) } else { Err(StoreError::Full("a commit found none".into()).into()) }
    }

    pub(super) async fn has_room(&self) -> bool {
        let Some(full_at) = self.store.commits().full_at else { return true };
        let mut passed_at = self.monitor.probe.0.lock().await;
        if *passed_at < Some(full_at) && full_at.elapsed() >= REST {
            // It is random, since PostgreSQL would compress anything else.
            let mut value = vec![0; PROBE_BYTES];
            rand::fill(&mut value[..]);
            let write = Write::Set { value: value.into(), expires_in: Some(REST) };
            let probe = Change::write(scope(), "probe".into(), write);
            let began_at = Instant::now();
            if in_time(async { self.store.commit(probe).await.map_err(Error::from) }).await.is_ok() {
                *passed_at = Some(began_at);
            }
        }
        *passed_at >= Some(full_at)
    }
}

pub(super) fn scope() -> Scope {
    Scope::of_server(Name::default_namespace(), "status")
}
