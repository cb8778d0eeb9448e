//! The rules of a job's life: what each event makes of an unfinished job.

use std::{sync::Arc, time::Duration};

use super::{
    Claim, Event, FREE_THROTTLING, Fate, Finished, LEAST_THROTTLING, MOST_INTERRUPTIONS, Report, Standing, Tally,
    Transition, conflict_message,
};
use crate::{
    attempt::{Attempt, Ending, Outcome, Run, add_to_log},
    edition::AHEAD_OF_ITS_RECORD,
    job::{Body, JobState},
    policy::Jitter,
    time::Time,
    wait::Wait,
};

impl Standing {
    /// Decides what `event` makes of the job at `now`. There is no transition if the event shows
    /// a lease or try that is not the job's, or wakes a job whose time has not come.
    pub fn after(&self, event: &Event, now: Time) -> Option<Transition> {
        if event.lease().is_some_and(|lease| self.claim.is_none_or(|claim| claim.lease != lease)) {
            return None;
        }
        let mut job = self.clone();
        Some(match event {
            Event::Held(_, until, progress) => {
                let progress = progress.clone().or(job.progress);
                Fate::Unfinished(Self { claim: Some(Claim { until: *until, ..self.claim? }), progress, ..job }).into()
            }
            Event::Stepped(_) => Fate::Unfinished(job).into(),
            Event::Moved(version) => {
                *job.flow.as_mut()?.version.as_mut()? = *version;
                Fate::Unfinished(job).into()
            }
            Event::Ended(_, report) => job.after_attempt(report, now),
            Event::Answered(which, ..) | Event::Logged(which, _) if !self.is_within(*which) => return None,
            Event::Answered(_, report, checkpoint) => {
                let transition = job.after_attempt(report, now);
                Transition { checkpoint: checkpoint.clone().or(transition.checkpoint), ..transition }
            }
            Event::Logged(_, line) => {
                let mut logs = job.logs.map(Arc::unwrap_or_clone).unwrap_or_default();
                add_to_log(&mut logs, [line.clone()]);
                Fate::Unfinished(Self { logs: Some(Arc::new(logs)), ..job }).into()
            }
            Event::Cancelled(reason) => job.after_cancel(reason, now),
            Event::Withdrawn if self.claim.is_some() || !self.is_relayed => return None,
            Event::Withdrawn => {
                let reason = "its task was handed back, because the node that had taken it stopped";
                job.finish(JobState::Cancelled, None, Some(reason), now).resuming_at(now).into()
            }
            Event::Rejected(_) if self.state != JobState::Ready => return None,
            Event::Deadlocked(_) if self.state != JobState::Blocked => return None,
            Event::Rejected(reason) | Event::Deadlocked(reason) => {
                job.finish(JobState::Dead, None, Some(reason), now).into()
            }
            Event::HandedBack(_, has_started) => {
                Self { expires_at: self.expires_at.filter(|_| !has_started), ..job }.due(self.due_at, now).into()
            }
            Event::Parked(_, wait) => job.park(wait).into(),
            Event::Released(awaited) if self.wait.as_ref()?.on != *awaited => return None,
            Event::Released(_) => job.due(self.due_at, now).into(),
            Event::Woke(_) if self.claim.map(|claim| claim.until).or(self.wake_at())? > now => return None,
            Event::Woke(jitter) => match self.claim {
                Some(claim) => job.after_interruption(claim, *jitter, now),
                None => job.due(self.due_at, now).into(),
            },
        })
    }

    fn after_attempt(mut self, report: &Report, now: Time) -> Transition {
        let mut attempts = Vec::with_capacity(report.conflicts.len() + 1);
        for (run, key) in &report.conflicts {
            self.tally.conflicts += 1;
            attempts.push(self.record(run.clone(), Ending::Conflict, Some(&conflict_message(key))));
        }
        let (ending, error) = report.outcome.recorded_as();
        attempts.push(self.record(report.run.clone(), ending, error));

        self.tally.is_throttled = ending == Ending::Throttled;
        let mut next_checkpoint = None;
        let fate = match &report.outcome {
            Outcome::Done(result) => self.finish(JobState::Done, Some(result.clone()), None, now),
            Outcome::Again { delay, checkpoint } if self.is_relayed => {
                self.tally.round = self.tally.round.saturating_add(1);
                let checkpoint = Body::new("application/octet-stream", checkpoint.clone());
                self.finish(JobState::Done, Some(checkpoint), None, now).resuming_at(now + *delay)
            }
            Outcome::Snooze(delay) | Outcome::Throttled { delay, .. } if self.is_relayed => {
                let reason = error.unwrap_or("the handler put its task off");
                let delay = if self.tally.is_throttled { (*delay).max(LEAST_THROTTLING) } else { *delay };
                self.finish(JobState::Cancelled, None, Some(reason), now).resuming_at(now + delay)
            }
            // The next try is a job of its own, so a dead letter would ask an operator for nothing.
            Outcome::Retry(error) if self.is_relayed => self.finish(JobState::Cancelled, None, Some(error), now),
            Outcome::Again { delay, checkpoint } => {
                next_checkpoint = Some(checkpoint.clone());
                let round = self.tally.round.wrapping_add(1);
                self.tally = Tally {
                    attempts: self.tally.attempts,
                    round,
                    is_recorded: self.tally.is_recorded,
                    ..Tally::default()
                };
                self.due(now + *delay, now)
            }
            Outcome::Snooze(delay) => self.due(now + *delay, now),
            Outcome::Parked(wait) => self.park(wait),
            Outcome::Abandon(reason) => self.finish(JobState::Cancelled, None, Some(reason), now),
            Outcome::Throttled { delay, .. } if u64::from(self.tally.throttled_seconds) < FREE_THROTTLING.as_secs() => {
                // Those that were paused together come back over a tenth of the pause, and not at once.
                let delay = (*delay).max(LEAST_THROTTLING).mul_f64(1.0 + report.jitter.0 / 10.0);
                self.tally.throttled_seconds += delay.as_secs_f64().round() as u32;
                self.due(now + delay, now)
            }
            Outcome::Throttled { delay, error } => self.after_failure(error, *delay, report, now),
            Outcome::Retry(error) => self.after_failure(error, Duration::ZERO, report, now),
            Outcome::Fatal(error) => self.finish(JobState::Dead, None, Some(error), now),
        };
        Transition { fate, attempts, checkpoint: next_checkpoint }
    }

    fn after_failure(mut self, error: &str, least_delay: Duration, report: &Report, now: Time) -> Fate {
        self.tally.failures += 1;
        if self.tally.failures >= report.retry.attempts {
            return self.finish(JobState::Dead, None, Some(error), now);
        }
        self.progress = None;
        let delay = report.retry.delay_after(self.tally.failures, report.jitter);
        self.due(now + delay.max(least_delay), now)
    }

    fn after_cancel(mut self, reason: &str, now: Time) -> Transition {
        let attempt = self.claim.map(|claim| self.record(claim.cut_off_at(now), Ending::Cancelled, Some(reason)));
        let fate = self.finish(JobState::Cancelled, None, Some(reason), now);
        Transition { fate, attempts: Vec::from_iter(attempt), checkpoint: None }
    }

    fn after_interruption(mut self, claim: Claim, jitter: Jitter, now: Time) -> Transition {
        let attempt = self.record(
            claim.cut_off_at(now),
            Ending::Interrupted,
            Some("the consumer stopped, or let its lease lapse, during the attempt"),
        );
        self.progress = None;
        self.tally.interruptions += 1;
        let fate = match self.tally.interruptions {
            // Most interruptions are not the job's doing, so it keeps its place.
            ..=2 => {
                let due_at = self.due_at;
                self.due(due_at, now)
            }
            // One job may be what brings the node down. Spreading them out spares its neighbours.
            count @ ..MOST_INTERRUPTIONS => self.due(now + Duration::from_secs(count.into()).mul_f64(jitter.0), now),
            _ => {
                let error = format!(
                    "{MOST_INTERRUPTIONS} attempts were cut off by the loss of their consumer; \
                     check whether this job is what brings it down"
                );
                self.finish(JobState::Dead, None, Some(&error), now)
            }
        };
        Transition { fate, attempts: vec![attempt], checkpoint: None }
    }

    fn record(&mut self, run: Run, outcome: Ending, error: Option<&str>) -> Attempt {
        // A job that has started no longer expires.
        self.expires_at = None;
        self.tally.attempts = self.tally.attempts.saturating_add(1);
        self.tally.snoozes = if outcome == Ending::Snoozed { self.tally.snoozes.saturating_add(1) } else { 0 };
        let Run { version, started_at, finished_at, mut logs, failure } = run;
        if let Some(earlier) = self.logs.take() {
            let later = std::mem::replace(&mut logs, Arc::unwrap_or_clone(earlier));
            add_to_log(&mut logs, later);
        }
        Attempt {
            number: self.tally.attempts,
            outcome,
            error: error.map(str::to_owned),
            failure: failure.filter(|_| error.is_some()),
            version,
            started_at,
            finished_at,
            logs,
        }
    }

    fn due(self, due_at: Time, now: Time) -> Fate {
        // A version has no ttl, so only its line makes it expire.
        if self.has_expired(now) && self.keys.part.is_some() {
            return self.finish(JobState::Dead, None, Some(AHEAD_OF_ITS_RECORD), now);
        }
        if self.has_expired(now) {
            return self.finish(JobState::Expired, None, Some("the job did not start within its ttl"), now);
        }
        let state = if due_at > now { JobState::Scheduled } else { JobState::Ready };
        Fate::Unfinished(Self { state, due_at, claim: None, wait: None, ..self })
    }

    fn park(self, wait: &Wait) -> Fate {
        let wait = Some(Box::new(Wait { based_on: None, ..wait.clone() }));
        Fate::Unfinished(Self { state: JobState::Waiting, claim: None, wait, ..self })
    }

    fn finish(self, state: JobState, result: Option<Body>, error: Option<&str>, at: Time) -> Fate {
        let Tally { attempts, round, .. } = self.tally;
        let error = error.map(str::to_owned);
        let (id, queue) = (self.id, self.queue);
        Fate::Finished(Finished {
            id,
            queue,
            state,
            at,
            result,
            error,
            attempts,
            round,
            resumes_at: None,
            flow: self.flow,
        })
    }
}
