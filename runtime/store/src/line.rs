//! The changes that wait for a commit, and which of them the next one takes.
//!
//! While one namespace writes alone, a commit takes all that it can. Once several do, each has a small
//! part of every commit, and a bulky change gets a commit of its own, followed by a rest for the small ones.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use wharfie_model::name::Name;

/// A commit stops taking changes at this weight, so that none of them waits long on the others.
const COMMIT_WEIGHT: usize = 4 << 20;
/// Changes of this weight wait in a line of their own, so that a heap of them delays no light one,
/// such as a claim's renewal, by more than one commit.
const HEAVY: usize = 1 << 20;
/// The weight of a commit that namespaces share, and of each one's part. A heavier change is bulky.
const SHARED_WEIGHT: usize = 1 << 20;
const PART_WEIGHT: usize = 256 << 10;
/// Namespaces share commits for this long after one has followed another.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// After a bulky commit, the next waits for as long as it took, up to this.
const LONGEST_REST: Duration = Duration::from_millis(50);

pub(crate) struct Line<T> {
    /// By namespace. The host's upkeep has none.
    waiting: HashMap<Option<Name>, Waiting<T>>,
    /// The keys of `waiting`, in the order of their turns.
    turns: VecDeque<Option<Name>>,
    last_writer: Option<Name>,
    has_changed_writer: bool,
    shared_until: Instant,
    rest_until: Instant,
    /// When the last commit began, if it was a bulky one.
    bulky_since: Option<Instant>,
    /// The number of bulky commits so far.
    bulky_commits: u64,
}

/// One namespace's changes, each with its weight.
struct Waiting<T> {
    light: VecDeque<(usize, T)>,
    heavy: VecDeque<(usize, T)>,
    /// The number of bulky commits when it last had one, or began to wait.
    served_at: u64,
}

impl<T> Waiting<T> {
    fn has_bulky(&self) -> bool {
        !self.heavy.is_empty() || self.light.front().is_some_and(|(weight, _)| *weight > PART_WEIGHT)
    }
}

/// Takes from the front until it has `enough`, or comes to one that weighs more than `heaviest`.
fn take<T>(from: &mut VecDeque<(usize, T)>, enough: usize, heaviest: usize, into: &mut impl FnMut(T)) -> usize {
    let mut taken = 0;
    while let Some((weight, item)) = from.pop_front_if(|(weight, _)| taken < enough && *weight <= heaviest) {
        taken += weight;
        into(item);
    }
    taken
}

impl<T> Line<T> {
    pub fn new(now: Instant) -> Self {
        Self {
            waiting: HashMap::default(),
            turns: VecDeque::new(),
            last_writer: None,
            has_changed_writer: false,
            shared_until: now,
            rest_until: now,
            bulky_since: None,
            bulky_commits: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// When a line that is not empty, and yet gave nothing, will give something.
    pub fn rest_until(&self) -> Instant {
        self.rest_until
    }

    pub fn push(&mut self, namespace: Option<Name>, weight: usize, item: T) {
        if namespace.is_some() && namespace != self.last_writer {
            self.has_changed_writer |= std::mem::replace(&mut self.last_writer, namespace.clone()).is_some();
        }
        let waiting = self.waiting.entry(namespace).or_insert_with_key(|namespace| {
            self.turns.push_back(namespace.clone());
            Waiting { light: VecDeque::new(), heavy: VecDeque::new(), served_at: self.bulky_commits }
        });
        let line = if weight < HEAVY { &mut waiting.light } else { &mut waiting.heavy };
        line.push_back((weight, item));
    }

    /// Gives `into` the changes of the next commit.
    pub fn take(&mut self, now: Instant, mut into: impl FnMut(T)) {
        if std::mem::take(&mut self.has_changed_writer) || self.turns.iter().flatten().count() > 1 {
            self.shared_until = now + SHARED_FOR;
        }
        // However short the rest was, small changes get one commit between two bulky ones.
        let is_rested = self.bulky_since.take().is_none() && now >= self.rest_until;
        if now >= self.shared_until {
            for waiting in self.waiting.values_mut() {
                take(&mut waiting.light, COMMIT_WEIGHT, usize::MAX, &mut into);
                take(&mut waiting.heavy, COMMIT_WEIGHT, usize::MAX, &mut into);
            }
        } else if let Some(waiting) =
            self.waiting.values_mut().filter(|it| is_rested && it.has_bulky()).min_by_key(|it| it.served_at)
        {
            let taken = take(&mut waiting.heavy, 1, usize::MAX, &mut into);
            // Heavy ones must not starve a bulky one that stands before light ones.
            take(&mut waiting.light, if taken == 0 { SHARED_WEIGHT } else { 1 }, usize::MAX, &mut into);
            self.bulky_commits += 1;
            (waiting.served_at, self.bulky_since) = (self.bulky_commits, Some(now));
        } else {
            let (mut taken, mut served) = (0, 0);
            while taken < SHARED_WEIGHT
                && let Some(waiting) = self.turns.get(served).and_then(|turn| self.waiting.get_mut(turn))
            {
                taken += take(&mut waiting.light, PART_WEIGHT, PART_WEIGHT, &mut into);
                served += 1;
            }
            self.turns.rotate_left(served);
        }
        self.waiting.retain(|_, waiting| !waiting.light.is_empty() || !waiting.heavy.is_empty());
        self.turns.retain(|turn| self.waiting.contains_key(turn));
    }

    /// Notes the end of the commit that [`Self::take`] last filled.
    pub fn committed(&mut self, now: Instant) {
        if let Some(began) = self.bulky_since {
            self.rest_until = now + now.duration_since(began).min(LONGEST_REST);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(line: &mut Line<&'static str>, at: Instant) -> Vec<&'static str> {
        let mut taken = Vec::new();
        line.take(at, |item| taken.push(item));
        taken
    }

    fn push(line: &mut Line<&'static str>, namespace: &'static str, weight: usize, times: usize) {
        (0..times).for_each(|_| line.push(namespace.parse().ok(), weight, namespace));
    }

    #[test]
    fn a_namespace_that_writes_alone_fills_its_commits() {
        let now = Instant::now();
        let mut line = Line::new(now);
        push(&mut line, "only", 1 << 10, 5_000);
        push(&mut line, "only", HEAVY, 5);
        push(&mut line, "", 1 << 10, 1);
        assert_eq!(next(&mut line, now).len(), 4_096 + 4 + 1);
    }

    #[test]
    fn a_flood_of_small_changes_gets_only_its_part_of_a_commit() {
        let now = Instant::now();
        let mut line = Line::new(now);
        push(&mut line, "flood", 1 << 10, 5_000);
        push(&mut line, "quiet", 1 << 10, 1);
        assert_eq!(next(&mut line, now), [vec!["flood"; 256], vec!["quiet"]].concat());
    }

    #[test]
    fn bulky_changes_take_turns_and_leave_gaps_for_small_ones() {
        let start = Instant::now();
        let (mut line, at) = (Line::new(start), |millis| start + Duration::from_millis(millis));
        push(&mut line, "one", HEAVY, 3);
        push(&mut line, "two", HEAVY, 3);
        let first = next(&mut line, at(0));
        assert_eq!(first.len(), 1);
        line.committed(at(30));

        push(&mut line, "quiet", 300, 1);
        assert_eq!(next(&mut line, at(30)), ["quiet"]);
        assert!(next(&mut line, at(59)).is_empty());
        assert_eq!(line.rest_until(), at(60));
        assert_eq!(next(&mut line, at(60)), [if first == ["one"] { "two" } else { "one" }]);
    }
}
