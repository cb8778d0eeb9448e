//! The marks that were written lately. A busy key's is needed again by the very next commit.

use foldhash::HashMap;
use wharfie_model::{
    ledger::Writes,
    mark::{Mark, Subject},
    time::Time,
};

/// Past this many, all are forgotten, and the busy ones come back.
const MOST: usize = 16_384;

#[derive(Default)]
pub(super) struct RecentMarks(HashMap<Subject, (Mark, Option<Time>)>);

impl RecentMarks {
    pub fn get(&self, subject: &Subject, now: Time) -> Option<Mark> {
        self.0.get(subject).filter(|(_, expiry)| expiry.is_none_or(|expiry| expiry > now)).map(|(mark, _)| mark.clone())
    }

    pub fn committed(&mut self, writes: &Writes<'_>) {
        for (subject, mark) in &writes.marks {
            match mark {
                // The other kinds are seldom needed twice, and may be large.
                Some(kept @ (Mark::Line(_) | Mark::Rate(_), _)) => _ = self.0.insert(subject.clone(), kept.clone()),
                _ => _ = self.0.remove(subject),
            }
            if self.0.len() > MOST {
                self.0.clear();
            }
        }
    }
}
