//! Calls to GitHub: its paging, and its ways of saying "slow down".

use std::time::Duration;

use serde::de::DeserializeOwned;
use wharfie_sdk::{
    Context,
    connector::{Result, Scope, Stop, Timestamp},
    http::Incoming,
};

/// For a rate limit that names no time.
const USUAL_WAIT: u64 = 60;
/// The hourly limit's own window.
const LONGEST_WAIT: u64 = 3_600;

pub fn get(ctx: &Context, target: &str) -> Result<Incoming> {
    let call = ctx.upstream("github").get(target).header("accept", "application/vnd.github+json");
    let response = call.header("user-agent", "wharfie-github-issues").send()?;
    let status = response.status();
    if let (403 | 429, Some(seconds)) = (status, stated_wait(&response)) {
        return Err(back_off(seconds));
    }
    match response.error_for_status() {
        Ok(response) => Ok(response),
        // Renamed, deleted or hidden from the token, or its issues are switched off.
        Err(_) if matches!(status, 301 | 404 | 410) && target.starts_with("/repos/") => Err(Stop::Gone),
        Err(error) if status == 429 || (status == 403 && format!("{error:#}").contains("rate limit")) => {
            Err(back_off(USUAL_WAIT))
        }
        Err(error) => Err(error.into()),
    }
}

/// One page of a list, and the query of the next.
///
/// Only the query is taken from the `Link`, so that the call stays with the connection's own upstream.
pub fn list<T: DeserializeOwned>(ctx: &Context, path: &str, query: &str) -> Result<(Vec<T>, Option<String>)> {
    let response = get(ctx, &format!("{path}?{query}"))?;
    let mut links = response.header("link").unwrap_or_default().split('<').filter_map(|link| link.split_once('>'));
    let next = links.find(|(_, relation)| relation.contains(r#"rel="next""#));
    let next = next.and_then(|(url, _)| url.split_once('?')).map(|(_, query)| query.to_owned());
    Ok((response.json()?, next))
}

fn stated_wait(response: &Incoming) -> Option<u64> {
    let number = |name| response.header(name)?.parse::<u64>().ok();
    number("retry-after").or_else(|| {
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(reset.saturating_sub_signed(Timestamp::now().as_second()))
    })
}

/// The limits are the token's, so all of its repositories wait.
fn back_off(seconds: u64) -> Stop {
    Stop::BackOff(Scope::Connection, Duration::from_secs(seconds.clamp(1, LONGEST_WAIT)))
}
