//! The connections that no call is using.
//!
//! A call puts its connection here at the moment that it lets go, even if the last response is still
//! being cleared away, and the next call waits for that instead of dialling. So there are never more
//! connections to an endpoint than there have been calls at once.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::OwnedSemaphorePermit,
    task::AbortHandle,
    time::{Instant, timeout},
};

use super::{Endpoint, upload::Upload};
use crate::tenant::{Tenancy, is_same};

/// Less than the minute after which many load balancers drop a connection without a word.
const IDLE_FOR: Duration = Duration::from_secs(45);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const MOST_IDLE: usize = 1024;
const BUFFER_BYTES: usize = 128 << 10;
/// How long a connection that was let go has to become ready.
pub(super) const CLEARING: Duration = Duration::from_secs(1);

/// Closes when it is dropped.
pub(super) struct Connection {
    pub sender: SendRequest<Upload>,
    pub task: AbortHandle,
    /// The ceilings that its address was judged by.
    tenancy: Tenancy,
    /// Counts it among those that a tenant keeps unused.
    berth: Option<OwnedSemaphorePermit>,
}

impl Connection {
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        tenancy: Tenancy,
    ) -> hyper::Result<Self> {
        let (sender, driver) = Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream)).await?;
        Ok(Self { sender, task: tokio::spawn(driver).abort_handle(), tenancy, berth: None })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// Each with when it was let go, the oldest first.
    lines: HashMap<Endpoint, VecDeque<(Instant, Connection)>>,
    count: usize,
    has_sweeper: bool,
}

impl Pool {
    /// A connection that is ready for a request, if one is kept.
    pub async fn take(&self, endpoint: &Endpoint, tenancy: &Tenancy) -> Option<Connection> {
        let deadline = Instant::now() + CLEARING;
        loop {
            let mut connection = self.0.lock().take(endpoint)?;
            if !is_same(&connection.tenancy, tenancy) {
                continue;
            }
            connection.berth = None;
            if connection.sender.is_ready() {
                return Some(connection);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if timeout(left, connection.sender.ready()).await.ok()?.is_ok() {
                return Some(connection);
            }
        }
    }

    /// Must be called within a runtime.
    pub fn put(&self, endpoint: &Endpoint, mut connection: Connection) {
        if connection.sender.is_closed() {
            return;
        }
        if let Some(tenant) = &connection.tenancy {
            let Ok(berth) = tenant.idle.clone().try_acquire_owned() else { return };
            connection.berth = Some(berth);
        }
        let mut idle = self.0.lock();
        if idle.count >= MOST_IDLE {
            idle.drop_oldest();
        }
        idle.count += 1;
        let kept = (Instant::now(), connection);
        match idle.lines.get_mut(endpoint) {
            Some(line) => line.push_back(kept),
            None => _ = idle.lines.insert(endpoint.clone(), [kept].into()),
        }
        if !std::mem::replace(&mut idle.has_sweeper, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }
}

impl Idle {
    /// The newest that is ready, so that spare ones expire; or else the one nearest to being ready.
    fn take(&mut self, endpoint: &Endpoint) -> Option<Connection> {
        let line = self.lines.get_mut(endpoint)?;
        let ready = line.iter().rposition(|(_, connection)| connection.sender.is_ready());
        let (_, connection) = line.remove(ready.unwrap_or(0))?;
        self.count -= 1;
        Some(connection)
    }

    fn drop_oldest(&mut self) {
        let oldest = self.lines.values().filter_map(|line| Some(line.front()?.0)).min();
        self.keep(|since| Some(since) > oldest);
    }

    fn keep(&mut self, is_fresh: impl Fn(Instant) -> bool) {
        self.lines.retain(|_, line| {
            line.retain(|(since, connection)| is_fresh(*since) && !connection.sender.is_closed());
            !line.is_empty()
        });
        self.count = self.lines.values().map(VecDeque::len).sum();
    }
}

/// Runs for as long as anything is idle.
async fn sweep(idle: Weak<Mutex<Idle>>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.lock();
        idle.keep(|since| since.elapsed() < IDLE_FOR);
        if idle.count == 0 {
            idle.has_sweeper = false;
            return;
        }
    }
}
