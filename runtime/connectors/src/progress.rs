//! How far a channel has been read, and how much of that has yet to arrive. These are stored formats.

use serde::{Deserialize, Serialize};
use wharfie_engine::{Result, Sources};
use wharfie_model::{
    content::Page,
    id::{IdRun, JobId, QueueId},
    quoted,
    time::Time,
};

use crate::notes::number_of;

/// A channel waits when this many of its pages each have an item that has not arrived.
const MOST_OPEN_PAGES: usize = 256;

/// Every page of a channel reads and writes this, so no two commit out of the order of their reading.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The reset that the cursor came after.
    pub epoch: Option<JobId>,
    pub cursor: Cursor,
    /// How many polls in a row have found nothing.
    pub idle_polls: u32,
    /// When the source last answered a poll.
    pub read_at: Option<Time>,
    /// When it last said that there was no more.
    pub caught_up_at: Option<Time>,
    pub window: Window,
}

/// A source's cursor, with enough of its past to notice that it goes round.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    pub value: Option<String>,
    /// How many pages in a row have had more after them.
    pages: u64,
    /// A digest of the cursor when that count was last a power of two, as in Brent's algorithm.
    landmark: Option<u64>,
}

impl Cursor {
    pub fn has_more(&self) -> bool {
        self.pages > 0
    }

    /// Moves past `page`, or says why following it would never end.
    pub fn advance(&mut self, page: &mut Page) -> Result<(), String> {
        let next = page.cursor.take().filter(|next| Some(next) != self.value.as_ref());
        if !page.has_more {
            *self = Self { value: next.or(self.value.take()), ..Self::default() };
            return Ok(());
        }
        let stuck = |how: String| {
            format!(
                "the connector says that there is more to read, but its cursor {how}; \
                 have it give a new cursor with each page, or say that there is no more"
            )
        };
        let Some(next) = next else {
            return Err(stuck(match &self.value {
                Some(cursor) => format!("did not advance from {}", quoted(cursor)),
                None => "did not advance from the start".into(),
            }));
        };
        let digest = Some(number_of(&next));
        if digest == self.landmark {
            return Err(stuck(format!("does not advance: it came round to {} again", quoted(&next))));
        }
        self.pages += 1;
        if self.pages.is_power_of_two() {
            self.landmark = digest;
        }
        self.value = Some(next);
        Ok(())
    }
}

/// The ids of a channel's pages that may have unfinished jobs, each with the most that it can have.
/// The last page stays when it has none, since it tells whether items are arriving.
#[derive(Default, Serialize, Deserialize)]
pub struct Window(Vec<(IdRun, u32)>);

impl Window {
    pub fn add(&mut self, ids: IdRun, jobs: usize) {
        self.0.extend((jobs > 0).then_some((ids, u32::try_from(jobs).unwrap_or(u32::MAX))));
    }

    /// Counts what is unfinished, and forgets the earlier pages that have nothing left.
    pub async fn recount(&mut self, sources: &Sources) -> Result<u32> {
        for (ids, unfinished) in self.0.iter_mut().filter(|(_, unfinished)| *unfinished > 0) {
            *unfinished = sources.unfinished_in(*ids).await?;
        }
        let last = self.0.pop();
        self.0.retain(|(_, unfinished)| *unfinished > 0);
        self.0.extend(last);
        Ok(self.most_unfinished())
    }

    /// A job of these pages that has died, in any queue but `except`.
    pub async fn dead_letter(&self, sources: &Sources, except: QueueId) -> Result<Option<JobId>> {
        for (ids, _) in &self.0 {
            if let Some(job) = sources.first_dead_in(*ids, except).await? {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    /// Whether another page may be read. It asks the store only if the answer may be no.
    pub async fn has_room(&mut self, sources: &Sources, limit: u32) -> Result<bool> {
        if self.is_full(limit) {
            self.recount(sources).await?;
        }
        Ok(!self.is_full(limit))
    }

    pub fn is_full(&self, limit: u32) -> bool {
        let open_pages = self.0.iter().filter(|(_, unfinished)| *unfinished > 0);
        self.most_unfinished() >= limit || open_pages.count() >= MOST_OPEN_PAGES
    }

    fn most_unfinished(&self) -> u32 {
        self.0.iter().fold(0, |sum, (_, unfinished)| sum.saturating_add(*unfinished))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(cursor: u32, has_more: bool) -> Page {
        Page { cursor: Some(cursor.to_string()), has_more, ..Page::default() }
    }

    #[test]
    fn a_cycle_of_any_length_is_noticed_within_a_few_rounds() {
        for (lead, length) in [(0, 1), (0, 2), (5, 3), (100, 1), (3, 500)] {
            let mut cursor = Cursor::default();
            let mut cursors = (0..lead).chain((lead..lead + length).cycle()).take(4 * (lead + length) as usize);
            assert!(cursors.any(|next| cursor.advance(&mut page(next, true)).is_err()), "{lead} {length}");
        }
    }

    #[test]
    fn passes_that_end_may_use_the_same_cursors_again() {
        let mut cursor = Cursor::default();
        for next in (0..4).cycle().take(40) {
            cursor.advance(&mut page(next, next < 3)).unwrap();
        }
        cursor.advance(&mut Page::default()).unwrap();
        assert_eq!(cursor.value.as_deref(), Some("3"));
    }
}
