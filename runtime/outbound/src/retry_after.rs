//! Reads the pause that an upstream asks for.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use wharfie_model::upstream::LONGEST_PAUSE;

/// The pause that a 429 or 503 with a readable `Retry-After` asks for, an hour at most.
pub fn retry_after(status: StatusCode, headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    if !matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        return None;
    }
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let pause = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        // Digits fail to parse only when there are too many.
        text.parse().map_or(LONGEST_PAUSE, Duration::from_secs)
    } else {
        httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default()
    };
    Some(pause.min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(status: u16, text: &str) -> Option<u64> {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:07 GMT").unwrap();
        let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
        retry_after(status.try_into().unwrap(), &headers, now).map(|pause| pause.as_secs())
    }

    #[test]
    fn seconds_and_the_three_date_forms_are_read() {
        for text in
            ["30", "Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]
        {
            assert_eq!([seconds(429, text), seconds(503, text), seconds(500, text)], [Some(30), Some(30), None]);
        }
    }

    #[test]
    fn a_pause_lies_between_nothing_and_an_hour() {
        assert_eq!(seconds(429, "Sat, 05 Nov 1994 08:49:37 GMT"), Some(0));
        assert_eq!([seconds(429, "3601"), seconds(429, &"9".repeat(40))], [Some(3600); 2]);
        assert_eq!(["", "-1", "soon"].map(|text| seconds(429, text)), [None; 3]);
    }
}
