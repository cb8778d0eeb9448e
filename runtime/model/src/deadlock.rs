//! Flows that wait for each other: each holds a key, and awaits a job behind the key of the next.
//!
//! A flow that would wait behind its own key is refused as it tries. A circle of several is closed by commits
//! that know nothing of each other, so it is looked for afterwards.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::{
    flow::StepKind,
    id::JobId,
    job::JobState,
    life::{Event, Standing, Turn},
    quoted,
    wait::Awaited,
};

/// What a store finds the jobs by that could be in a circle. This is a stored format.
pub const SUSPECTS: &str = "k";

/// Whether `job` awaits children while it, or a job that awaits it, holds a key.
pub(crate) fn is_suspect(job: &Standing) -> bool {
    let awaited = job.wait.as_ref().map(|wait| &wait.on);
    let awaits_children = matches!(awaited, Some(Awaited::Step(_, step)) if matches!(step.kind, StepKind::Children(_)));
    let is_under_a_key = job.keys.awaiter.as_ref().is_some_and(|awaiter| !awaiter.held.is_empty());
    awaits_children && (job.turn == Some(Turn::Head) || is_under_a_key)
}

/// The blocked children that must fail to open every circle, each with the event that fails it. `pairs` are
/// suspects with their unfinished children, as they stood at one moment. In each circle the youngest child
/// gives way, so all nodes choose alike.
pub fn victims(pairs: &[(Standing, Standing)]) -> Vec<(&Standing, Event)> {
    let heads = pairs.iter().map(|(parent, _)| parent).filter(|parent| parent.turn == Some(Turn::Head));
    let heads: HashMap<_, _> = heads.filter_map(|head| Some((head.keys.line(head.queue)?, head.id))).collect();

    // For each parent, the parents that it waits for, each with the children that are blocked behind that one.
    let mut waits = BTreeMap::<JobId, BTreeMap<JobId, Vec<&Standing>>>::new();
    for (parent, child) in pairs {
        let of_parent = waits.entry(parent.id).or_default();
        if child.state != JobState::Blocked {
            of_parent.entry(child.id).or_default();
        } else if let Some(head) = child.keys.line(child.queue).and_then(|line| heads.get(&line)) {
            of_parent.entry(*head).or_default().push(child);
        }
    }

    let (mut victims, mut path) = (Vec::new(), Vec::new());
    while let Some(job) = path.last().or(waits.keys().next()).copied() {
        path.extend(path.is_empty().then_some(job));
        let Some(next) = waits[&job].keys().next().copied() else {
            waits.remove(&job);
            path.pop();
            continue;
        };
        let (from, to) = match path.iter().position(|earlier| *earlier == next) {
            Some(start) => {
                let links = path[start..].iter().copied().zip(path[start + 1..].iter().copied().chain([next]));
                let youngest = |(from, to): &(JobId, JobId)| waits[from][to].iter().map(|child| child.id).max();
                let link = links.max_by_key(youngest).unwrap_or((job, next));
                victims.extend(waits[&link.0][&link.1].iter().map(|child| (*child, failure(child, link.1))));
                path.truncate(start + 1);
                link
            }
            None if waits.contains_key(&next) => {
                path.push(next);
                continue;
            }
            None => (job, next),
        };
        waits.entry(from).and_modify(|others| _ = others.remove(&to));
    }
    victims
}

fn failure(child: &Standing, holder: JobId) -> Event {
    let key = quoted(child.keys.key.as_deref().unwrap_or_default());
    let reason = format!(
        "the job could never start: {holder} holds its key {key}, and in turn waits behind a key of the flow that \
         awaits this job; give children other keys than their parents have, or enqueue them without waiting"
    );
    Event::Deadlocked(reason.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        id::QueueId,
        job::{JobRef, Keys},
        time::Time,
    };

    fn job(id: i64, key: &str, state: JobState, turn: Option<Turn>) -> Standing {
        let keys = Keys { key: (!key.is_empty()).then(|| key.into()), ..Keys::default() };
        Standing { state, turn, ..Standing::ready(JobRef { id: JobId(id), queue: QueueId(1), keys }, 0, Time(0)) }
    }

    fn parent(id: i64, key: &str) -> Standing {
        job(id, key, JobState::Waiting, (!key.is_empty()).then_some(Turn::Head))
    }

    fn blocked(id: i64, key: &str) -> Standing {
        job(id, key, JobState::Blocked, Some(Turn::After(JobId(0))))
    }

    fn chosen(pairs: &[(Standing, Standing)]) -> Vec<i64> {
        victims(pairs).into_iter().map(|(child, _)| child.id.0).collect()
    }

    #[test]
    fn a_chain_that_ends_fails_nothing() {
        assert_eq!(chosen(&[(parent(1, "a"), blocked(11, "b")), (parent(2, "b"), blocked(12, "c"))]), [0; 0]);
    }

    #[test]
    fn each_circle_loses_only_its_youngest_link() {
        let pairs = [
            (parent(1, "outside"), blocked(99, "a")),
            (parent(2, "a"), parent(3, "")),
            (parent(3, ""), blocked(13, "b")),
            (parent(3, ""), blocked(15, "b")),
            (parent(4, "b"), blocked(14, "a")),
            (parent(5, "c"), blocked(16, "d")),
            (parent(6, "d"), blocked(17, "c")),
        ];
        assert_eq!(chosen(&pairs), [13, 15, 17]);
    }
}
