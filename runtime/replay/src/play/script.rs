//! Finds the recorded answer to each call by what the call asks, and notes where the calls diverge.

use std::{
    collections::{HashMap, VecDeque},
    mem,
};

use serde::Serialize;
use wharfie_model::cut;

use crate::tape::{Ask, Call, Said};

/// So many calls to one place are searched for one that sent the same.
const LOOK_AHEAD: usize = 256;
const SHOWN_BYTES: usize = 300;
/// Divergences past this many are only counted.
const MOST_LISTED: usize = 100;

/// A place where a replay's calls differ from the recorded ones.
#[derive(Debug, Serialize)]
pub struct Divergence {
    /// How they differ.
    pub kind: DivergenceKind,
    /// The call's number in the replay, from 1.
    pub call: Option<usize>,
    /// Its number in the recording.
    pub recorded_call: Option<usize>,
    /// What it asks for.
    pub what: String,
    /// What came of it.
    pub note: &'static str,
}

/// The ways in which calls diverge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DivergenceKind {
    /// It came in another order.
    Reordered,
    /// It sent another body, payload or parameters.
    Changed,
    /// The recording has no answer to it.
    Unrecorded,
    /// It was recorded, and not made.
    Omitted,
}

pub struct Script {
    calls: Vec<Call>,
    unused: HashMap<Ask, VecDeque<usize>>,
    /// The last in the recording of the calls that have been made.
    furthest: usize,
    made: usize,
    pub last_sent_the_same: bool,
    pub divergences: Vec<Divergence>,
    pub unlisted: usize,
    pub unrecorded: usize,
}

impl Script {
    pub fn new(calls: Vec<Call>) -> Self {
        let mut unused = HashMap::<_, VecDeque<_>>::new();
        for (index, call) in calls.iter().enumerate() {
            unused.entry(call.ask.clone()).or_default().push_back(index);
        }
        Self {
            calls,
            unused,
            furthest: 0,
            made: 0,
            last_sent_the_same: false,
            divergences: Vec::new(),
            unlisted: 0,
            unrecorded: 0,
        }
    }

    /// The next unused answer to `ask`, for choice of a call that `sent` the same.
    pub fn take(&mut self, ask: &Ask, sent: &[u8]) -> Option<Said> {
        self.made += 1;
        let unused = self.unused.get_mut(ask)?;
        let same = unused.iter().take(LOOK_AHEAD).position(|index| agrees(&self.calls[*index], sent));
        let index = unused.remove(same.unwrap_or(0))?;
        let is_late = index < self.furthest && !self.calls[self.furthest].overlaps;
        self.last_sent_the_same = same.is_some();
        if same.is_none() {
            self.note(DivergenceKind::Changed, ask, Some(index), "it sent something else, and got the recorded answer");
        } else if is_late {
            self.note(DivergenceKind::Reordered, ask, Some(index), "it came in another order");
        }
        self.furthest = self.furthest.max(index);
        Some(mem::take(&mut self.calls[index].answer))
    }

    pub fn note_unrecorded(&mut self, ask: &Ask, note: &'static str) {
        self.unrecorded += 1;
        self.note(DivergenceKind::Unrecorded, ask, None, note);
    }

    pub fn note_omissions(&mut self) {
        let mut omitted = Vec::from_iter(self.unused.drain().flat_map(|(_, indexes)| indexes));
        omitted.sort_unstable();
        for index in omitted {
            self.note(DivergenceKind::Omitted, &self.calls[index].ask.clone(), Some(index), "it was not made");
        }
    }

    fn note(&mut self, kind: DivergenceKind, ask: &Ask, index: Option<usize>, note: &'static str) {
        if self.divergences.len() == MOST_LISTED {
            self.unlisted += 1;
            return;
        }
        let (call, recorded_call) = ((kind != DivergenceKind::Omitted).then_some(self.made), index.map(|it| it + 1));
        self.divergences.push(Divergence { kind, call, recorded_call, what: cut(ask.to_string(), SHOWN_BYTES), note });
    }
}

/// A masked byte agrees with any. A call that failed or was never answered may not have sent everything.
fn agrees(Call { sent: recorded, answer, .. }: &Call, sent: &[u8]) -> bool {
    let is_whole = !matches!(answer, Said::Nothing | Said::CallFailed(_));
    (recorded.len() == sent.len() || (!is_whole && recorded.len() < sent.len()))
        && recorded.iter().zip(sent).all(|(recorded, sent)| recorded == sent || *recorded == b'*')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_to_one_place_get_their_own_answers_in_any_order() {
        let ask = Ask::Enqueue("queue".into());
        let call = |(sent, id): (&str, _)| Call {
            ask: ask.clone(),
            sent: sent.into(),
            overlaps: false,
            answer: Said::Job(id),
        };
        let mut script = Script::new([("a", 1), ("b=****", 2), ("c", 3), ("d", 4)].map(call).into());
        for (sent, wanted) in [("b=word", 2), ("a", 1), ("other", 3)] {
            assert!(matches!(script.take(&ask, sent.as_bytes()), Some(Said::Job(id)) if id == wanted), "{sent}");
        }
        script.note_omissions();
        let found = Vec::from_iter(script.divergences.iter().map(|it| (it.kind, it.call, it.recorded_call)));
        use DivergenceKind::*;
        assert_eq!(found, [(Reordered, Some(2), Some(1)), (Changed, Some(3), Some(3)), (Omitted, None, Some(4))]);
    }
}
