//! `wharfie logs`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use tokio::time::sleep;
use wharfie_model::{
    attempt::{Attempt, Ending},
    id::JobId,
    limits::PAGE_ENTRIES,
    name::Name,
    time::Time,
};

use super::Format;
use crate::{
    client::{
        Client, Reply, is_passing,
        shapes::{Job, LogPage, LoggedAttempt},
    },
    output::{self, words},
};

const POLL_EVERY: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Logs {
    /// Whose logs to show [default: every worker's]
    #[arg(value_name = "WORKER|JOB_ID")]
    subject: Option<Name>,
    /// Only this queue's jobs
    #[arg(long)]
    queue: Option<Name>,
    /// Keep printing attempts as they end
    #[arg(long, short)]
    follow: bool,
    /// How many of the latest attempts to start with
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=PAGE_ENTRIES as i64))]
    limit: u16,
}

impl Logs {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        if let Some(id) = self.subject.as_ref().and_then(|subject| subject.parse().ok()) {
            ensure!(self.queue.is_none(), "a job is in one queue, so leave out --queue");
            return of_job(client, format, id, self.follow).await;
        }
        let mut tail = Tail { worker: self.subject, queue: self.queue, cursor: None };
        let latest = tail.next(client, self.limit.into()).await?;
        if latest.is_empty() {
            output::note("Nothing yet. An attempt appears here when it ends, if it logged or failed.");
        }
        print_all(format, &latest)?;
        if self.follow { tail.follow(client, format).await } else { Ok(()) }
    }
}

/// A place in the stream of logged attempts, in the form of a query.
#[derive(Default, Serialize)]
pub struct Tail {
    worker: Option<Name>,
    queue: Option<Name>,
    cursor: Option<String>,
}

impl Tail {
    /// The place after all that every worker has logged so far.
    pub async fn from_now(client: &Client) -> Result<Self> {
        let mut tail = Self::default();
        tail.next(client, 1).await?;
        Ok(tail)
    }

    async fn next(&mut self, client: &Client, limit: usize) -> Result<Vec<Reply<LoggedAttempt>>> {
        let page: LogPage = client.read(client.get(&["logs"]).query(self).query(&[("limit", limit)])).await?.value;
        self.cursor = Some(page.next);
        page.attempts.into_iter().map(Reply::read).collect()
    }

    /// Prints attempts as they come, through restarts of the server or its database.
    pub(super) async fn follow(&mut self, client: &Client, format: Format) -> Result<()> {
        let mut is_away = false;
        loop {
            match self.next(client, PAGE_ENTRIES).await {
                Ok(attempts) => {
                    is_away = false;
                    print_all(format, &attempts)?;
                    if !attempts.is_empty() {
                        continue;
                    }
                }
                Err(error) if !is_passing(&error) => return Err(error),
                Err(_) if is_away => {}
                Err(_) => {
                    is_away = true;
                    output::note(format_args!("Lost the server at {}; waiting for it to come back.", client.url()));
                }
            }
            sleep(POLL_EVERY).await;
        }
    }
}

async fn of_job(client: &Client, format: Format, id: JobId, follow: bool) -> Result<()> {
    let (mut printed_up_to, mut wait) = (0, None);
    loop {
        let job: Job = client.read(client.get(&["jobs", &id.to_string()]).query(&[("wait", wait)])).await?.value;
        for attempt in job.attempts.into_iter().skip_while(move |attempt| attempt.number <= printed_up_to) {
            printed_up_to = attempt.number;
            let logged = LoggedAttempt { job: id, queue: job.queue.clone(), attempt };
            match format {
                Format::Json => output::json(&logged)?,
                Format::Text => print(&logged, true)?,
            }
        }
        if job.state.is_finished() || !follow {
            if printed_up_to == 0 {
                output::note(format_args!("{id} is {}, and no attempt of it has ended.", job.state));
            }
            return Ok(());
        }
        wait = Some("1s");
    }
}

fn print_all(format: Format, attempts: &[Reply<LoggedAttempt>]) -> Result<()> {
    attempts.iter().try_for_each(|reply| format.one(reply, |logged| print(logged, false)))
}

fn print(LoggedAttempt { job, queue, attempt }: &LoggedAttempt, with_success: bool) -> Result<()> {
    let Attempt { number, outcome, error, logs, finished_at, .. } = attempt;
    // Further lines are indented, so that no message can pass for another job's line.
    let entry = |at: Time, label: String, text: &str| {
        let text = text.trim_end().replace('\n', "\n    ");
        output::line(format_args!("{}  {queue}  {job}  {label:<6}  {text}", words::precise_time(at)))
    };
    for line in logs {
        entry(line.at, words::variant(line.level), &line.message)?;
    }
    if *outcome == Ending::Done && !with_success {
        return Ok(());
    }
    let cause = words::optional(error.as_ref().map(|error| format!(": {error}")));
    entry(*finished_at, words::variant(outcome), &format!("attempt {number}{cause}"))
}
