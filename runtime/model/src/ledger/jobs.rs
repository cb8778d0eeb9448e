//! What happens to stored jobs: events, revival and removal, and all that follows from each.

use super::{Ledger, flows::with_steps};
use crate::{
    change::{Effects, Receipt, Refusal, Removal, Verdict},
    edition::Editions,
    flow::Child,
    id::JobId,
    job::{Body, JobOptions, JobRef, JobState, Lineage, NewJob},
    life::{Event, Fate, Finished, Standing, Tally, Transition, Turn},
    wait::Wait,
};

/// Retried jobs past this many with one `unique` stand for no new job, or a mark could grow without end.
const MOST_TWINS: usize = 100;

impl<'a> Ledger<'a, '_> {
    pub(super) fn advance(&mut self, id: JobId, event: &Event, effects: &'a Effects) -> Verdict {
        let mut before = self.stored.jobs.get(&id).ok_or(Refusal::JobMoved)?.clone();
        let steps = effects.flow.as_deref().filter(|_| event.lease().is_some());
        if let Some(steps) = steps
            && !with_steps(&mut before, event, steps)?
        {
            return Ok(Receipt::Plain);
        }
        let Transition { fate, mut attempts, checkpoint } = before.after(event, self.now).ok_or(Refusal::JobMoved)?;
        // The last step that can refuse.
        self.write_guarded(effects)?;
        // A job that enqueues its own twin as it ends means the next run, not itself.
        if let Fate::Finished(_) = fate {
            self.leave_twins(&before);
        }
        let receipt = self.admit_all(effects);
        if let Some(steps) = steps {
            self.writes.flows.steps.extend((steps.first..).map(|number| (id, number)).zip(steps.steps.iter().cloned()));
        }

        self.count(before.queue, before.state, -1);
        if let Some(last) = attempts.last() {
            self.note_start(&before, last.started_at);
        }
        match fate {
            Fate::Unfinished(mut standing) => {
                if standing.tally.round != before.tally.round {
                    self.leave_line(&before, false);
                    standing.turn = None;
                    self.start_over(&mut standing);
                }
                let based_on = event.wait().and_then(|wait| wait.based_on);
                let is_stale = based_on.is_some_and(|seen| seen != self.stored.revision);
                self.keep(if is_stale { standing.released() } else { standing });
                if steps.is_some() {
                    self.begin_wait(id, effects, &receipt);
                }
            }
            Fate::Finished(mut finished) => {
                if let Some(flow) = &mut finished.flow {
                    flow.halted = self.break_off_wait(&before);
                }
                self.tell_awaiter(&before.keys, || Child {
                    job: id,
                    state: Some(finished.state),
                    result: finished.result.clone(),
                    error: finished.error.clone(),
                });
                if before.keys.part.is_some() {
                    let note = if finished.state == JobState::Done { Editions::arrive } else { Editions::fail };
                    self.note_edition(&before.reference(), note);
                }
                self.leave_line(&before, matches!(finished.state, JobState::Dead | JobState::Cancelled));
                self.count(finished.queue, finished.state, 1);
                self.tell_of_death(&finished);
                self.stored.jobs.remove(&id);
                self.writes.moved.remove(&id);
                self.writes.finished.push((finished, attempts.pop()));
            }
        }
        self.writes.attempts.extend(attempts.into_iter().map(|attempt| (id, before.queue, attempt)));
        self.writes.checkpoints.extend(checkpoint.map(|checkpoint| (id, checkpoint)));
        Ok(receipt)
    }

    /// Counts and writes where a job now stands, once its key has had its say.
    pub(super) fn keep(&mut self, mut job: Standing) {
        self.line_up(&mut job);
        self.count(job.queue, job.state, 1);
        self.write(job);
    }

    pub(super) fn write(&mut self, job: Standing) {
        self.stored.jobs.insert(job.id, job.clone());
        match self.added_at.get(&job.id) {
            Some(index) => self.writes.added[*index].1 = job,
            None => _ = self.writes.moved.insert(job.id, job),
        }
    }

    /// Gives a job that ended without a result a full set of retries. One that holds its key is
    /// its head again; any other joins at the tail.
    pub(super) fn revive(&mut self, job: &JobRef, priority: i16) -> bool {
        self.revive_into(job, priority, None)
    }

    /// The same, but the job begins with `wait`, or else with the one that it was cancelled in.
    pub(super) fn revive_into(&mut self, job: &JobRef, priority: i16, wait: Option<Box<Wait>>) -> bool {
        let Some(&Finished { state, attempts, round, .. }) = self.stored.finished.get(&job.id) else { return false };
        if state == JobState::Done || self.is_outdated(job) {
            return false;
        }
        let mut flow = self.stored.finished.remove(&job.id).and_then(|finished| finished.flow);
        self.writes.revived.push(job.id);
        self.writes.flows.moved.remove(&job.id);
        self.await_again(job, state);
        self.count(job.queue, state, -1);
        if let Some(subject) = job.keys.twin(job.queue) {
            let twins = self.twins(&subject);
            if twins.len() < MOST_TWINS {
                self.set_twins(subject, [vec![job.id], twins].concat());
            }
        }
        let tally = Tally { attempts, round, ..Tally::default() };
        let wait = wait.or(flow.as_mut().and_then(|flow| flow.halted.take()));
        let mut standing = Standing { tally, flow, ..Standing::ready(job.clone(), priority, self.now) };
        if wait.is_some() {
            let turn = self.line_headed_by(job).map(|_| Turn::Head);
            standing = Standing { state: JobState::Waiting, wait, turn, ..standing };
        }
        self.keep(standing);
        true
    }

    pub(super) fn remove(&mut self, job: &JobRef, removal: Removal) -> bool {
        let held = self.line_headed_by(job);
        if removal != Removal::Unfinished {
            let Some(&Finished { state, at, .. }) = self.stored.finished.get(&job.id) else { return false };
            if matches!(removal, Removal::Aged(cutoff) if at > cutoff || held.is_some()) {
                return false;
            }
            if self.stored.finished.remove(&job.id).is_some_and(|finished| finished.flow.is_some()) {
                self.writes.flows.removed.push(job.id);
            }
            self.count(job.queue, state, -1);
            if state != JobState::Done {
                self.note_edition(job, |editions, _, id| editions.forget(id));
            }
            if let Some(subject) = held {
                self.move_on(subject);
            }
        } else {
            let waiting = self.stored.jobs.get(&job.id).filter(|job| job.state != JobState::Running);
            let Some(standing) = waiting.cloned() else { return false };
            self.stored.jobs.remove(&job.id);
            self.writes.moved.remove(&job.id);
            self.count(job.queue, standing.state, -1);
            self.note_edition(job, |editions, _, id| editions.forget(id));
            self.leave_line(&standing, false);
            self.leave_twins(&standing);
            if standing.flow.is_some() {
                self.break_off_wait(&standing);
                self.writes.flows.removed.push(job.id);
            }
            let error = Some("the job was purged".to_owned());
            self.tell_awaiter(&standing.keys, || Child {
                job: job.id,
                state: Some(JobState::Cancelled),
                result: None,
                error,
            });
        }
        self.writes.removed.push(job.id);
        true
    }

    fn tell_of_death(&mut self, job: &Finished) {
        if job.state != JobState::Dead {
            return;
        }
        let Some((queue, target)) = self.rules.get(&job.queue).and_then(|rules| Some((&rules.name, rules.on_dead?)))
        else {
            return;
        };
        let notice = serde_json::json!({"job": job.id, "queue": queue, "error": job.error, "attempts": job.attempts, "died_at": job.at});
        let (id, lineage) = (JobId(self.mint.next(self.now)), Lineage { parent: job.id, root: job.id });
        if let Ok(notice) =
            NewJob::new(id, target, Body::json(notice.to_string()), JobOptions::default(), Some(lineage), self.now)
        {
            self.add(&notice);
        }
    }
}
