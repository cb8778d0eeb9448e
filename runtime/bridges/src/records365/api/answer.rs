//! The status rules: what an answer that is not a success means.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::Value;
use wharfie_model::{
    quoted,
    time::Time,
    upstream::{CallError, CallFault, LONGEST_PAUSE},
};
use wharfie_outbound::retry_after;

use super::times::read_time;

/// Why a call did not do its work.
#[derive(Debug)]
pub struct Setback {
    pub kind: Kind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The tenant is to be left alone for this long.
    Throttled(Duration),
    /// No token can be had for the tenant.
    NoToken,
    /// The connector is disabled in Records365.
    Disabled,
    /// Records365 does not know the connector, or not for this client.
    Forbidden,
    /// The connector keeps no binaries.
    Unprotected,
    /// A binary came before its record was ready.
    Early,
    /// A time-out, a broken connection or the like, which is usually over in seconds.
    Brief,
    /// Any other failure that may pass.
    Failed,
    /// The request itself is at fault.
    Rejected,
}

impl Kind {
    pub fn because(self, cause: impl ToString) -> Setback {
        Setback { kind: self, cause: cause.to_string() }
    }
}

impl From<CallError> for Setback {
    fn from(error: CallError) -> Self {
        let kind = match error.kind {
            CallFault::Credentials => Kind::NoToken,
            CallFault::Dns | CallFault::Connect | CallFault::Timeout | CallFault::Broken => Kind::Brief,
            _ => Kind::Failed,
        };
        Self { kind, cause: error.message }
    }
}

impl Setback {
    /// What the `answer` of `who` means. `default_wait` is for a 429 that names no time.
    pub fn of(who: &str, answer: &Response<Bytes>, default_wait: Duration, now: Time) -> Self {
        let (status, body) = (answer.status(), serde_json::from_slice::<Value>(answer.body()).unwrap_or_default());
        let [code, message] = ["messageCode", "message"].map(|field| body["error"][field].as_str());
        let kind = match (status.as_u16(), code, asked_wait(answer, now)) {
            (429 | 503, _, Some(wait)) => Kind::Throttled(wait),
            (429, _, None) => Kind::Throttled(default_wait),
            (400, Some("ConnectorNotEnabled"), _) => Kind::Disabled,
            (400, Some("ProtectionNotEnabled"), _) => Kind::Unprotected,
            (400 | 413, ..) => Kind::Rejected,
            (403, ..) => Kind::Forbidden,
            (412, ..) => Kind::Early,
            (408 | 503 | 504, ..) => Kind::Brief,
            _ => Kind::Failed,
        };
        let inner = body["error"]["innerError"].as_array().into_iter().flatten().map(|inner| inner["message"].as_str());
        let said = [code, message].into_iter().chain(inner.take(8)).flatten().map(|text| format!(", {}", quoted(text)));
        kind.because(format!("{who} answered {status}{}", String::from_iter(said)))
    }
}

/// The longer of the waits that the two headers ask for.
fn asked_wait(answer: &Response<Bytes>, now: Time) -> Option<Duration> {
    let until = answer.headers().get("wait-until-time").and_then(|text| read_time(text.to_str().ok()?));
    let standard = retry_after(StatusCode::TOO_MANY_REQUESTS, answer.headers(), SystemTime::now());
    until.map(|until| until.since(now).min(LONGEST_PAUSE)).max(standard)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(status: u16, headers: &[(&str, &str)]) -> Kind {
        let answer = headers.iter().fold(Response::builder().status(status), |all, (name, to)| all.header(*name, *to));
        Setback::of("it", &answer.body(Bytes::new()).unwrap(), Duration::from_secs(30), Time(0)).kind
    }

    #[test]
    fn the_longer_of_the_two_waits_applies_up_to_an_hour() {
        let (until, waits) = (("wait-until-time", "1970-01-01T00:00:09Z"), |s| Kind::Throttled(Duration::from_secs(s)));
        assert_eq!(kind(429, &[until, ("retry-after", "5")]), waits(9));
        assert_eq!(kind(503, &[until, ("retry-after", "12")]), waits(12));
        assert_eq!(kind(429, &[("wait-until-time", "2000-01-01T00:00:00Z")]), waits(3600));
        assert_eq!([kind(429, &[("wait-until-time", "later")]), kind(503, &[])], [waits(30), Kind::Brief]);
    }
}
