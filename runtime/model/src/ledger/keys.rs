//! Keys: the jobs of one key run one at a time, in the order in which they fell due.
//!
//! Only a key's head is ever ready. Each blocked job names the one before it, so the rows that a
//! commit touches lie together by age; an index by key would have it touch a page for every key.
//! When the head leaves, the next job goes to the back of the queue's line, so keys take turns
//! however many jobs each has.

use super::Ledger;
use crate::{
    edition::{Editions, Part},
    id::JobId,
    job::{JobRef, JobState},
    life::{Standing, Turn},
    mark::{Kind, Line, Mark, Subject},
    policy::KeyRules,
    time::Time,
};

impl Ledger<'_, '_> {
    /// Has a job that is ready join its key, if it has not, and holds it back where the key or its
    /// rate requires. Gives the key's head if that is another job.
    pub(super) fn line_up(&mut self, job: &mut Standing) -> Option<JobId> {
        let subject = job.keys.line(job.queue).filter(|_| job.state == JobState::Ready)?;
        let before = self.line(&subject);
        let mut line = before.clone();
        if job.turn.is_none() {
            // One that holds its key has joined before, and newer ones may be behind it.
            if let Some(part) = job.keys.part.filter(|_| line.head != Some(job.id)) {
                line.editions.join(part, job.id);
            }
            if let Some(tail) = line.tail.filter(|_| line.head != Some(job.id)) {
                (job.state, job.turn) = (JobState::Blocked, Some(Turn::After(tail)));
                self.followers.insert(tail, job.id);
                let head = line.head;
                self.set_line(subject, Line { tail: Some(job.id), ..line });
                return head;
            }
            (job.turn, line.head, line.tail) = (Some(Turn::Head), Some(job.id), line.tail.or(Some(job.id)));
        }
        self.pace(&subject, &mut line, job);
        if line != before {
            self.set_line(subject, line);
        }
        None
    }

    /// Puts off a head that its key's rate does not allow to start yet. One that must not start at
    /// all is made to expire, which ends it before any consumer sees it.
    fn pace(&self, subject: &Subject, line: &mut Line, head: &mut Standing) {
        let next_start = line.next_start(self.key_rules(subject).rate);
        line.is_paced = next_start > self.now;
        if line.is_paced {
            (head.state, head.due_at) = (JobState::Scheduled, next_start);
        }
        if head.keys.part.is_some_and(|part| line.editions.bars(part, head.id)) {
            (head.state, head.expires_at) = (JobState::Scheduled, Some(self.now));
        }
    }

    /// Has the line of a job that is a version remember what became of it.
    pub(super) fn note_edition(&mut self, job: &JobRef, note: impl FnOnce(&mut Editions, Part, JobId)) {
        let Some((part, subject)) = job.keys.part.and_then(|part| Some((part, job.keys.line(job.queue)?))) else {
            return;
        };
        let mut line = self.line(&subject);
        note(&mut line.editions, part, job.id);
        self.set_line(subject, line);
    }

    /// Whether `job` is a version that would now arrive after a newer one.
    pub(super) fn is_outdated(&self, job: &JobRef) -> bool {
        let line = job.keys.part.and_then(|_| job.keys.line(job.queue)).map(|subject| self.line(&subject));
        line.is_some_and(|line| line.head != Some(job.id) && !line.editions.is_newest(job.id))
    }

    /// Notes that a key's head started an attempt at `time`.
    pub(super) fn note_start(&mut self, job: &Standing, time: Time) {
        if let Some(subject) = job.keys.line(job.queue).filter(|subject| self.key_rules(subject).rate.is_some()) {
            let line = Line { last_start: Some(time), ..self.line(&subject) };
            self.set_line(subject, line);
        }
    }

    /// Lets a key go on if the rules that held it back have been eased.
    pub(super) fn reconsider(&mut self, head: &JobRef) {
        let Some(subject) = self.line_headed_by(head) else { return };
        let is_paced = self.line(&subject).is_paced;
        if self.stored.finished.contains_key(&head.id) && !self.key_rules(&subject).is_held_by_failure {
            self.move_on(subject);
        } else if let Some(job) =
            self.stored.jobs.get(&head.id).filter(|job| is_paced && job.state == JobState::Scheduled).cloned()
        {
            self.count(job.queue, JobState::Scheduled, -1);
            self.keep(Standing { state: JobState::Ready, due_at: self.now, ..job });
        }
    }

    pub(super) fn line_headed_by(&self, job: &JobRef) -> Option<Subject> {
        job.keys.line(job.queue).filter(|subject| self.line(subject).head == Some(job.id))
    }

    /// Takes a job out of its line. If it was the head, `has_failed` says whether it may hold the key.
    pub(super) fn leave_line(&mut self, job: &Standing, has_failed: bool) {
        let Some((subject, turn)) = job.keys.line(job.queue).zip(job.turn) else { return };
        match turn {
            Turn::Head if has_failed && self.key_rules(&subject).is_held_by_failure => {}
            Turn::Head => self.move_on(subject),
            Turn::After(before) => {
                self.followers.remove(&before);
                if let Some(follower) = self.take_follower(job.id) {
                    self.followers.insert(before, follower.id);
                    self.write(Standing { turn: Some(turn), ..follower });
                } else {
                    let line = Line { tail: Some(before), ..self.line(&subject) };
                    self.set_line(subject, line);
                }
            }
        }
    }

    /// Makes the job behind the head the head.
    pub(super) fn move_on(&mut self, subject: Subject) {
        let mut line = self.line(&subject);
        let Some(next) = line.head.and_then(|head| self.take_follower(head)) else {
            return self.set_line(subject, Line { head: None, tail: None, is_paced: false, ..line });
        };
        let mut head = Standing { state: JobState::Ready, due_at: self.now, turn: Some(Turn::Head), ..next };
        line.head = Some(head.id);
        self.pace(&subject, &mut line, &mut head);
        self.set_line(subject, line);
        self.count(head.queue, JobState::Blocked, -1);
        self.count(head.queue, head.state, 1);
        self.write(head);
    }

    fn take_follower(&mut self, of: JobId) -> Option<Standing> {
        self.stored.jobs.get(&self.followers.remove(&of)?).cloned()
    }

    fn line(&self, subject: &Subject) -> Line {
        if let Some(Mark::Line(line)) = self.stored.marks.get(subject) { line.clone() } else { Line::default() }
    }

    /// A line with no job is kept only for as long as its rate or its editions have something to say.
    fn set_line(&mut self, subject: Subject, line: Line) {
        let is_idle = line.head.is_none() && line.editions.is_empty();
        let expiry = is_idle.then(|| line.next_start(self.key_rules(&subject).rate));
        let mark = expiry.is_none_or(|expiry| expiry > self.now).then_some((Mark::Line(line), expiry));
        self.set_mark(subject, mark);
    }

    fn key_rules(&self, subject: &Subject) -> KeyRules {
        let rules = self.rules.get(&subject.queue).filter(|_| subject.kind == Kind::Key);
        rules.map(|rules| rules.keys).unwrap_or_default()
    }
}
