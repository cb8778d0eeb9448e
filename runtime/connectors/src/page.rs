//! Turns a page's items into jobs.

use wharfie_model::{
    content::{BadItem, Binary, Entry, Item, Page},
    cut,
    id::{IdRun, JobId},
    limits::ERROR_BYTES,
};

use crate::{
    notes::Count,
    progress::Window,
    step::{Flow, Step},
    work::Work,
};

/// Hands out the ids of one page's jobs.
pub struct Ids {
    pub run: IdRun,
    taken: u32,
}

impl Ids {
    pub fn next(&mut self) -> JobId {
        self.taken += 1;
        self.run.id(self.taken - 1)
    }
}

impl Step<'_, '_> {
    /// Ids for so many `items` and `binaries`. A binary has one job to fetch it and one to deliver it.
    pub fn ids(&self, items: usize, binaries: usize) -> Ids {
        let length = u32::try_from(items + 2 * binaries).unwrap_or(u32::MAX);
        Ids { run: self.connectors.sources.mint(length), taken: 0 }
    }

    /// Notes all that `page` has, and says whether any of it is news.
    pub async fn take_page(&mut self, page: Page, window: &mut Window) -> Flow<bool> {
        let has_new_channels = self.watch(page.channels).await?;
        if page.items.is_empty() {
            return Ok(has_new_channels);
        }
        let binaries = page.items.iter().flatten().map(|item| match item {
            Item::Record(record) => record.binaries.len(),
            other => usize::from(matches!(other, Item::Binary(_))),
        });
        let mut ids = self.ids(page.items.len(), binaries.sum());
        let (outlet, jobs_before) = (self.outlet()?, self.notes.jobs.len());
        let has_removals = page.items.iter().flatten().any(|item| matches!(item, Item::Removal { .. }));
        let has_stored_binaries = has_removals && self.has_binaries_to_come().await?;

        for item in page.items {
            let id = ids.next();
            let mut item = match item {
                Ok(item) => item,
                Err(bad) => {
                    self.reject(id, bad)?;
                    continue;
                }
            };
            let (count, binaries) = match &mut item {
                Item::Record(record) if !self.connection.definition.content.filters.admit(record) => {
                    self.notes.count(Count::Filtered);
                    continue;
                }
                Item::Binary(binary) => {
                    self.await_binary(std::mem::take(&mut **binary), &mut ids)?;
                    continue;
                }
                Item::Record(record) => (Count::Records, binaries_of(record)),
                Item::Aggregation(_) => (Count::Aggregations, Vec::new()),
                Item::AuditEvent(_) => (Count::AuditEvents, Vec::new()),
                Item::Removal { id } => {
                    self.drop_binaries(id, has_stored_binaries).await?;
                    (Count::Removals, Vec::new())
                }
            };
            match outlet.job(id, item) {
                Ok(job) => self.notes.jobs.push(job),
                Err(bad) => {
                    self.reject(id, bad)?;
                    continue;
                }
            }
            self.notes.count(count);
            for binary in binaries {
                self.await_binary(binary, &mut ids)?;
            }
        }
        window.add(ids.run, self.notes.jobs.len() - jobs_before);
        Ok(true)
    }

    fn reject(&mut self, id: JobId, mut item: BadItem) -> Flow<()> {
        self.run.mask(&mut item.cause);
        let item = BadItem { id: cut(item.id, ERROR_BYTES), cause: cut(item.cause, ERROR_BYTES) };
        let work = Work::Reject { channel: self.channel.clone(), item };
        self.notes.jobs.push(self.connectors.job_as(id, None, &self.connection, &work)?);
        self.notes.count(Count::BadItems);
        Ok(())
    }
}

/// The binaries to fetch. The record goes on listing them, without what only the connector may see.
fn binaries_of(record: &mut Entry) -> Vec<Binary> {
    let whole = record.binaries.clone();
    record.binaries.iter_mut().for_each(|binary| binary.locator = None);
    whole
}
