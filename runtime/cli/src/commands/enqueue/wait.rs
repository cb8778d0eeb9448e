//! `wharfie enqueue --wait`: following a job to its end, and saying what holds it up.

use std::{
    mem,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::sleep;
use wharfie_model::{hindrance::Reason, id::JobId, job::JobState, time::Period};

use crate::{
    client::{
        Client, Reply, is_passing,
        shapes::{Encoding, Job},
    },
    commands::jobs,
    exit::Status,
    output::{self, words},
};

/// A wait ends only with the job, so it is cut into pieces to catch failed attempts on the way.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const RECONNECT_EVERY: Duration = Duration::from_millis(250);

/// The job once it has ended or `limit` has passed, through restarts of the server.
pub async fn until_ended(client: &Client, id: JobId, limit: Duration) -> Result<Reply<Job>> {
    let started = Instant::now();
    let (mut told_of, mut is_away) = (None, false);
    loop {
        let piece = Period(limit.saturating_sub(started.elapsed()).min(LOOK_EVERY));
        let looked = client.read(client.get(&["jobs", &id.to_string()]).query(&[("wait", piece)])).await;
        let reply: Reply<Job> = match looked {
            Err(error) if is_passing(&error) && started.elapsed() < limit => {
                if !mem::replace(&mut is_away, true) {
                    output::note(format_args!("Lost the server at {}; {id} is safe, so waiting on.", client.url()));
                }
                sleep(RECONNECT_EVERY).await;
                continue;
            }
            looked => looked?,
        };
        is_away = false;
        let job = &reply.value;
        if job.state.is_finished() || started.elapsed() >= limit {
            return Ok(reply);
        }
        let situation = (job.attempt_count, job.waiting_for.as_ref().map(|hindrance| hindrance.reason));
        if told_of.replace(situation) != Some(situation) {
            output::note(news(job));
        }
    }
}

fn news(job: &Job) -> String {
    let due_in = job.due_at.map(|due| due.since(Timestamp::now().into())).filter(|_| job.state == JobState::Scheduled);
    let when = words::optional(due_in.map(|wait| format!(" in {}", Period::seconds(wait.as_secs() + 1))));
    match (&job.error, due_in) {
        (Some(error), Some(_)) => {
            let (number, id, cause) = (job.attempt_count, job.id, jobs::gist(error, 500));
            format!("Attempt {number} of {id} failed, and will be retried{when}: {cause}")
        }
        (None, Some(_)) => format!("Waiting for {}, which is due{when}", job.id),
        (error, None) => {
            let failure = error.as_ref().map(|error| format!(" (its last attempt failed: {})", jobs::gist(error, 500)));
            let cause = job.waiting_for.as_ref().map(|hindrance| format!(": {}", hindrance.detail));
            format!("Waiting for {}{}{}", job.id, words::optional(cause), words::optional(failure))
        }
    }
}

pub async fn print_result(client: &Client, job: &Job) -> Result<()> {
    match job.result_encoding {
        None => Ok(()),
        Some(Encoding::Json) => output::json(&job.result),
        Some(_) => output::content(&client.send(client.get(&["jobs", &job.id.to_string(), "result"])).await?),
    }
}

/// Fails unless the job is done.
pub fn verdict(Job { id, state, error, waiting_for, .. }: &Job) -> Result<()> {
    match state {
        JobState::Done => Ok(()),
        _ if state.is_finished() => {
            let cause = words::optional(error.as_ref().map(|error| format!(": {error}")));
            Err(Status::JobFailed.because(format!("{id} is {state}{cause}")))
        }
        _ => {
            let hindrance = waiting_for.as_ref().filter(|hindrance| hindrance.reason != Reason::Attempt);
            let cause = words::optional(hindrance.map(|hindrance| format!(" ({})", hindrance.detail)));
            Err(Status::JobUnfinished.because(format!(
                "the wait is over, and {id} is still {state}{cause}; look again with `wharfie jobs show {id}`"
            )))
        }
    }
}
