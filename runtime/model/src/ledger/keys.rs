//! Keys: the jobs of one key run one at a time, in the order in which they fell due.
//!
//! Only a key's head is ever ready. When it leaves, the next job goes to the back of the queue's
//! line, so keys take turns however many jobs each has.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Ledger, Snapshot};
use crate::{
    id::JobId,
    job::{JobRef, JobState},
    life::Standing,
    mark::{Kind, Line, Mark, Subject},
    policy::KeyRules,
    time::Time,
};

pub(super) fn blocked_by_line(stored: &Snapshot<'_>) -> HashMap<Subject, BTreeMap<u64, JobId>> {
    let mut lines = HashMap::<Subject, BTreeMap<u64, JobId>>::default();
    for job in stored.blocked_jobs() {
        if let Some((subject, turn)) = job.keys.line(job.queue).zip(job.turn) {
            lines.entry(subject).or_default().insert(turn, job.id);
        }
    }
    lines
}

impl Ledger<'_, '_> {
    /// Has a job that is ready join its key, if it has not, and holds it back where the key or its
    /// rate requires. Gives the key's head if that is another job.
    pub(super) fn line_up(&mut self, job: &mut Standing) -> Option<JobId> {
        let subject = job.keys.line(job.queue).filter(|_| job.state == JobState::Ready)?;
        let before = self.line(&subject);
        let mut line = before;
        if job.turn.is_none() {
            line.last_turn += 1;
            job.turn = Some(line.last_turn);
            if *line.head.get_or_insert(job.id) != job.id {
                job.state = JobState::Blocked;
                line.blocked += 1;
                self.blocked.entry(subject.clone()).or_default().insert(line.last_turn, job.id);
            }
        }
        if job.state == JobState::Ready {
            let next_start = line.next_start(self.key_rules(&subject).rate);
            line.is_paced = next_start > self.now;
            if line.is_paced {
                (job.state, job.due_at) = (JobState::Scheduled, next_start);
            }
        }
        if line != before {
            self.set_line(subject, line);
        }
        line.head.filter(|head| *head != job.id)
    }

    /// Notes that a key's head started an attempt at `time`.
    pub(super) fn note_start(&mut self, job: &Standing, time: Time) {
        if let Some(subject) = job.keys.line(job.queue).filter(|subject| self.key_rules(subject).rate.is_some()) {
            let line = Line { last_start: Some(time.0), ..self.line(&subject) };
            self.set_line(subject, line);
        }
    }

    /// Lets a key go on if the rules that held it back have been eased.
    pub(super) fn reconsider(&mut self, head: &JobRef) {
        let Some(subject) = head.keys.line(head.queue).filter(|subject| self.line(subject).head == Some(head.id))
        else {
            return;
        };
        let line = self.line(&subject);
        if self.stored.finished.contains_key(&head.id) && !self.key_rules(&subject).is_held_by_failure {
            self.move_on(subject);
        } else if let Some(job) =
            self.stored.jobs.get(&head.id).filter(|job| line.is_paced && job.state == JobState::Scheduled).cloned()
        {
            self.count(job.queue, JobState::Scheduled, -1);
            self.keep(Standing { state: JobState::Ready, due_at: self.now, ..job });
        }
    }

    /// Takes a job out of its line. If it was the head, `has_failed` says whether it may hold the key.
    pub(super) fn leave_line(&mut self, job: &Standing, has_failed: bool) {
        let Some((subject, turn)) = job.keys.line(job.queue).zip(job.turn) else { return };
        if job.state == JobState::Blocked {
            let line = self.line(&subject);
            self.blocked.entry(subject.clone()).or_default().remove(&turn);
            self.set_line(subject, Line { blocked: line.blocked.saturating_sub(1), ..line });
        } else if !(has_failed && self.key_rules(&subject).is_held_by_failure) {
            self.move_on(subject);
        }
    }

    /// Makes the first blocked job the head.
    pub(super) fn move_on(&mut self, subject: Subject) {
        let line = self.line(&subject);
        let next = self.blocked.get_mut(&subject).and_then(BTreeMap::pop_first);
        let next = next.and_then(|(_, id)| self.stored.jobs.get(&id).cloned());
        let blocked = line.blocked.saturating_sub(next.iter().len() as u64);
        self.set_line(subject, Line { head: next.as_ref().map(|job| job.id), blocked, is_paced: false, ..line });
        if let Some(job) = next {
            self.count(job.queue, JobState::Blocked, -1);
            self.keep(Standing { state: JobState::Ready, due_at: self.now, ..job });
        }
    }

    pub(super) fn line(&self, subject: &Subject) -> Line {
        if let Some(Mark::Line(line)) = self.stored.marks.get(subject) { *line } else { Line::default() }
    }

    /// A line with no job is kept only for as long as its rate has something to say.
    fn set_line(&mut self, subject: Subject, line: Line) {
        let expiry = line.head.is_none().then(|| line.next_start(self.key_rules(&subject).rate));
        let mark = expiry.is_none_or(|expiry| expiry > self.now).then_some((Mark::Line(line), expiry));
        self.set_mark(subject, mark);
    }

    fn key_rules(&self, subject: &Subject) -> KeyRules {
        let rules = self.rules.get(&subject.queue).filter(|_| subject.kind == Kind::Key);
        rules.map(|rules| rules.keys).unwrap_or_default()
    }
}
