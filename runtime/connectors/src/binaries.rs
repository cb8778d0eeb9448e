//! A binary's way: listed with its record, perhaps kept for later, fetched, and sent after it.
//!
//! A binary that is to come has a ticket in state, which names the one job that may deliver it. A
//! newer version takes the ticket and a removal tears it up, so a slow or retried fetch sends nothing stale.

use serde::{Deserialize, Serialize};
use wharfie_model::{
    attempt::Outcome,
    content::{Binary, Item, SourceAnswer, SourceCall},
    id::JobId,
    state::Entry,
};

use crate::{
    notes::{self, Count, digest},
    page::Ids,
    progress::Window,
    step::{Flow, Step, done, misfit},
    work::Work,
};

const TICKETS: &str = "\0binary/";
/// How many binaries that were kept for later are let go in one commit.
const RELEASED_AT_ONCE: usize = 500;

/// This is a stored format.
#[derive(Serialize, Deserialize)]
struct Ticket {
    fetch: JobId,
    /// The id that its delivery will have: one of its page's, so that a blob which waits slows the reading.
    delivery: JobId,
}

/// The end of a binary's keys.
fn path(binary: &Binary) -> String {
    format!("{}/{}", digest(&binary.record), digest(&binary.id))
}

impl Step<'_, '_> {
    /// Has `binary` come after its record, in place of any older version of it.
    pub fn await_binary(&mut self, binary: Binary, ids: &mut Ids) -> Flow<()> {
        let path = path(&binary);
        self.forget_binary(&path);
        if binary.size.is_some_and(|size| size > self.policy.largest_binary) {
            self.notes.count(Count::SkippedBinaries);
        } else if !self.policy.fetches_binaries {
            self.hold(&path, &binary);
        } else {
            // The higher id is the one that is stored first, so the other is never minted again.
            let ticket = Ticket { delivery: ids.next(), fetch: ids.next() };
            let work = Work::Fetch { channel: self.channel.clone(), binary: Box::new(binary) };
            self.notes.jobs.push(self.connectors.job_as(ticket.fetch, None, &self.connection, &work)?);
            self.notes.set(format!("{TICKETS}{path}"), &ticket);
        }
        Ok(())
    }

    fn forget_binary(&mut self, path: &str) {
        self.notes.delete(format!("{TICKETS}{path}"));
        self.notes.delete(format!("{}{path}", self.place.held));
    }

    fn hold(&mut self, path: &str, binary: &Binary) {
        self.notes.set(format!("{}{path}", self.place.held), binary);
        self.notes.set(&self.place.held, &true);
    }

    /// Lets go some of the channel's binaries that were kept for later, as `flag` says there may be.
    pub async fn release_binaries(&mut self, flag: &Entry, window: &mut Window) -> Flow<()> {
        let (scope, held) = (&self.notes.scope, self.place.held.clone());
        let most = RELEASED_AT_ONCE.min(self.policy.max_pending as usize);
        let page = self.connectors.sources.keys(scope, &held, Some(&held), most).await?;
        let entries = self.connectors.read(scope, &page.keys).await?;
        let mut ids = self.ids(0, entries.len());
        for entry in entries {
            if let Some(binary) = notes::value(entry.as_ref())? {
                self.await_binary(binary, &mut ids)?;
            }
        }
        window.add(ids.run, self.notes.jobs.len());
        if page.next.is_none() {
            self.notes.rely_on::<bool>(&held, Some(flag))?;
            self.notes.delete(held);
        }
        Ok(())
    }

    /// Whether any binary of earlier pages is yet to be fetched.
    pub async fn has_binaries_to_come(&self) -> Flow<bool> {
        for prefix in [TICKETS, &self.place.held] {
            if !self.connectors.sources.keys(&self.notes.scope, prefix, None, 1).await?.keys.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives up the binaries of a `record` that is removed: this page's, and those that are stored if
    /// there `may_be_stored` ones.
    pub async fn drop_binaries(&mut self, record: &str, may_be_stored: bool) -> Flow<()> {
        for start in [TICKETS.to_owned(), self.place.held.clone()] {
            let prefix = format!("{start}{}/", digest(record));
            let (mut keys, mut after, mut has_more) = (self.notes.written(&prefix), None, may_be_stored);
            while has_more {
                let sources = &self.connectors.sources;
                let page = sources.keys(&self.notes.scope, &prefix, after.as_deref(), RELEASED_AT_ONCE).await?;
                keys.extend(page.keys);
                (has_more, after) = (page.next.is_some(), page.next);
            }
            keys.iter().for_each(|key| self.forget_binary(&key[start.len()..]));
        }
        Ok(())
    }

    pub async fn fetch(&mut self, binary: Box<Binary>) -> Flow {
        let path = path(&binary);
        let key = format!("{TICKETS}{path}");
        let ([ticket], pause) = self.look([&key]).await?;
        let ticket = self.notes.rely_on::<Ticket>(&key, ticket.as_ref())?;
        let Some(ticket) = ticket.filter(|ticket| ticket.fetch == self.run.job().id) else {
            return Ok(done("its record has a newer version, or is removed"));
        };
        self.notes.delete(key);
        if !(self.policy.submits && self.policy.fetches_binaries) {
            self.hold(&path, &binary);
            return Ok(done("kept for when binaries are switched on"));
        }
        let outlet = self.outlet()?;
        let blob = match self.call(SourceCall::Fetch(binary.clone()), pause).await? {
            SourceAnswer::Fetched(blob) => blob,
            SourceAnswer::Gone => {
                self.notes.count(Count::SkippedBinaries);
                return Ok(done("the source no longer has it"));
            }
            other => return Err(misfit("fetch binaries", &other)),
        };
        let blob =
            self.run.written_blob(blob).cloned().ok_or_else(|| Outcome::Fatal(format!("{blob} was not written")))?;
        if blob.size > self.policy.largest_binary {
            self.notes.count(Count::SkippedBinaries);
            return Ok(done("it is larger than `binary_skip_threshold`"));
        }
        let content_type = binary.content_type.or(Some(blob.content_type));
        let fetched =
            Binary { locator: None, size: Some(blob.size), blob: Some(blob.id.to_string()), content_type, ..*binary };
        let job = outlet.job(ticket.delivery, Item::Binary(Box::new(fetched)));
        self.notes.jobs.push(job.map_err(|bad| Outcome::Fatal(bad.cause))?);
        self.notes.count(Count::Binaries);
        Ok(done("fetched"))
    }
}
