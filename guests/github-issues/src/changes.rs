//! Following a repository's issues in the order of their last change, without skipping one.
//!
//! Page numbers are not safe: when an issue on page 1 changes it moves to the end, and the first of page 2
//! slips onto page 1. So each call asks afresh for what has changed since the last time that it saw.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use wharfie_sdk::{
    Context,
    connector::{Page, Period, Result, Stop, Timestamp},
};

use crate::{api, issue::Issue};

/// Each poll looks this far back, since a change can take a moment to show in the list.
const OVERLAP: Duration = Duration::from_secs(60);
/// How often a crowded second is read again before the call gives up for now.
const READINGS: usize = 5;
const PAGE_RECORDS: usize = 1_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Cursor {
    /// All that last changed before this has been added.
    since: Option<Timestamp>,
    /// What has been added lately, and will be listed again: the fingerprints for each time.
    added: BTreeMap<Timestamp, BTreeSet<u64>>,
}

struct Reading {
    issues: Vec<Issue>,
    pages: usize,
    has_more: bool,
}

impl Cursor {
    pub fn at(since: Option<Timestamp>) -> Self {
        Self { since, ..Self::default() }
    }

    /// Adds the next issues that last changed in `period`, and says whether there are more.
    pub fn advance(&mut self, ctx: &Context, repository: &str, period: Period, page: &Page) -> Result<bool> {
        let Reading { issues, has_more, .. } = self.read_steadily(ctx, repository)?;
        let mut room = PAGE_RECORDS;
        for issue in &issues {
            if period.until.is_some_and(|until| issue.updated_at >= until) {
                return Ok(false);
            }
            let is_due = period.contains(issue.updated_at) && self.since <= Some(issue.updated_at);
            if is_due && self.added.entry(issue.updated_at).or_default().insert(issue.fingerprint()) {
                issue.add_to(page, repository);
                room -= 1;
                if room == 0 {
                    return Ok(true);
                }
            }
        }
        self.since = self.since.max(issues.last().map(|issue| issue.updated_at));
        let horizon = self.horizon();
        self.added.retain(|time, _| Some(*time) >= horizon);
        Ok(has_more)
    }

    /// Where the next poll starts.
    pub fn rewound(self) -> Self {
        Self { since: self.horizon(), ..self }
    }

    fn horizon(&self) -> Option<Timestamp> {
        self.added.last_key_value().and_then(|(newest, _)| newest.checked_sub(OVERLAP).ok())
    }

    /// One page is always whole. Several are known to be only if a second reading has lost none of their issues.
    fn read_steadily(&self, ctx: &Context, repository: &str) -> Result<Reading> {
        let mut reading = self.read(ctx, repository)?;
        for _ in 0..READINGS {
            if reading.pages == 1 {
                return Ok(reading);
            }
            let again = self.read(ctx, repository)?;
            let still_there = BTreeSet::from_iter(again.issues.iter().map(|issue| (issue.number, issue.updated_at)));
            let mut crowd = reading.issues.iter().filter(|issue| Some(issue.updated_at) <= self.since);
            if crowd.all(|issue| still_there.contains(&(issue.number, issue.updated_at))) {
                return Ok(reading);
            }
            reading = again;
        }
        Err(Stop::retry(format_args!("the issues of {repository} kept changing while they were read")))
    }

    /// Follows the links until the list has moved past `since`. That takes one page, unless a hundred issues
    /// changed in the same second.
    fn read(&self, ctx: &Context, repository: &str) -> Result<Reading> {
        let mut query = "state=all&sort=updated&direction=asc&per_page=100".to_owned();
        // GitHub says "after" of this parameter, and behaves as "at or after". This suits both.
        if let Some(since) = self.since.and_then(|since| since.checked_sub(Duration::from_secs(1)).ok()) {
            query += &format!("&since={since:.0}");
        }
        let mut reading = Reading { issues: Vec::new(), pages: 0, has_more: false };
        loop {
            let (issues, next) = api::list(ctx, &format!("/repos/{repository}/issues"), &query)?;
            reading.issues.extend(issues);
            reading.pages += 1;
            reading.has_more = next.is_some();
            match next.filter(|_| reading.issues.last().map(|issue| issue.updated_at) <= self.since) {
                Some(next) if next == query => {
                    return Err(Stop::retry("GitHub's link to the next page leads to the same one"));
                }
                Some(next) => query = next,
                None => return Ok(reading),
            }
        }
    }
}
