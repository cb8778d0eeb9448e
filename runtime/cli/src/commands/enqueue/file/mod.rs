//! `wharfie enqueue --file`: checks what can be read twice, sends it in order, and accounts for every job.

mod batches;
mod items;
mod members;

use std::{cell::Cell, fmt::Display, num::NonZeroU64, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use indicatif::ProgressBar;
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt},
};
use wharfie_model::{id::JobId, job::JSON, name::Name, time::Period};

use self::{
    batches::{Batch, Batches, FULL_JOBS, Source},
    members::Writer,
};
use super::{Enqueue, IDEMPOTENCY_KEY};
use crate::{
    client::{Client, Refusal, understand},
    commands::Format,
    exit::{Status, interruption},
    output::{self, progress::bar, words},
};

/// A connection that stays silent for this long counts as lost.
const BATCH_TIME: Duration = Duration::from_secs(120);

#[derive(Args)]
#[command(next_help_heading = "Many jobs")]
#[group(requires = "file")]
pub struct FileOptions {
    /// Add a job for each item of this NDJSON or JSON array; `-` reads standard input
    #[arg(long, value_name = "PATH", required = false)]
    file: PathBuf,
    /// Each item is {"payload": …} with options beside it, as in the API's batches
    #[arg(long, conflicts_with = "payloads")]
    members: bool,
    /// Each item is a payload, even if it looks like a member
    #[arg(long)]
    payloads: bool,
    /// The input is NDJSON, even if it starts with an array
    #[arg(long)]
    lines: bool,
    /// Add one job to this queue, which starts with the counts when all the items' jobs have ended
    #[arg(long, value_name = "QUEUE")]
    then: Option<Name>,
    /// JSON for that job, beside the counts
    #[arg(long, value_name = "JSON", requires = "then")]
    then_payload: Option<String>,
    /// To resume: the job that --then added, as the failed command printed it
    #[arg(long, value_name = "ID")]
    then_job: Option<JobId>,
    /// Leave out the first N items, to resume
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    skip: u64,
    /// To resume: the size of the batch that got no answer, as the failed command printed it
    #[arg(long, value_name = "N", requires = "idempotency_key")]
    in_doubt: Option<NonZeroU64>,
    /// The most jobs in one request
    #[arg(long, value_name = "N", default_value_t = FULL_JOBS, value_parser = clap::value_parser!(u64).range(1..=FULL_JOBS))]
    batch_size: u64,
    /// How long to keep trying a batch while the server is away or busy
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    retry_for: Period,
}

pub(super) async fn enqueue(command: &Enqueue, options: &FileOptions, client: &Client, format: Format) -> Result<()> {
    let writer = Writer::new(&command.options, options.members)?;
    // A wrong queue, token or URL should not come to light only after a long check. A token need not read to enqueue.
    match client.send(client.get(&["queues", &command.queue])).await {
        Err(error) if Refusal::status_of(&error) != Some(reqwest::StatusCode::FORBIDDEN) => return Err(error),
        _ => {}
    }

    let is_stdin = options.file.as_os_str() == "-";
    let name = if is_stdin { "standard input".into() } else { options.file.display().to_string() };
    let (source, total): (Source, _) = if is_stdin {
        (Box::pin(tokio::io::stdin()), None)
    } else {
        open_checked(options, &writer).await.with_context(|| format!("no job was added from {name}"))?
    };
    let is_eager = total.is_none() && command.idempotency_key.is_none();
    let upload = Upload {
        client,
        queue: &command.queue,
        options,
        key: command.idempotency_key.clone().unwrap_or_else(|| hex::encode(rand::random::<[u8; 12]>())),
        bar: match total {
            Some(jobs) => bar(Some(jobs), "Adding {wide_bar} {human_pos}/{human_len} jobs, {eta} left")?,
            None => bar(None, "Adding {spinner} {human_pos} jobs in {elapsed}")?,
        },
        sequel: Cell::new(options.then_job),
        accepted: Cell::default(),
        duplicates: Cell::default(),
        in_flight: Cell::new(options.in_doubt.map_or(0, NonZeroU64::get)),
        in_doubt: Cell::new(options.in_doubt.is_some()),
    };
    let ended = tokio::select! {
        ended = upload.send_all(Batches::new(source, &writer, options, is_eager), &name) => ended,
        signalled = interruption() => Err(signalled.map_or_else(Into::into, |()| anyhow!("interrupted"))),
    };
    upload.bar.finish_and_clear();
    upload.report(ended, format)
}

/// Opens the file. Unless it is a pipe, checks all of it first, and counts its jobs.
async fn open_checked(options: &FileOptions, writer: &Writer<'_>) -> Result<(Source, Option<u64>)> {
    let mut file = File::open(&options.file).await?;
    let metadata = file.metadata().await?;
    if !metadata.is_file() {
        return Ok((Box::pin(file), None));
    }
    let bar = bar(Some(metadata.len()), "Checking {wide_bar} {bytes}/{total_bytes}")?;
    let mut batches = Batches::new(Box::pin(file.try_clone().await?), writer, options, false);
    let mut jobs = 0;
    while let Some(batch) = batches.next().await? {
        jobs += batch.jobs;
        bar.set_position(batches.bytes_read);
    }
    file.rewind().await?;
    // Whatever is appended from here on has not been checked.
    Ok((Box::pin(file.take(batches.bytes_read)), Some(jobs)))
}

/// The sending of one input. Its counts are true whenever it is stopped.
struct Upload<'a> {
    client: &'a Client,
    queue: &'a Name,
    options: &'a FileOptions,
    /// With a batch's place in the input, this makes its `Idempotency-Key`.
    key: String,
    bar: ProgressBar,
    /// The job that follows the input, once it has been added.
    sequel: Cell<Option<JobId>>,
    accepted: Cell<u64>,
    duplicates: Cell<u64>,
    /// The size of the latest batch, and whether it may have been stored with no answer.
    in_flight: Cell<u64>,
    in_doubt: Cell<bool>,
}

#[derive(Deserialize)]
struct Accepted {
    duplicates: Vec<usize>,
    then: Option<JobId>,
}

impl Upload<'_> {
    /// Sends one batch at a time, to keep their order, and reads the next meanwhile.
    async fn send_all(&self, mut batches: Batches<'_>, name: &str) -> Result<()> {
        let mut next = batches.next().await;
        if let (Some(queue), None, Ok(_)) = (&self.options.then, self.sequel.get(), &next) {
            let query = (("then", queue), ("then_payload", &self.options.then_payload), ("more", true));
            self.sequel.set(self.send_empty("then", &query).await.context("cannot add the job for --then")?);
        }
        while let Some(batch) = next.with_context(|| format!("cannot use {name}"))? {
            ((), next) = tokio::try_join!(self.send(batch), async { Ok(batches.next().await) })?;
        }
        if let Some(id) = self.sequel.get() {
            let ended = self.send_empty("end", &[("then_job", id)]).await;
            ended.with_context(|| format!("cannot tell {id} that the input has ended"))?;
        }
        Ok(())
    }

    fn request(&self, place: impl Display) -> RequestBuilder {
        (self.client.request(Method::POST, &["queues", self.queue, "jobs", "batch"]))
            .header(IDEMPOTENCY_KEY, format!("{}/{place}", self.key).as_bytes())
            .header(CONTENT_TYPE, JSON)
            .timeout(BATCH_TIME)
    }

    /// Sends a batch with no member, which begins or ends the wait of the job that it gives.
    async fn send_empty(&self, place: &str, query: &impl Serialize) -> Result<Option<JobId>> {
        let request = self.request(place).query(query).body("[]");
        let reply = self.client.send_patiently(request, self.options.retry_for.0, &Cell::default(), || {}).await?;
        Ok(understand::<Accepted>(&reply)?.then)
    }

    async fn send(&self, Batch { after, jobs, body }: Batch) -> Result<()> {
        let sequel = self.sequel.get();
        let request = self.request(after).query(&(("then_job", sequel), ("more", sequel.map(|_| true)))).body(body);
        let patience = self.options.retry_for;
        let answer_was_lost = Cell::new(false);
        let warn = || {
            answer_was_lost.set(self.in_doubt.get());
            let remark = format!("The server is away or busy; trying again for up to {patience}.");
            self.bar.suspend(|| output::note(remark));
        };
        self.in_flight.set(jobs);
        let reply = self.client.send_patiently(request, patience.0, &self.in_doubt, warn).await;
        let reply = reply.with_context(|| format!("cannot add items {} to {}", after + 1, after + jobs))?;
        let Accepted { duplicates, .. } = understand(&reply)?;
        self.accepted.update(|count| count + jobs);
        // The server calls all of a repeated batch duplicates, but it was this command that added them.
        let duplicates = duplicates.len() as u64;
        if !(answer_was_lost.get() && duplicates == jobs) {
            self.duplicates.update(|count| count + duplicates);
        }
        self.bar.inc(jobs);
        Ok(())
    }

    fn report(&self, ended: Result<()>, format: Format) -> Result<()> {
        let (accepted, duplicates) = (self.accepted.get(), self.duplicates.get());
        let sequel = self.sequel.get();
        let Err(error) = ended else {
            if format == Format::Json {
                let mut counts = json!({"accepted": accepted, "duplicates": duplicates});
                if let Some(id) = sequel {
                    counts["then"] = json!(id);
                }
                return output::json(&counts);
            }
            let then = words::optional(sequel.map(|id| format!("; {id} follows when they have ended")));
            let others =
                (duplicates > 0).then(|| format!(", and left out {}", words::counted(duplicates, "duplicate")));
            let added = words::counted(accepted - duplicates, "job");
            return output::line(format_args!("Added {added} to {}{}{then}", self.queue, words::optional(others)));
        };
        let skip = self.options.skip + accepted;
        let earlier = (self.options.skip > 0).then(|| format!(" after the {} skipped", self.options.skip));
        let done = format!("Accepted {}{}", words::counted(accepted, "item"), words::optional(earlier));
        let account = if self.in_doubt.get() {
            let (jobs, key) = (self.in_flight.get(), self.key.replace('\'', r"'\''"));
            format!(
                "{done}; the next {jobs} may or may not have been, and the rest were not. To resume with no job \
                 doubled, repeat the command within 24 hours with --skip {skip} --in-doubt {jobs} \
                 --idempotency-key '{key}'"
            )
        } else if skip == 0 {
            "No job was added.".to_owned()
        } else {
            format!("{done}, and none of the rest. To resume, repeat the command on the same input with --skip {skip}")
        };
        let then =
            sequel.map(|id| format!("\n{id} waits for the rest: resume with --then-job {id} too, or cancel it."));
        let message = format!("{error:#}\n{account}{}", words::optional(then));
        Err(Status::of(&error).map_or_else(|| anyhow!("{message}"), |status| status.because(&message)))
    }
}
