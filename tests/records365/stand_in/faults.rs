//! Answers other than the usual: those that a test scripts, and those that a seed draws.

use axum::{
    Json,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Status(u16),
    /// A 400 with this message code.
    Code(&'static str),
    /// A 429 that names the time so many milliseconds ahead.
    WaitUntil(i64),
    /// A 429 with a `Retry-After` of so many seconds.
    RetryAfter(u32),
    /// The connection is dropped, and the request has no effect.
    DropBefore,
    /// The request has its effect, and the connection is dropped.
    DropAfter,
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let error = |code| Json(json!({"error": {"messageCode": code, "message": "the stand-in says no"}}));
        let throttle = |name, value: String| (StatusCode::TOO_MANY_REQUESTS, [(name, value)]).into_response();
        match self {
            Self::Status(status) => (StatusCode::from_u16(status).unwrap(), error("Other")).into_response(),
            Self::Code(code) => (StatusCode::BAD_REQUEST, error(code)).into_response(),
            Self::WaitUntil(ms) => {
                throttle("wait-until-time", (Timestamp::now() + SignedDuration::from_millis(ms)).to_string())
            }
            Self::RetryAfter(seconds) => throttle("retry-after", seconds.to_string()),
            Self::DropBefore | Self::DropAfter => {
                Body::from_stream(futures_util::stream::iter([Err::<Vec<u8>, _>("dropped")])).into_response()
            }
        }
    }
}

/// Gives each of its five faults to one request in `odds`.
pub struct Chaos {
    dice: StdRng,
    odds: u32,
}

impl Chaos {
    pub fn new(seed: u64, odds: u32) -> Self {
        Self { dice: StdRng::seed_from_u64(seed), odds }
    }

    pub(super) fn draw(&mut self, route: &str) -> Option<Fault> {
        match self.dice.random_range(0..self.odds) {
            0 if route != "storage" => Some(Fault::WaitUntil(10)),
            1 if route.starts_with("Binaries") => Some(Fault::Status(412)),
            2 => Some(Fault::Status(500)),
            3 => Some(Fault::DropBefore),
            4 => Some(Fault::DropAfter),
            _ => None,
        }
    }
}
