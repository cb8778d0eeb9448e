//! Keeps the marks that tell repeats off a commit's critical path.
//!
//! Delivery ids and idempotency keys are random, so in `state` each would rewrite a page of the index
//! to itself. Here a commit appends its own as one row of `repeats`, and memory answers for them. Once
//! there are many, later commits move them to `state` in sorted order, so that they share pages.

use std::sync::Arc;

use foldhash::HashMap;
use wharfie_model::{
    id::QueueId,
    ledger::Writes,
    mark::{Kind, Mark, Subject},
    time::Time,
};

use crate::{
    Result,
    rows::{from_json, mark_path, to_json},
    sql::{Batch, Link, Statement},
};

pub(crate) const REPEATS: &str = "repeats";
/// How many are gathered before they are moved. Half as many again may arrive during the move.
const GATHERED: usize = 32_768;
/// The mark of a larger batch goes straight to `state`, which keeps this memory bounded.
const MOST_JOBS: usize = 4;

/// A stored format: the queue, the name, the expiry and the mark.
type Entry = (i64, Arc<str>, i64, Mark);

#[derive(Default)]
pub(crate) struct Repeats {
    marks: HashMap<Subject, (Mark, Time)>,
    gathering: Vec<Subject>,
    /// Highest first. They leave from the end.
    moving: Vec<Subject>,
    /// The last row of `repeats`, and the last one that has marks of `moving`.
    last_row: i64,
    last_moving_row: i64,
}

/// What one commit does to the marks here, to be applied once it has succeeded.
#[derive(Default)]
pub(crate) struct Step {
    added: Vec<Entry>,
    moved: usize,
}

impl Repeats {
    pub async fn load(link: &mut dyn Link) -> Result<Self> {
        let mut repeats = Self::default();
        for row in link.fetch(Statement::new("SELECT id, marks FROM repeats ORDER BY id")).await? {
            repeats.last_row = row.next()?;
            repeats.add(from_json(row.next()?)?);
        }
        Ok(repeats)
    }

    pub fn get(&self, subject: &Subject, now: Time) -> Option<Mark> {
        self.marks.get(subject).filter(|(_, expiry)| *expiry > now).map(|(mark, _)| mark.clone())
    }

    /// Moves them all to `state`, for a database that keeps none apart.
    pub fn into_state(self, now: Time) -> Statement<'static> {
        Batch::of(self.marks.iter().filter(|(_, (_, expiry))| *expiry > now))
            .column("path", |(subject, _)| mark_path(subject))
            .column("version", |_| 0_i64)
            .column("expires_at", |(_, (_, expiry))| *expiry)
            .column("value", |(_, (mark, _))| to_json(mark))
            .upsert_into("state", 1)
    }

    /// Takes a commit's new marks out of `writes`, and puts twice as many older ones in their place.
    /// Gives the statements that go with that.
    pub fn divert(&self, writes: &mut Writes<'_>, now: Time) -> (Step, Vec<Statement<'static>>) {
        let mut added = Vec::new();
        writes.marks.retain(|subject, mark| match mark {
            Some((mark, Some(expiry))) if is_small(mark) => {
                added.push((subject.queue.0, subject.name.clone(), expiry.0, mark.clone()));
                false
            }
            _ => true,
        });
        if added.is_empty() {
            return Default::default();
        }
        let row = Batch::of([()]).column("id", |()| self.last_row + 1).with("marks", [to_json(&added)]);
        let mut statements = vec![row.insert_into("repeats")];

        let moved = self.moving.len().min(2 * added.len());
        for subject in &self.moving[self.moving.len() - moved..] {
            // An expired one may have been set anew in `state`, or by this commit.
            if let Some((mark, expiry)) = self.marks.get(subject).filter(|(_, expiry)| *expiry > now) {
                writes.marks.insert(subject.clone(), Some((mark.clone(), Some(*expiry))));
            }
        }
        if moved > 0 && moved == self.moving.len() {
            let last = Batch::of([self.last_moving_row]).column("id", |id| id);
            statements.push(last.sql("DELETE FROM repeats WHERE id <= (SELECT id FROM batch)"));
        }
        (Step { added, moved }, statements)
    }

    pub fn committed(&mut self, Step { added, moved }: Step) {
        for subject in self.moving.drain(self.moving.len() - moved..) {
            self.marks.remove(&subject);
        }
        self.last_row += i64::from(!added.is_empty());
        self.add(added);
        if self.moving.is_empty() && self.gathering.len() >= GATHERED {
            // The index fills best in rising order.
            self.gathering.sort_unstable_by(|a, b| b.cmp(a));
            std::mem::swap(&mut self.gathering, &mut self.moving);
            self.last_moving_row = self.last_row;
        }
    }

    fn add(&mut self, entries: Vec<Entry>) {
        for (queue, name, expiry, mark) in entries {
            let is_delivery = matches!(mark, Mark::Repeat { fingerprint: None, .. });
            let subject =
                Subject { queue: QueueId(queue), kind: if is_delivery { Kind::Delivery } else { Kind::Repeat }, name };
            self.gathering.push(subject.clone());
            self.marks.insert(subject, (mark, Time(expiry)));
        }
    }
}

fn is_small(mark: &Mark) -> bool {
    matches!(mark, Mark::Repeat { jobs, .. } if jobs.len() <= MOST_JOBS)
}
