//! What the sender of any body is held to: no compression, and a pace.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};
use wharfie_model::quoted;

use crate::problem::{Problem, Result};

/// How far a sender may fall behind the slowest pace, and so the longest silence.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The slowest pace: about 10 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(100);

/// A body that must keep up a pace. Only the time spent waiting for it counts against it.
pub struct Sender<'a> {
    what: &'a str,
    body: Body,
    patience: Duration,
    left: Duration,
}

impl<'a> Sender<'a> {
    /// `what` names the body in messages.
    pub fn new(what: &'a str, body: Body, patience: Duration) -> Self {
        Self { what, body, patience, left: patience }
    }

    /// The next chunk, or nothing at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.body.is_end_stream() {
            return Ok(None);
        }
        let (what, asked_at) = (self.what, Instant::now());
        let Some(frame) = timeout(self.left, self.body.frame()).await.map_err(|_| stalled(what))? else {
            return Ok(None);
        };
        let chunk = frame.map_err(|error| broken(what, &error))?.into_data().unwrap_or_default();
        self.note(asked_at.elapsed(), chunk.len());
        Ok(Some(chunk))
    }

    /// Waiting uses patience up, and bytes earn it back.
    fn note(&mut self, waited: Duration, bytes: usize) {
        let earned = TIME_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX);
        self.left = self.patience.min(self.left.saturating_sub(waited) + earned);
    }
}

pub fn refuse_encodings(headers: &HeaderMap) -> Result<()> {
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
    use super::*;

    #[test]
    fn trickling_uses_patience_up_but_a_slow_link_does_not() {
        let second = Duration::from_secs(1);
        let after_a_minute = |pace| {
            let mut sender = Sender::new("it", Body::empty(), PATIENCE);
            (0..60).for_each(|_| sender.note(second, pace));
            sender.left
        };
        assert!(after_a_minute(100) < second);
        assert_eq!(after_a_minute(20_000), PATIENCE);
    }
}
