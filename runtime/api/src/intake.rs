//! Reading request bodies within limits on size, time and total memory.
//!
//! Memory is charged as bytes arrive, never by the declared length, so a silent sender holds
//! nothing. Bodies that are charged bit by bit could fill the budget with none of them complete;
//! so a fixed few at a time may go past it, which bounds the total at the budget plus that many bodies.
//!
//! Tenants share a budget apart from `default`'s, and each may use a part of it. A slow sender may
//! hold memory only while nobody is waiting for it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode},
};
use bytes::Bytes;
use futures_util::future::OptionFuture;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::{Instant, sleep, sleep_until},
};
use wharfie_engine::Shares;
use wharfie_model::{BadInput, limits::check_size, manifest::Size, name::Name};

use crate::{
    problem::{Problem, Result},
    sender::{PATIENCE, Sender, refuse_encodings},
};

/// This much of every body is free of charge, so small ones never wait.
const FREE_BYTES: usize = 256 << 10;
const BUDGET_BYTES: usize = 128 << 20;
/// The part of the tenants' budget that one of them may use.
const SHARE_BYTES: usize = BUDGET_BYTES / 4;
/// How many bodies may go past the tenants' budget. Each tenant has at most one, so none can keep the others from it.
const TENANTS_OVERDRAFTS: usize = 2;
/// While others wait, a stranger's body may hold a part of the budget for this long, however it keeps up its pace.
/// Most senders of webhooks give up after ten seconds.
const STRANGERS_STAY: Duration = Duration::from_secs(5);
/// How long a body waits for room in the budget.
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);
/// While others wait for its memory, a body must come at 250 kB a second, and fall no further behind than this.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
const BUSY_TIME_PER_BYTE: Duration = Duration::from_micros(4);
/// How often a body that has fallen behind looks for others that wait.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The memory that large request bodies share.
pub struct Intake {
    own: Budget,
    tenants: Budget,
    shares: Shares<Budget>,
    share_bytes: usize,
    patience: Duration,
    busy_patience: Duration,
    longest_stay: Option<Duration>,
}

struct Budget {
    bytes: Arc<Semaphore>,
    overdrafts: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// An [`Intake`], as one namespace uses it.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    intake: &'a Intake,
    tenant: Option<&'a Name>,
}

/// A body's part of the budget. Keep it for as long as the body, or what is made of it.
#[derive(Default)]
pub struct Charge<'a> {
    bytes: Option<(SemaphorePermit<'a>, Option<OwnedSemaphorePermit>)>,
    overdraft: Option<(SemaphorePermit<'a>, Option<OwnedSemaphorePermit>)>,
    share: Option<Arc<Budget>>,
}

/// Counts a body as waiting for a budget, until it is dropped.
struct Waiter<'a>(&'a Budget);

impl Budget {
    fn new(bytes: usize) -> Self {
        Self { bytes: Arc::new(Semaphore::new(bytes)), overdrafts: Arc::new(Semaphore::new(1)), waiting: 0.into() }
    }

    fn waiter(&self) -> Waiter<'_> {
        self.waiting.fetch_add(1, Relaxed);
        Waiter(self)
    }

    fn has_waiters(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

impl<'a> Charge<'a> {
    /// Whether the body was small enough to cost nothing.
    pub fn is_free(&self) -> bool {
        self.bytes.is_none() && self.overdraft.is_none()
    }

    /// Takes from the share before the budget, so that a tenant's surplus waits in no line but its own.
    async fn add(&mut self, budget: &'a Budget, bytes: u32) -> Result<()> {
        if self.overdraft.is_some() {
            return Ok(());
        }
        let share = self.share.as_deref();
        let within = async {
            let of_share = OptionFuture::from(share.map(|share| share.bytes.clone().acquire_many_owned(bytes))).await;
            Some((budget.bytes.acquire_many(bytes).await.ok()?, of_share.transpose().ok()?))
        };
        let beyond = async {
            let of_share = OptionFuture::from(share.map(|share| share.overdrafts.clone().acquire_owned())).await;
            Some((budget.overdrafts.acquire().await.ok()?, of_share.transpose().ok()?))
        };
        let waiting = async {
            let _waiters = (budget.waiter(), share.map(Budget::waiter));
            sleep(LONGEST_QUEUEING).await;
        };
        tokio::select! {
            biased;
            Some((more, more_of_share)) = within => match &mut self.bytes {
                Some((held, of_share)) => {
                    held.merge(more);
                    of_share.iter_mut().zip(more_of_share).for_each(|(held, more)| held.merge(more));
                }
                None => self.bytes = Some((more, more_of_share)),
            },
            Some(turn) = beyond => self.overdraft = Some(turn),
            () = waiting => return Err(busy()),
        }
        Ok(())
    }

    /// Ends once it is past any `deadline`, and bodies beside `own_waiters` wait for the bytes that this one holds now.
    fn outstays(
        &self,
        budget: &'a Budget,
        deadline: Option<Instant>,
        own_waiters: usize,
    ) -> impl Future<Output = ()> + use<'a> {
        // The body that has gone past the budget is left to end, so that one always does.
        let (deadline, share) = (deadline.filter(|_| self.overdraft.is_none()), self.share.clone());
        let is_wanted =
            move |budget: &Budget| budget.waiting.load(Relaxed) > own_waiters && budget.bytes.available_permits() == 0;
        async move {
            let Some(deadline) = deadline else { return std::future::pending().await };
            sleep_until(deadline).await;
            while !is_wanted(budget) && !share.as_deref().is_some_and(is_wanted) {
                sleep(LOOK_EVERY).await;
            }
        }
    }

    /// Ends once it is past `deadline` and another body waits for what this one holds.
    async fn is_in_the_way(&self, budget: &Budget, deadline: Instant) {
        sleep_until(deadline).await;
        let holds_up_all =
            || budget.has_waiters() && (self.overdraft.is_some() || budget.bytes.available_permits() == 0);
        while !holds_up_all() && !self.share.as_deref().is_some_and(Budget::has_waiters) {
            sleep(LOOK_EVERY).await;
        }
    }
}

fn busy() -> Problem {
    let detail = "the server is busy with other large requests; nothing was changed, so try again shortly";
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

async fn unless<T>(outstayed: impl Future<Output = ()>, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        done = work => done,
        () = outstayed => Err(busy()),
    }
}

impl Default for Intake {
    fn default() -> Self {
        Self {
            own: Budget::new(BUDGET_BYTES),
            tenants: Budget { overdrafts: Arc::new(Semaphore::new(TENANTS_OVERDRAFTS)), ..Budget::new(BUDGET_BYTES) },
            shares: Shares::default(),
            share_bytes: SHARE_BYTES,
            patience: PATIENCE,
            busy_patience: BUSY_PATIENCE,
            longest_stay: None,
        }
    }
}

impl Intake {
    /// For bodies that are read before anything is known of their senders.
    pub(crate) fn for_strangers() -> Self {
        Self { longest_stay: Some(STRANGERS_STAY), ..Self::default() }
    }

    /// For bodies that are sent to `namespace`.
    pub fn of<'a>(&'a self, namespace: &'a Name) -> Reader<'a> {
        Reader { intake: self, tenant: (!namespace.is_default()).then_some(namespace) }
    }

    /// Reads a body that is sent to `default`.
    pub async fn read(&self, what: &str, limit: usize, headers: &HeaderMap, body: Body) -> Result<(Bytes, Charge<'_>)> {
        Reader { intake: self, tenant: None }.read(what, limit, headers, body).await
    }
}

impl<'a> Reader<'a> {
    /// Reads a body of up to `limit` bytes. `what` names it in messages.
    pub async fn read(self, what: &str, limit: usize, headers: &HeaderMap, body: Body) -> Result<(Bytes, Charge<'a>)> {
        refuse_encodings(headers)?;
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        check_size(what, declared, limit)?;

        // Chunks are copied, since each would pin the connection's whole read buffer.
        let mut bytes = Vec::new();
        let (mut charge, mut left, mut stay_ends) = (Charge::default(), self.intake.busy_patience, None);
        let mut sender = Sender::new(what, body, self.intake.patience);
        loop {
            let chunk = match charge.is_free() {
                true => sender.next().await?,
                false => {
                    let outstayed = charge.outstays(self.budget(), stay_ends, 0);
                    Box::pin(unless(outstayed, self.next_unless_in_the_way(&mut sender, &charge, &mut left))).await?
                }
            };
            let Some(chunk) = chunk else { return Ok((bytes.into_boxed_slice().into(), charge)) };
            let size = bytes.len() + chunk.len();
            if size > limit {
                let limit = Size(limit);
                let detail = format!("{what} is past the limit of {limit}; make it smaller, or split it");
                return Err(BadInput::TooLarge(detail).into());
            }
            if size > FREE_BYTES {
                if let Some(tenant) = self.tenant.filter(|_| charge.is_free()) {
                    charge.share = self.intake.shares.of(tenant, || Budget::new(self.intake.share_bytes));
                }
                let outstayed = charge.outstays(self.budget(), stay_ends, 1);
                Box::pin(unless(outstayed, charge.add(self.budget(), u32::try_from(chunk.len()).unwrap_or(u32::MAX))))
                    .await?;
                stay_ends = stay_ends.or_else(|| Some(Instant::now() + self.intake.longest_stay?));
            }
            if size > FREE_BYTES || declared <= FREE_BYTES {
                bytes.reserve_exact(declared.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
    }

    fn budget(self) -> &'a Budget {
        if self.tenant.is_some() { &self.intake.tenants } else { &self.intake.own }
    }

    /// `left` is how much further the sender may fall behind the pace of a busy server.
    async fn next_unless_in_the_way(
        self,
        sender: &mut Sender<'_>,
        charge: &Charge<'_>,
        left: &mut Duration,
    ) -> Result<Option<Bytes>> {
        let asked_at = Instant::now();
        let chunk = tokio::select! {
            biased;
            chunk = sender.next() => chunk?,
            () = charge.is_in_the_way(self.budget(), asked_at + *left) => {
                let detail = "the body came too slowly while other requests waited for its memory; nothing was changed, \
                              so send it again, or send its bytes as a blob";
                return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail));
            }
        };
        let earned = BUSY_TIME_PER_BYTE * u32::try_from(chunk.as_ref().map_or(0, Bytes::len)).unwrap_or(u32::MAX);
        *left = self.intake.busy_patience.min(left.saturating_sub(asked_at.elapsed()) + earned);
        Ok(chunk)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{FutureExt, StreamExt, future::join_all, stream};

    use super::*;

    const CHUNK: usize = 64 << 10;

    /// A body of unknown length that lets other readers in between its chunks.
    fn streamed(chunks: usize, size: usize) -> Body {
        Body::from_stream(stream::iter(0..chunks).then(move |_| async move {
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(vec![7; size])
        }))
    }

    async fn size_of(intake: &Intake, limit: usize, body: Body) -> Result<usize, u16> {
        let read = intake.read("it", limit, &HeaderMap::new(), body).await;
        read.map(|(bytes, _)| bytes.len()).map_err(|problem| problem.status.as_u16())
    }

    #[tokio::test]
    async fn the_limit_is_exact_whether_or_not_a_length_is_declared() {
        let intake = Intake::default();
        assert_eq!(size_of(&intake, 10, vec![0; 10].into()).await, Ok(10));
        assert_eq!(size_of(&intake, 10, vec![0; 11].into()).await, Err(413));
        assert_eq!(size_of(&intake, 10, streamed(10, 1)).await, Ok(10));
        assert_eq!(size_of(&intake, 10, streamed(11, 1)).await, Err(413));
    }

    #[tokio::test]
    async fn a_stalled_body_times_out_and_gives_its_memory_back() {
        let intake = Intake { patience: Duration::from_millis(10), ..Intake::default() };
        let chunks = stream::iter([Ok::<_, Infallible>(vec![0; 2 * FREE_BYTES])]).chain(stream::pending());
        assert_eq!(size_of(&intake, usize::MAX, Body::from_stream(chunks)).await, Err(408));
        assert_eq!(intake.own.bytes.available_permits(), BUDGET_BYTES);
    }

    #[tokio::test]
    async fn bodies_that_together_overfill_the_budget_all_get_through() {
        let intake = Intake { own: Budget::new(8 * CHUNK), ..Intake::default() };
        let reads = (0..8).map(|_| size_of(&intake, usize::MAX, streamed(20, CHUNK)));
        assert_eq!(join_all(reads).await, [Ok(20 * CHUNK); 8]);
        assert_eq!(intake.own.bytes.available_permits(), 8 * CHUNK);
    }

    #[tokio::test]
    async fn a_spent_budget_holds_up_large_bodies_only() {
        let intake = Intake { own: Budget::new(CHUNK), ..Intake::default() };
        let at_once = |size| size_of(&intake, usize::MAX, vec![0; size].into()).now_or_never();
        let held = intake.read("it", usize::MAX, &HeaderMap::new(), streamed(20, CHUNK)).await.unwrap();
        assert_eq!((at_once(FREE_BYTES), at_once(FREE_BYTES + 1)), (Some(Ok(FREE_BYTES)), None));
        drop(held);
        assert_eq!(at_once(FREE_BYTES + 1), Some(Ok(FREE_BYTES + 1)));
    }

    #[tokio::test]
    async fn a_tenant_that_has_used_its_share_holds_up_only_itself() {
        let intake = Intake { share_bytes: 2 * FREE_BYTES, ..Intake::default() };
        let ([busy, quiet], headers) = (["busy", "quiet"].map(|name| name.parse::<Name>().unwrap()), HeaderMap::new());
        let read = |namespace, size| intake.of(namespace).read("it", usize::MAX, &headers, vec![0; size].into());
        let _share = read(&busy, 2 * FREE_BYTES).await.unwrap();
        let _overdraft = read(&busy, 2 * FREE_BYTES).await.unwrap();
        assert!(read(&busy, FREE_BYTES + 1).now_or_never().is_none());
        for size in [FREE_BYTES + 1, 3 * FREE_BYTES] {
            assert!(read(&quiet, size).now_or_never().is_some_and(|read| read.is_ok()), "{size}");
        }
    }

    #[tokio::test]
    async fn strangers_who_wait_behind_one_that_keeps_its_pace_give_way_to_a_delivery() {
        let intake = Intake { own: Budget::new(4 * FREE_BYTES), longest_stay: Some(LOOK_EVERY), ..Intake::default() };
        let headers = HeaderMap::new();
        let _past_the_budget = intake.read("it", usize::MAX, &headers, vec![0; 5 * FREE_BYTES].into()).await.unwrap();
        let strangers = join_all([(); 2].map(|()| size_of(&intake, usize::MAX, streamed(2, 2 * FREE_BYTES))));
        let delivery = async {
            sleep(LOOK_EVERY / 2).await;
            size_of(&intake, usize::MAX, vec![0; 3 * FREE_BYTES].into()).await
        };
        let (strangers, delivery) =
            tokio::time::timeout(PATIENCE, async { tokio::join!(strangers, delivery) }).await.unwrap();
        assert!(strangers.contains(&Err(503)));
        assert_eq!(delivery, Ok(3 * FREE_BYTES));
    }

    #[tokio::test]
    async fn a_slow_body_gives_way_only_once_another_waits_for_its_memory() {
        let intake = Intake { own: Budget::new(CHUNK), busy_patience: Duration::ZERO, ..Intake::default() };
        let chunks = stream::iter([Ok::<_, Infallible>(vec![0; 2 * FREE_BYTES])]).chain(stream::pending());
        let mut slow = Box::pin(size_of(&intake, usize::MAX, Body::from_stream(chunks)));
        assert!(tokio::time::timeout(2 * LOOK_EVERY, &mut slow).await.is_err());
        let prompt = size_of(&intake, usize::MAX, vec![0; 2 * FREE_BYTES].into());
        assert_eq!(
            tokio::time::timeout(PATIENCE / 2, async { tokio::join!(slow, prompt) }).await,
            Ok((Err(408), Ok(2 * FREE_BYTES)))
        );
    }
}
