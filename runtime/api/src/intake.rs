//! Reading request bodies within limits on size, time and total memory.
//!
//! Memory is charged as bytes arrive, never by the declared length, so a silent sender holds
//! nothing. Bodies that are charged bit by bit could fill the budget with none of them complete;
//! so one at a time may go past it, which bounds the total at the budget plus the largest body.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode},
};
use bytes::Bytes;
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};
use wharfie_model::{
    BadInput,
    limits::{check_size, show_bytes},
};

use crate::{
    problem::{Problem, Result},
    sender::{PATIENCE, Sender, refuse_encodings},
};

/// This much of every body is free of charge, so small ones never wait.
const FREE_BYTES: usize = 256 << 10;
const BUDGET_BYTES: usize = 128 << 20;
/// How long a body waits for room in the budget.
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);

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
    pub async fn read(&self, what: &str, limit: usize, headers: &HeaderMap, body: Body) -> Result<(Bytes, Charge<'_>)> {
        refuse_encodings(headers)?;
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        check_size(what, declared, limit)?;

        // Chunks are copied, since each would pin the connection's whole read buffer.
        let mut bytes = Vec::new();
        let mut charge = Charge::default();
        let mut sender = Sender::new(what, body, self.patience);
        while let Some(chunk) = sender.next().await? {
            let size = bytes.len() + chunk.len();
            if size > limit {
                let limit = show_bytes(limit);
                let detail = format!("{what} is past the limit of {limit}; make it smaller, or split it");
                return Err(BadInput::TooLarge(detail).into());
            }
            if size > FREE_BYTES {
                Box::pin(self.add_to(&mut charge, u32::try_from(chunk.len()).unwrap_or(u32::MAX))).await?;
            }
            if size > FREE_BYTES || declared <= FREE_BYTES {
                bytes.reserve_exact(declared.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into_boxed_slice().into(), charge))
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
