//! The reference model: what a store must do, on plain lists, one change at a time.
//!
//! It shares types with the product, but none of its rules.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use bytes::Bytes;
use wharfie_model::{
    attempt::Outcome,
    change::{Change, Effects, Once, Placement, Receipt, Refusal, Removal, Verdict},
    id::{JobId, QueueId},
    job::{self, JobState, JobState::*, NewJob},
    life::{Claim, Event, Report},
    time::Time,
};

/// The time between two starts, under the rate that each queue is asked for.
pub const START_SPACING: Duration = Duration::from_millis(10);
const START_LEEWAY: Duration = Duration::from_millis(25);
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub hold_key: bool,
    pub key_spacing: Option<Duration>,
    pub tells_of_deaths: bool,
}

#[derive(Debug)]
pub struct Job {
    pub submitted: Arc<job::Job>,
    pub payload: Bytes,
    pub state: JobState,
    pub attempts: u32,
    pub checkpoint: Option<Bytes>,
    pub claim: Option<Claim>,
    /// Whether its claim would be lost with the process.
    pub is_claim_unwritten: bool,
    due_at: Time,
    expires_at: Option<Time>,
    finished_at: Time,
    failures: u32,
    interruptions: u32,
    /// Of the unfinished jobs with one `unique`, that of the highest rank stands for new ones.
    twin_rank: Option<i64>,
}

impl Job {
    /// Whether it changes by itself at `now`: it falls due, expires, or loses its claim.
    pub fn is_overdue(&self, now: Time) -> bool {
        match self.claim {
            Some(claim) => claim.until <= now,
            None if self.state.is_finished() => false,
            None => self.has_expired(now) || (self.state == Scheduled && self.due_at <= now),
        }
    }

    fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// Its place in a listing, which for ready jobs is also the order of claims.
    pub fn place(&self) -> impl Ord + use<> {
        let (id, priority) = (self.submitted.id.0, self.submitted.priority);
        match [Running, Ready, Blocked, Scheduled].iter().position(|state| *state == self.state) {
            Some(section) => (section, Reverse(priority), self.due_at.0, id),
            None => (usize::MAX, Reverse(0), -self.finished_at.0, -id),
        }
    }
}

/// The jobs that run one at a time: those with one key, or the keyless ones with one `unique`.
struct Line {
    name: (QueueId, Option<Arc<str>>, Option<Arc<str>>),
    jobs: Vec<JobId>,
    last_start: Option<Time>,
    /// When it is forgotten, if it stays empty.
    kept_until: Time,
}

pub struct Reference {
    pub now: Time,
    pub rules: Rules,
    pub jobs: Vec<Job>,
    /// The deaths that were told of, in order.
    pub deaths: Vec<JobId>,
    /// The one state key, to which every state write adds 1.
    pub counter: u64,
    lines: Vec<Line>,
    repeats: Vec<(Once, Vec<JobId>, Time)>,
    next_starts: Vec<(QueueId, Time)>,
    /// Changes that share a commit were decided on what was stored before it.
    counter_before: u64,
    just_finished: Vec<JobId>,
}

impl Reference {
    pub fn new(now: Time) -> Self {
        Self {
            now,
            rules: Rules::default(),
            jobs: Vec::new(),
            deaths: Vec::new(),
            counter: 0,
            lines: Vec::new(),
            repeats: Vec::new(),
            next_starts: Vec::new(),
            counter_before: 0,
            just_finished: Vec::new(),
        }
    }

    pub fn commit(&mut self, changes: &[Change]) -> Vec<Verdict> {
        self.counter_before = self.counter;
        self.just_finished.clear();
        changes.iter().map(|change| self.judge(change)).collect()
    }

    /// The jobs that a claim must give.
    pub fn claimable(&self, queue: QueueId, most: usize, limit: Option<u32>) -> Vec<JobId> {
        let in_state = |state| self.jobs.iter().filter(move |job| job.submitted.queue == queue && job.state == state);
        let room = limit.map_or(most, |limit| (limit as usize).saturating_sub(in_state(Running).count()));
        let mut ready: Vec<_> = in_state(Ready).collect();
        ready.sort_by_key(|job| job.place());
        ready.iter().take(most.min(room)).map(|job| job.submitted.id).collect()
    }

    pub fn claim(&mut self, id: JobId, claim: Claim, is_unwritten: bool) {
        let job = self.job(id);
        (job.state, job.claim, job.is_claim_unwritten) = (Running, Some(claim), is_unwritten);
    }

    /// Claims that were good for the life of the process are forgotten, or lapse if written down.
    pub fn restart(&mut self) {
        for job in &mut self.jobs {
            if job.is_claim_unwritten {
                (job.state, job.claim, job.is_claim_unwritten) = (Ready, None, false);
            } else if let Some(claim) = job.claim.as_mut().filter(|claim| claim.until == Time::LATEST) {
                claim.until = self.now;
            }
        }
    }

    pub fn job(&mut self, id: JobId) -> &mut Job {
        self.find(id).unwrap()
    }

    fn find(&mut self, id: JobId) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.submitted.id == id)
    }

    fn judge(&mut self, change: &Change) -> Verdict {
        match change {
            Change::Apply(effects) => self.check_reads(effects).map(|()| self.apply(effects)),
            Change::ApplyOnce(once, effects) => self.apply_once(once, effects),
            Change::Job(job, event, effects) => self.happen(job.id, event, effects),
            Change::Revive(jobs) => Ok(Receipt::Count(jobs.iter().filter(|(job, _)| self.revive(job.id)).count())),
            Change::Remove(jobs, removal) => {
                Ok(Receipt::Count(jobs.iter().filter(|job| self.remove(job.id, *removal)).count()))
            }
            Change::TakeStarts(queue, _, wanted) => Ok(self.take_starts(*queue, *wanted)),
            Change::SweepState(_) => Ok(Receipt::Plain),
            other => panic!("the reference has no rule for {other:?}"),
        }
    }

    fn check_reads(&self, effects: &Effects) -> Result<(), Refusal> {
        match effects.state.as_ref().and_then(|state| state.reads.first()) {
            Some((key, _)) if self.counter != self.counter_before => Err(Refusal::Conflict(vec![key.clone()])),
            _ => Ok(()),
        }
    }

    fn apply(&mut self, effects: &Effects) -> Receipt {
        self.counter += u64::from(effects.state.is_some());
        let placed: Vec<_> = effects.jobs.iter().map(|new| self.enqueue(new)).enumerate().collect();
        let placed = Vec::from_iter(placed.into_iter().filter(|(index, _)| !effects.jobs[*index].job.keys.is_empty()));
        if placed.is_empty() { Receipt::Plain } else { Receipt::Placed(placed) }
    }

    fn apply_once(&mut self, once: &Once, effects: &Effects) -> Verdict {
        let minute = |time: Time| (time.0 as u64).div_ceil(60_000_000) as i64 * 60_000_000;
        self.repeats.retain(|(_, _, at)| minute(*at + DAY) > self.now.0);
        if let Some((first, ids, _)) =
            self.repeats.iter().find(|(first, ..)| (first.queue, &first.key) == (once.queue, &once.key))
        {
            return if first == once { Ok(Receipt::Repeat(ids.clone())) } else { Err(Refusal::KeyReused) };
        }
        self.check_reads(effects)?;
        let receipt = self.apply(effects);
        let ids = receipt.job_ids(effects.jobs.iter().map(|new| new.job.id).collect());
        self.repeats.push((once.clone(), ids, self.now));
        Ok(receipt)
    }

    fn twin_of(&mut self, of: &job::Job) -> Option<&mut Job> {
        let is_alike = |job: &Job| (job.submitted.queue, &job.submitted.keys.unique) == (of.queue, &of.keys.unique);
        self.jobs.iter_mut().filter(|job| job.twin_rank.is_some() && is_alike(job)).max_by_key(|job| job.twin_rank)
    }

    /// A rank further from zero than any so far.
    fn fresh_rank(&self) -> i64 {
        1 + self.jobs.iter().filter_map(|job| job.twin_rank).map(i64::abs).max().unwrap_or(0)
    }

    fn enqueue(&mut self, new: &NewJob) -> Placement {
        match self.twin_of(&new.job) {
            Some(twin) if !new.replaces => return Placement::Kept(twin.submitted.id),
            Some(twin) if twin.state != Running => {
                twin.payload = new.job.payload.bytes.clone();
                return Placement::Replaced(twin.submitted.id);
            }
            _ => {}
        }
        let id = new.job.id;
        self.jobs.push(Job {
            submitted: new.job.clone(),
            payload: new.job.payload.bytes.clone(),
            state: Scheduled,
            attempts: 0,
            checkpoint: None,
            claim: None,
            is_claim_unwritten: false,
            due_at: new.due_at,
            expires_at: new.expires_at,
            finished_at: self.now,
            failures: 0,
            interruptions: 0,
            twin_rank: new.job.keys.unique.is_some().then(|| self.fresh_rank()),
        });
        self.wait_until(id, new.due_at);
        let Job { state, due_at, .. } = *self.job(id);
        Placement::Lined { state, due_at, head: self.line(id).filter(|_| state == Blocked).map(|line| line.jobs[0]) }
    }

    fn happen(&mut self, id: JobId, event: &Event, effects: &Effects) -> Verdict {
        let now = self.now;
        let job = self.find(id).filter(|job| !job.state.is_finished()).ok_or(Refusal::JobMoved)?;
        let (claim, due_at) = (job.claim, job.due_at);
        let is_allowed = match event {
            Event::Held(lease, ..) | Event::Ended(lease, _) | Event::HandedBack(lease, _) => {
                claim.is_some_and(|claim| claim.lease == *lease)
            }
            Event::Woke(_) => job.is_overdue(now),
            Event::Cancelled(_) => true,
            Event::Answered(..) | Event::Logged(..) | Event::Withdrawn => unreachable!("no such event is drawn"),
            Event::Stepped(_) | Event::Moved(_) | Event::Deadlocked(_) => unreachable!("no such event is drawn"),
            Event::Rejected(_) | Event::Parked(..) | Event::Released(_) => {
                panic!("the reference has no rule for {event:?}")
            }
        };
        if !is_allowed {
            return Err(Refusal::JobMoved);
        }
        self.check_reads(effects)?;
        self.job(id).is_claim_unwritten = false;
        match (event, claim) {
            (Event::Held(lease, until, _), _) => self.job(id).claim = Some(Claim { lease: *lease, until: *until }),
            (Event::Ended(_, report), _) => return Ok(self.end_attempt(id, report, effects)),
            (Event::HandedBack(_, has_started), _) => {
                self.job(id).expires_at.take_if(|_| *has_started);
                self.wait_until(id, due_at);
            }
            (Event::Answered(..) | Event::Logged(..) | Event::Withdrawn, _) => {}
            (Event::Parked(..) | Event::Released(_) | Event::Stepped(_) | Event::Moved(_), _) => {}
            (Event::Woke(_), None) => self.wait_until(id, due_at),
            (Event::Woke(_), Some(claim)) => {
                self.count_attempt(id, claim.lease.since());
                self.job(id).interruptions += 1;
                match self.job(id).interruptions {
                    1 | 2 => self.wait_until(id, due_at),
                    10 => self.finish(id, Dead),
                    _ => self.wait_until(id, now),
                }
            }
            (Event::Cancelled(_) | Event::Rejected(_) | Event::Deadlocked(_), claim) => {
                if let Some(claim) = claim {
                    self.count_attempt(id, claim.lease.since());
                }
                self.finish(id, Cancelled);
            }
        }
        Ok(Receipt::Plain)
    }

    fn end_attempt(&mut self, id: JobId, report: &Report, effects: &Effects) -> Receipt {
        // A job that is done no longer stands for the twins that it enqueues.
        self.job(id).twin_rank.take_if(|_| matches!(report.outcome, Outcome::Done(_)));
        let receipt = self.apply(effects);
        self.count_attempt(id, report.run.started_at);
        match &report.outcome {
            Outcome::Done(_) => {
                self.job(id).checkpoint = None;
                self.finish(id, Done);
            }
            Outcome::Again { delay, checkpoint } => {
                let job = self.job(id);
                (job.failures, job.interruptions, job.checkpoint) = (0, 0, Some(checkpoint.clone()));
                self.leave_line(id);
                self.wait_until(id, self.now + *delay);
            }
            Outcome::Snooze(delay) => self.wait_until(id, self.now + *delay),
            Outcome::Throttled { .. } | Outcome::Parked(_) => panic!("the reference has no rule for such waits"),
            Outcome::Abandon(_) => self.finish(id, Cancelled),
            Outcome::Fatal(_) => self.finish(id, Dead),
            Outcome::Retry(_) => {
                self.job(id).failures += 1;
                if self.job(id).failures >= report.retry.attempts {
                    self.finish(id, Dead);
                } else {
                    self.wait_until(id, self.now + report.retry.delay.0);
                }
            }
        }
        receipt
    }

    fn count_attempt(&mut self, id: JobId, started_at: Time) {
        let job = self.job(id);
        (job.attempts, job.expires_at) = (job.attempts + 1, None);
        if job.submitted.keys.key.is_some() && self.rules.key_spacing.is_some() {
            self.line(id).unwrap().last_start = Some(started_at);
        }
    }

    /// Has a job wait for its time, then for its key, then for its key's rate.
    fn wait_until(&mut self, id: JobId, due_at: Time) {
        let spacing = self.rules.key_spacing;
        let now = self.now;
        if self.job(id).has_expired(now) {
            return self.finish(id, Expired);
        }
        let (state, due_at) = match self.line(id) {
            _ if due_at > now => (Scheduled, due_at),
            None => (Ready, due_at),
            Some(line) => {
                if !line.jobs.contains(&id) {
                    line.jobs.push(id);
                }
                if line.jobs[0] == id { line.turn_of_head(due_at, now, spacing) } else { (Blocked, due_at) }
            }
        };
        let job = self.job(id);
        (job.state, job.due_at, job.claim) = (state, due_at, None);
    }

    fn finish(&mut self, id: JobId, state: JobState) {
        let (now, rules) = (self.now, self.rules);
        let job = self.job(id);
        let has_failed = matches!(state, Dead | Cancelled);
        let holds_key = rules.hold_key && has_failed && job.submitted.keys.key.is_some() && job.state != Blocked;
        (job.state, job.finished_at, job.claim, job.twin_rank) = (state, now, None, None);
        if !holds_key {
            self.leave_line(id);
        }
        self.deaths.extend((state == Dead && rules.tells_of_deaths).then_some(id));
        self.just_finished.push(id);
    }

    fn revive(&mut self, id: JobId) -> bool {
        let is_seen = !self.just_finished.contains(&id);
        let Some(job) = self.find(id).filter(|job| is_seen && matches!(job.state, Dead | Cancelled | Expired)) else {
            return false;
        };
        (job.failures, job.interruptions, job.expires_at) = (0, 0, None);
        let submitted = job.submitted.clone();
        self.job(id).twin_rank = submitted.keys.unique.is_some().then(|| -self.fresh_rank());
        self.wait_until(id, self.now);
        true
    }

    fn remove(&mut self, id: JobId, removal: Removal) -> bool {
        let Some(is_finished) = self.find(id).map(|job| job.state.is_finished()) else { return false };
        let is_covered = match removal {
            Removal::Unfinished => !is_finished && self.job(id).state != Running,
            _ if self.just_finished.contains(&id) => false,
            Removal::Finished => is_finished,
            Removal::Aged(cutoff) => {
                is_finished
                    && self.job(id).finished_at <= cutoff
                    && self.line(id).is_none_or(|line| !line.jobs.contains(&id))
            }
        };
        if is_covered {
            self.leave_line(id);
            self.jobs.retain(|job| job.submitted.id != id);
        }
        is_covered
    }

    fn leave_line(&mut self, id: JobId) {
        let (now, spacing) = (self.now, self.rules.key_spacing);
        let Some(line) = self.line(id) else { return };
        let was_head = line.jobs.first() == Some(&id);
        line.jobs.retain(|job| *job != id);
        if was_head {
            line.kept_until = line.next_start(spacing);
        }
        if let Some(&next) = line.jobs.first().filter(|_| was_head) {
            let turn = line.turn_of_head(now, now, spacing);
            let next = self.job(next);
            (next.state, next.due_at) = turn;
        }
    }

    /// The line that a job is in, or would join.
    fn line(&mut self, id: JobId) -> Option<&mut Line> {
        let job = self.job(id).submitted.clone();
        let name = match (job.keys.key.clone(), job.keys.unique.clone()) {
            (None, None) => return None,
            (None, unique) => (job.queue, None, unique),
            (key, _) => (job.queue, key, None),
        };
        self.lines.retain(|line| !line.jobs.is_empty() || line.kept_until > self.now);
        if self.lines.iter().all(|line| line.name != name) {
            self.lines.push(Line { name: name.clone(), jobs: Vec::new(), last_start: None, kept_until: self.now });
        }
        self.lines.iter_mut().find(|line| line.name == name)
    }

    fn take_starts(&mut self, queue: QueueId, wanted: usize) -> Receipt {
        let earlier = self.next_starts.iter().filter(|(of, _)| *of == queue);
        let (mut next, mut granted) = (earlier.map(|(_, next)| *next).fold(self.now, Time::max), 0);
        while granted < wanted && next <= self.now + START_LEEWAY {
            (next, granted) = (next + START_SPACING, granted + 1);
        }
        self.next_starts.push((queue, next));
        Receipt::Starts { granted, next }
    }
}

impl Line {
    fn next_start(&self, spacing: Option<Duration>) -> Time {
        self.last_start.zip(spacing).map_or(Time(0), |(last, spacing)| last + spacing)
    }

    fn turn_of_head(&self, due_at: Time, now: Time, spacing: Option<Duration>) -> (JobState, Time) {
        if self.next_start(spacing) > now { (Scheduled, self.next_start(spacing)) } else { (Ready, due_at) }
    }
}
