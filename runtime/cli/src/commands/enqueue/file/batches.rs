//! Reads a file or a pipe, and cuts its items into batches.

use std::{pin::Pin, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    time::{Instant, timeout, timeout_at},
};
use wharfie_model::limits::BATCH_JOBS;

use super::{
    FileOptions,
    items::{Fault, Items, Step},
    members::{self, Writer},
};
use crate::output::words;

/// Half of what the server takes, so that one batch does not hold up other writers for long.
pub const FULL_JOBS: u64 = BATCH_JOBS as u64 / 2;
const FULL_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 256 << 10;
/// How long an item from a slow pipe waits for others to join it.
const LINGER: Duration = Duration::from_millis(500);
const LULL: Duration = Duration::from_millis(10);

pub type Source = Pin<Box<dyn AsyncRead>>;

pub struct Batch {
    /// How many items of the input come before it.
    pub after: u64,
    pub jobs: u64,
    pub body: Bytes,
}

pub struct Batches<'a> {
    source: Source,
    items: Items,
    writer: &'a Writer<'a>,
    options: &'a FileOptions,
    /// Whether a batch may be cut by time. Otherwise one input always gives the same batches.
    is_eager: bool,
    items_read: u64,
    /// What ended the input. It is given after the sound items that came before it.
    fault: Option<anyhow::Error>,
    pub bytes_read: u64,
}

impl<'a> Batches<'a> {
    pub fn new(source: Source, writer: &'a Writer<'a>, options: &'a FileOptions, is_eager: bool) -> Self {
        let items = Items::new(options.lines);
        Self { source, items, writer, options, is_eager, items_read: 0, fault: None, bytes_read: 0 }
    }

    pub async fn next(&mut self) -> Result<Option<Batch>> {
        let after = self.items_read.max(self.options.skip);
        let mut body = b"[".to_vec();
        if self.fault.is_none() {
            self.fault = self.fill(after, &mut body).await.err();
        }
        let jobs = self.items_read.saturating_sub(after);
        let fault = self.fault.as_ref().and_then(|error| error.downcast_ref::<Fault>());
        if jobs == 0 || fault.is_some_and(|fault| fault.discredits_earlier) {
            return self.fault.take().map_or(Ok(None), Err);
        }
        body.pop();
        body.push(b']');
        Ok(Some(Batch { after, jobs, body: body.into() }))
    }

    async fn fill(&mut self, after: u64, body: &mut Vec<u8>) -> Result<()> {
        let &FileOptions { skip, members, payloads, in_doubt, batch_size, .. } = self.options;
        let most = in_doubt.filter(|_| after == skip).map_or(batch_size, |jobs| FULL_JOBS.min(jobs.get()));
        let mut deadline = None;
        while self.items_read.saturating_sub(after) < most && body.len() < FULL_BYTES {
            match self.items.step()? {
                Step::Item(item, place) => {
                    if self.items_read == 0 && !members && !payloads {
                        members::refuse_if_ambiguous(item).context(place)?;
                    }
                    if self.items_read >= skip {
                        self.writer.write(item, body).context(place)?;
                    }
                    self.items_read += 1;
                }
                Step::Hungry if self.is_eager && self.items_read > after => {
                    let deadline = *deadline.get_or_insert_with(|| Instant::now() + LINGER);
                    let Ok(read) = timeout_at(deadline, self.read()).await else { break };
                    read?;
                }
                Step::Hungry => self.read().await?,
                Step::End => {
                    let held = words::counted(self.items_read, "item");
                    ensure!(self.items_read >= skip, "it holds only {held}, so --skip {skip} is for other input");
                    break;
                }
            }
        }
        Ok(())
    }

    /// Reads some more. Dropping this future loses nothing.
    async fn read(&mut self) -> Result<()> {
        // An unfinished item is parsed again from its start, so its text should double each time.
        let wanted = 2 * self.items.intake().len();
        let mut has_more = self.read_once().await?;
        while has_more && self.items.intake().len() < wanted {
            has_more = timeout(LULL, self.read_once()).await.unwrap_or(Ok(false))?;
        }
        Ok(())
    }

    async fn read_once(&mut self) -> Result<bool> {
        let text = self.items.intake();
        text.reserve(READ_BYTES);
        let count = self.source.read_buf(text).await?;
        self.bytes_read += count as u64;
        if count == 0 {
            self.items.close();
        }
        Ok(count > 0)
    }
}
