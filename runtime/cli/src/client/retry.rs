//! Repeats a request that is safe to repeat, while the server is away or busy.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use reqwest::{RequestBuilder, StatusCode};
use tokio::time::sleep;

use super::{Client, NotSent, Refusal};
use crate::exit::Status;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Whether the same request may succeed in a moment.
pub fn is_passing(error: &anyhow::Error) -> bool {
    let is_busy =
        matches!(Refusal::status_of(error), Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS));
    is_busy || Status::of(error) == Some(Status::Unreachable)
}

fn had_no_effect(error: &anyhow::Error) -> bool {
    let is_refusal = |status: StatusCode| status.is_client_error() || status == StatusCode::INSUFFICIENT_STORAGE;
    error.is::<NotSent>() || Refusal::status_of(error).is_some_and(is_refusal)
}

impl Client {
    /// Sends `request` until it succeeds, is refused, or has failed for `patience`.
    ///
    /// `in_doubt` says at every moment whether the request may have taken effect with no answer
    /// to show for it, so it holds even if this future is dropped.
    pub async fn send_patiently(
        &self,
        request: RequestBuilder,
        patience: Duration,
        in_doubt: &Cell<bool>,
        on_first_failure: impl Fn(),
    ) -> Result<Bytes> {
        let (mut failing_since, mut pause) = (None::<Instant>, FIRST_PAUSE);
        loop {
            let copy = request.try_clone().context("cannot make the request")?;
            let was_in_doubt = in_doubt.replace(true);
            let error = match self.send(copy).await {
                Ok(body) => {
                    in_doubt.set(false);
                    return Ok(body);
                }
                Err(error) => error,
            };
            in_doubt.set(was_in_doubt || !had_no_effect(&error));
            let left = patience.saturating_sub(failing_since.map(|since| since.elapsed()).unwrap_or_default());
            if !is_passing(&error) || left.is_zero() {
                return Err(error);
            }
            failing_since.get_or_insert_with(|| {
                on_first_failure();
                Instant::now()
            });
            sleep(pause.min(left)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
