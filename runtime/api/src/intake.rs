//! Reading request bodies within limits on size, time and total memory.
//!
//! Memory is charged as bytes arrive, never by the declared length, so a silent sender holds
//! nothing. Bodies that are charged bit by bit could fill the budget with none of them complete;
//! so one at a time may go past it, which bounds the total at the budget plus the largest body.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::{
    sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use wharfie_model::{
    BadInput,
    limits::{check_size, show_bytes},
    quoted,
};

use crate::problem::{Problem, Result};

/// This much of every body is free of charge, so small ones never wait.
const FREE_BYTES: usize = 256 << 10;
const BUDGET_BYTES: usize = 128 << 20;
/// How long a body waits for room in the budget.
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);
/// How far a sender may fall behind the slowest pace, and so the longest silence.
const PATIENCE: Duration = Duration::from_secs(30);
/// The slowest pace: about 10 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(100);

/// The memory that large request bodies share.
pub struct Intake {
    budget: Semaphore,
    overdraft: Mutex<()>,
    patience: Duration,
}

/// A body's part of the budget. Keep it for as long as the body, or what is made of it.
#[derive(Default)]
pub struct Charge<'a> {
    bytes: Option<SemaphorePermit<'a>>,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl Charge<'_> {
    /// Whether the body was small enough to cost nothing.
    pub fn is_free(&self) -> bool {
        self.bytes.is_none() && self.overdraft.is_none()
    }
}

impl Default for Intake {
    fn default() -> Self {
        Self { budget: Semaphore::new(BUDGET_BYTES), overdraft: Mutex::new(()), patience: PATIENCE }
    }
}

impl Intake {
    /// Reads a body of up to `limit` bytes. `what` names it in messages.
    pub async fn read(
        &self,
        what: &str,
        limit: usize,
        headers: &HeaderMap,
        mut body: Body,
    ) -> Result<(Bytes, Charge<'_>)> {
        refuse_encodings(headers)?;
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        check_size(what, declared, limit)?;

        // Chunks are copied, since each would pin the connection's whole read buffer.
        let mut bytes = Vec::new();
        let mut charge = Charge::default();
        let mut patience = self.patience;
        while !body.is_end_stream() {
            let asked_at = Instant::now();
            let Some(frame) = timeout(patience, body.frame()).await.map_err(|_| stalled(what))? else { break };
            let Ok(chunk) = frame.map_err(|error| broken(what, &error))?.into_data() else { continue };
            let size = bytes.len() + chunk.len();
            if size > limit {
                let limit = show_bytes(limit);
                let detail = format!("{what} is past the limit of {limit}; make it smaller, or split it");
                return Err(BadInput::TooLarge(detail).into());
            }
            let length = u32::try_from(chunk.len()).unwrap_or(u32::MAX);
            patience = self.patience_after(patience, asked_at.elapsed(), length);
            if size > FREE_BYTES {
                Box::pin(self.add_to(&mut charge, length)).await?;
            }
            if size > FREE_BYTES || declared <= FREE_BYTES {
                bytes.reserve_exact(declared.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into_boxed_slice().into(), charge))
    }

    /// Waiting uses patience up, and bytes earn it back.
    fn patience_after(&self, before: Duration, waited: Duration, bytes: u32) -> Duration {
        self.patience.min(before.saturating_sub(waited) + TIME_PER_BYTE * bytes)
    }

    async fn add_to<'a>(&'a self, charge: &mut Charge<'a>, bytes: u32) -> Result<()> {
        if charge.overdraft.is_some() {
            return Ok(());
        }
        tokio::select! {
            biased;
            Ok(more) = self.budget.acquire_many(bytes) => match &mut charge.bytes {
                Some(held) => held.merge(more),
                None => charge.bytes = Some(more),
            },
            turn = self.overdraft.lock() => charge.overdraft = Some(turn),
            () = tokio::time::sleep(LONGEST_QUEUEING) => {
                let detail = "the server is busy with other large requests; nothing was changed, so try again shortly";
                return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
            }
        }
        Ok(())
    }
}

fn refuse_encodings(headers: &HeaderMap) -> Result<()> {
    let mut encodings = headers.get_all(header::CONTENT_ENCODING).iter().map(|value| value.as_bytes());
    let Some(encoding) = encodings.find(|name| !name.is_empty() && !name.eq_ignore_ascii_case(b"identity")) else {
        return Ok(());
    };
    let encoding = quoted(&String::from_utf8_lossy(encoding));
    let detail = format!("the Content-Encoding {encoding} is not supported; send the body uncompressed");
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail))
}

fn stalled(what: &str) -> Problem {
    let detail = format!("{what} stopped arriving, or came too slowly; check Content-Length, and send it again");
    Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
}

fn broken(what: &str, error: &axum::Error) -> Problem {
    Problem::invalid(format!("{what} did not arrive whole ({error}); nothing was changed, so send it again"))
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
        assert_eq!(intake.budget.available_permits(), BUDGET_BYTES);
    }

    #[test]
    fn trickling_uses_patience_up_but_a_slow_link_does_not() {
        let (intake, second) = (Intake::default(), Duration::from_secs(1));
        let after_a_minute = |pace| (0..60).fold(PATIENCE, |left, _| intake.patience_after(left, second, pace));
        assert!(after_a_minute(100) < second);
        assert_eq!(after_a_minute(20_000), PATIENCE);
    }

    #[tokio::test]
    async fn bodies_that_together_overfill_the_budget_all_get_through() {
        let intake = Intake { budget: Semaphore::new(8 * CHUNK), ..Intake::default() };
        let reads = (0..8).map(|_| size_of(&intake, usize::MAX, streamed(20, CHUNK)));
        assert_eq!(join_all(reads).await, [Ok(20 * CHUNK); 8]);
        assert_eq!(intake.budget.available_permits(), 8 * CHUNK);
    }

    #[tokio::test]
    async fn a_spent_budget_holds_up_large_bodies_only() {
        let intake = Intake { budget: Semaphore::new(CHUNK), ..Intake::default() };
        let at_once = |size| size_of(&intake, usize::MAX, vec![0; size].into()).now_or_never();
        let held = intake.read("it", usize::MAX, &HeaderMap::new(), streamed(20, CHUNK)).await.unwrap();
        assert_eq!((at_once(FREE_BYTES), at_once(FREE_BYTES + 1)), (Some(Ok(FREE_BYTES)), None));
        drop(held);
        assert_eq!(at_once(FREE_BYTES + 1), Some(Ok(FREE_BYTES + 1)));
    }
}
