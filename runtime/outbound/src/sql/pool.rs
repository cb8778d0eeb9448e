//! A bounded pool whose connections carry nothing over from one user to the next.
//!
//! The driver's own pool cannot stop a statement that its caller has abandoned, and hides a refused
//! connection behind a time-out.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection as _, Executor, PgConnection};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tracing::{Dispatch, instrument::WithSubscriber};
use wharfie_model::sql::{Rows, Value};

use super::{connect::Target, failure::Failure, relay::Tether, statement};

/// An unused connection is closed after this long.
pub(super) const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// No connection is reused at this age, so that a change of address or of rights takes hold.
const LONGEST_LIFE: Duration = Duration::from_secs(30 * 60);
/// After this long unused, a connection is tried before it is trusted with a statement.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);
/// The server times statements. This is how much longer the host waits to hear of it.
const GRACE: Duration = Duration::from_secs(2);
/// For what the pool does of its own accord.
const UPKEEP_TIME: Duration = Duration::from_secs(10);

/// All that `DISCARD ALL` does, except that prepared statements are kept.
const RESET: &str = "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; UNLISTEN *; \
                     SELECT pg_catalog.pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES";

pub(super) struct Pool {
    pub target: Target,
    /// Sets the time-out, unless the database has a shorter one.
    set_up: String,
    permits: Arc<Semaphore>,
    /// The most recently used is last.
    idle: Mutex<Vec<(Session, Instant)>>,
    runtime: Handle,
}

struct Session {
    connection: PgConnection,
    /// Begins its application name. The driver keeps the key for cancelling to itself, and a process
    /// id may be another's by the time it is used.
    tag: String,
    opened: Instant,
    /// Counts it among those that a tenant is using, or keeps unused.
    seat: Option<OwnedSemaphorePermit>,
    _tether: Option<Tether>,
}

impl Pool {
    pub fn new(target: Target, runtime: Handle) -> Self {
        let millis = target.timeout.as_millis().clamp(1, i32::MAX as u128);
        let set_up = format!(
            "SELECT pg_catalog.set_config('statement_timeout', '{millis}', false) \
             WHERE pg_catalog.current_setting('statement_timeout')::interval NOT BETWEEN '1 ms' AND '{millis} ms'"
        );
        let permits = Arc::new(Semaphore::new(target.connections as usize));
        Self { target, set_up, permits, idle: Mutex::default(), runtime }
    }

    pub async fn lease(self: &Arc<Self>) -> Result<Lease, Failure> {
        let permit = timeout(self.target.timeout, self.permits.clone().acquire_owned()).await;
        let permit = permit.ok().and_then(Result::ok).ok_or(Failure::PoolBusy)?;
        let mut seat = None;
        if let Some(tenant) = self.target.tenant() {
            let taken = timeout(self.target.timeout, tenant.in_use.clone().acquire_owned()).await;
            let exhausted = || Failure::Barred(format!("it {}", tenant.exhausted()));
            seat = Some(taken.ok().and_then(Result::ok).ok_or_else(exhausted)?);
        }
        let session = match self.take_idle().await {
            Some(session) => session,
            None => {
                let opened = timeout(self.target.timeout.max(UPKEEP_TIME), Box::pin(self.open())).await;
                opened
                    .unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
                    .map_err(Failure::Connect)?
            }
        };
        Ok(Lease { pool: self.clone(), held: Some((Session { seat, ..session }, permit)), state: State::default() })
    }

    /// Closes the connections that have been unused for `length`, and says how many remain.
    pub fn close_idle(&self, length: Duration) -> usize {
        let mut idle = self.idle.lock();
        for (session, _) in idle.extract_if(.., |(_, since)| since.elapsed() >= length) {
            self.runtime.spawn(timeout_upkeep(session.connection.close()));
        }
        idle.len()
    }

    async fn take_idle(&self) -> Option<Session> {
        let (mut session, since) = self.idle.lock().pop()?;
        if since.elapsed() < TRUSTED_IDLE || timeout_upkeep(session.connection.ping()).await.is_ok() {
            return Some(session);
        }
        // The others have lain longer, and will have met the same end.
        self.close_idle(TRUSTED_IDLE);
        None
    }

    async fn open(&self) -> sqlx::Result<Session> {
        let tag = format!("wharfie {:016x}", rand::random::<u64>());
        let (mut connection, _tether) = self.target.connect(&tag).await?;
        connection.execute(AssertSqlSafe(self.set_up.clone())).await?;
        Ok(Session { connection, tag, opened: Instant::now(), seat: None, _tether })
    }

    /// Makes a connection as good as new and puts it back, or else ends it.
    async fn take_back(&self, mut session: Session, state: State) {
        if state.is_busy || timeout_upkeep(self.reset(&mut session.connection, state)).await.is_err() {
            if let Err(error) = timeout_upkeep(self.terminate(session)).await {
                let cause = Failure::Connect(error).told(&self.target);
                tracing::warn!("cannot stop an abandoned statement, so it may run until its time-out: {cause}");
            }
        } else if session.opened.elapsed() < LONGEST_LIFE && self.find_berth(&mut session) {
            session.connection.shrink_buffers();
            self.idle.lock().push((session, Instant::now()));
        } else {
            _ = timeout_upkeep(session.connection.close()).await;
        }
    }

    /// Whether there is room to keep `session` unused.
    fn find_berth(&self, session: &mut Session) -> bool {
        let Some(tenant) = self.target.tenant() else { return true };
        tenant.idle.clone().try_acquire_owned().map(|berth| session.seat = Some(berth)).is_ok()
    }

    async fn reset(&self, connection: &mut PgConnection, state: State) -> sqlx::Result<()> {
        // A bare ROLLBACK outside a transaction would put a warning in the database's log each time.
        let begin = if state.is_in_transaction { "" } else { "BEGIN; " };
        connection.execute(AssertSqlSafe(format!("{begin}ROLLBACK; {RESET}; {}", self.set_up))).await?;
        if state.must_unprepare {
            connection.clear_cached_statements().await?;
        }
        Ok(())
    }

    /// Closing the socket is not enough: the server would not notice until the statement ended.
    async fn terminate(&self, Session { connection, tag, seat: _seat, .. }: Session) -> sqlx::Result<()> {
        drop(connection);
        let (mut other, _tether) = self.target.connect("wharfie").await?;
        let terminate = "SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity \
                         WHERE application_name LIKE $1 || ' %'";
        other.execute(sqlx::query(terminate).bind(tag)).await?;
        other.close().await
    }
}

async fn timeout_upkeep(work: impl Future<Output = sqlx::Result<()>>) -> sqlx::Result<()> {
    timeout(UPKEEP_TIME, work).await.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
}

/// The use of one connection. Its holder does not wait for the cleaning up that follows.
pub(super) struct Lease {
    pool: Arc<Pool>,
    held: Option<(Session, OwnedSemaphorePermit)>,
    state: State,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// Whether the server may still be at work on a statement.
    is_busy: bool,
    is_in_transaction: bool,
    /// Whether its prepared statements may be out of date, or are too long to keep.
    must_unprepare: bool,
}

impl Lease {
    pub async fn query(&mut self, statement: &str, parameters: Vec<Value>) -> Result<Rows, Failure> {
        self.state.must_unprepare |= statement.len() > statement::KEPT_STATEMENT_BYTES;
        let (connection, watch) = self.parts()?;
        let rows = watch.over(Box::pin(statement::run(connection, statement, parameters))).await;
        if matches!(rows, Err(Failure::Outdated(_))) {
            // Each of the others would fail the retry in its turn.
            self.pool.close_idle(Duration::ZERO);
        }
        rows
    }

    pub async fn begin(mut self) -> Result<Self, Failure> {
        self.state.is_in_transaction = true;
        self.command("BEGIN").await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<(), Failure> {
        // Even one that fails ends the transaction.
        self.state.is_in_transaction = false;
        self.command("COMMIT").await
    }

    async fn command(&mut self, command: &'static str) -> Result<(), Failure> {
        let (connection, watch) = self.parts()?;
        let done = connection.execute(command);
        watch.over(async { Ok(done.await.map(drop)?) }).await
    }

    fn parts(&mut self) -> Result<(&mut PgConnection, Watch<'_>), Failure> {
        let (session, _) = self.held.as_mut().ok_or(Failure::Aborted)?;
        let limit = self.pool.target.timeout.saturating_add(GRACE);
        Ok((&mut session.connection, Watch { state: &mut self.state, limit }))
    }
}

/// Times one exchange with the server, and notes how it leaves the connection.
struct Watch<'l> {
    state: &'l mut State,
    limit: Duration,
}

impl Watch<'_> {
    async fn over<T>(self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.state.is_busy = true;
        // The driver would copy whatever a guest has the database say into the server's log.
        let done = timeout(self.limit, work.with_subscriber(Dispatch::none())).await.unwrap_or(Err(Failure::Silent));
        self.state.is_busy = done.as_ref().is_err_and(|failure| !failure.is_settled());
        self.state.must_unprepare |= done.as_ref().is_err_and(Failure::may_be_stale);
        done
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((session, permit)) = self.held.take() else { return };
        let (pool, state) = (self.pool.clone(), self.state);
        self.pool.runtime.spawn(async move {
            pool.take_back(session, state).await;
            drop(permit);
        });
    }
}
