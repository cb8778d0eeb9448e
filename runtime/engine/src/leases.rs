//! Outside workers: processes that take a queue's jobs for a while, and answer over the API.

mod consume;
mod lapses;
mod recent;
mod tries;

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep, sleep_until},
};
use wharfie_model::{
    BadInput,
    attempt::{Outcome, Progress},
    change::Change,
    id::{JobId, Lease},
    life::{Claim, Event, Fate},
    limits::{BATCH_BYTES, ERROR_BYTES},
    name::Name,
    quoted,
    time::Time,
};
use wharfie_store::{Claimed, JobRecord, JobSummary, Store};

pub(crate) use self::lapses::fail_lapsed;
use self::recent::{Particulars, Recent};
pub use self::{consume::Consumed, lapses::LEASE_LAPSED, tries::Answer};
use crate::{
    Error, InQueue, Jobs, Result,
    catalog::Queue,
    intake::{Intake, Taken},
    outcome::hand_back,
    usage::Usage,
};

/// Lends jobs to outside processes.
#[derive(Clone)]
pub struct Leases {
    jobs: Jobs,
    intake: Intake,
    recent: Arc<Recent>,
    usage: Usage,
}

/// What an outside process shows to answer for one attempt of one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseToken(JobId, Lease);

impl fmt::Display for LeaseToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lease_{:016x}_{:016x}", self.0.0, self.1.0)
    }
}

impl FromStr for LeaseToken {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let parts = text.strip_prefix("lease_").and_then(|numbers| numbers.split_once('_'));
        let token = parts.and_then(|(job, lease)| {
            Some(Self(JobId(i64::from_str_radix(job, 16).ok()?), Lease(i64::from_str_radix(lease, 16).ok()?)))
        });
        token.ok_or_else(|| {
            BadInput::Invalid(format!("{} is not a lease token; pass the `token` of a lease unchanged", quoted(text)))
        })
    }
}

/// A job on loan.
pub struct Loan {
    /// What to answer with.
    pub token: LeaseToken,
    /// When the job goes back unless the lease is extended.
    pub expires_at: Time,
    /// The job, without its history.
    pub job: JobRecord,
    /// What the last answer left, if that put the job off.
    pub checkpoint: Option<Bytes>,
}

impl Leases {
    pub(crate) fn new(jobs: Jobs, intake: Intake, usage: Usage) -> Self {
        Self { jobs, intake, recent: Arc::default(), usage }
    }

    /// Lends up to `most` jobs for `length` each, or as long as the queue's terms allow. Waits up to
    /// `wait` for the first.
    pub async fn take(
        &self,
        namespace: &Name,
        queue: &str,
        most: usize,
        length: Duration,
        wait: Duration,
    ) -> Result<InQueue<Vec<Loan>>> {
        self.take_if(check_outside, namespace, queue, most, length, wait).await
    }

    async fn take_if(
        &self,
        check: fn(&Queue) -> Result<()>,
        namespace: &Name,
        queue: &str,
        most: usize,
        length: Duration,
        wait: Duration,
    ) -> Result<InQueue<Vec<Loan>>> {
        let Jobs { store, definitions, stopping, .. } = &self.jobs;
        let (deadline, mut catalogs) = (Instant::now() + wait, definitions.subscribe());
        loop {
            catalogs.mark_unchanged();
            let queue = self.jobs.queue(namespace, queue).await?;
            check(&queue)?;
            let length = queue.policy.lease.grant(length, store.now(), store.now());
            let ready = store.signals().ready(queue.id());
            let mut baton = Baton(Some(&ready));
            // A task of its own, so that a caller who hangs up does not cut a claim in half.
            let (reply, lent) = oneshot::channel();
            tokio::spawn(lend(store.clone(), self.intake.clone(), queue.clone(), most, length, reply));
            let Lent { jobs, more_in } = lent.await.map_err(Error::internal)??;
            baton.0.take_if(|_| more_in.is_none());
            self.recent.note(jobs.iter().map(|(claimed, loan)| Particulars::of(&loan.job.job, Some(claimed.claim))));
            let loans = Vec::from_iter(jobs.into_iter().map(|(_, loan)| loan));
            self.usage.record_loans(&queue, &loans);
            if !loans.is_empty() || Instant::now() >= deadline {
                return Ok(InQueue { queue, item: loans });
            }
            tokio::select! {
                () = ready.notified(), if more_in.is_none() => {}
                () = sleep(more_in.unwrap_or_default()), if more_in.is_some() => {}
                _ = catalogs.changed() => {}
                () = sleep_until(deadline) => {}
                () = stopping.cancelled() => return Ok(InQueue { queue, item: loans }),
            }
            baton.0 = None;
        }
    }

    /// Ends a lease's attempt with `outcome`, and gives the job's id.
    pub async fn end(&self, namespace: &Name, token: LeaseToken, outcome: Outcome) -> Result<JobId> {
        let (outcome, now) = (checked(outcome)?, self.jobs.store.now());
        let is_live = |claim: Claim| claim.lease == token.1 && claim.until > now;
        let remembered = self.recent.take(token.0).filter(|job| job.claim.is_some_and(is_live));
        let InQueue { queue, item: job } = match remembered.and_then(|job| self.in_queue(namespace, job)) {
            Some(job) => job,
            None => {
                let (InQueue { queue, item }, claim) = self.held(namespace, token).await?;
                InQueue { queue, item: Particulars::of(&item.job, Some(claim)) }
            }
        };
        let ended = Event::Ended(token.1, job.report(&queue, outcome, Vec::new(), now));
        if self.jobs.store.commit(Change::event(job.reference, ended)).await?.is_ok() {
            return Ok(token.0);
        }
        // A read tells what became of the job.
        self.held(namespace, token).await.and_then(|_| Err(lost(token, MOVED_ON)))
    }

    /// Makes a lease hold for `length` from now, or as long as the queue's terms allow, and gives its
    /// new end.
    pub async fn extend(
        &self,
        namespace: &Name,
        token: LeaseToken,
        length: Duration,
        progress: Option<Progress>,
    ) -> Result<Time> {
        let (job, _) = self.held(namespace, token).await?;
        self.renew(&job, token.1, length, progress).await?.ok_or_else(|| lost(token, MOVED_ON))
    }

    /// Gives the lease's new end, unless it was lost.
    async fn renew(
        &self,
        InQueue { queue, item }: &InQueue<JobSummary>,
        lease: Lease,
        length: Duration,
        progress: Option<Progress>,
    ) -> Result<Option<Time>> {
        let now = self.jobs.store.now();
        let until = now + queue.policy.lease.grant(length, lease.since(), now);
        if until == now {
            return Ok(None);
        }
        let held = Change::event(item.job.reference(), Event::Held(lease, until, progress.map(Arc::new)));
        let is_renewed = self.jobs.store.commit(held).await?.is_ok();
        self.recent.note(is_renewed.then(|| Particulars::of(&item.job, Some(Claim { lease, until }))));
        Ok(is_renewed.then_some(until))
    }

    fn in_queue(&self, namespace: &Name, job: Particulars) -> Option<InQueue<Particulars>> {
        let queue = self.jobs.definitions.known(namespace).ok()?.reached_queue(job.reference.queue)?.clone();
        Some(InQueue { queue, item: job })
    }

    async fn held(&self, namespace: &Name, token: LeaseToken) -> Result<(InQueue<JobSummary>, Claim)> {
        let job = self.jobs.summary(namespace, token.0).await?;
        let claim = job.item.fate.standing().and_then(|standing| standing.claim).filter(|claim| claim.lease == token.1);
        match claim {
            Some(claim) if claim.until > self.jobs.store.now() => Ok((job, claim)),
            Some(claim) => Err(lost(token, &format!("it expired at {}", claim.until))),
            None => {
                Err(lost(token, &format!("it expired or was answered, and the job is now {}", job.item.fate.state())))
            }
        }
    }
}

fn check_outside(queue: &Queue) -> Result<()> {
    let Some(worker) = &queue.worker else { return Ok(()) };
    Err(Error::Conflict(format!(
        "queue \"{}\" is consumed by worker \"{}\"; lease from a queue that no worker declares",
        queue.name, worker.manifest.name
    )))
}

/// Refuses a result past its limit, and cuts an error to its own.
fn checked(mut outcome: Outcome) -> Result<Outcome, BadInput> {
    match &mut outcome {
        Outcome::Done(result) => result.check("the result")?,
        Outcome::Throttled { error: text, .. }
        | Outcome::Abandon(text)
        | Outcome::Retry(text)
        | Outcome::Fatal(text) => {
            text.truncate(text.floor_char_boundary(ERROR_BYTES));
        }
        Outcome::Again { .. } | Outcome::Snooze(_) | Outcome::Parked(_) => {}
    }
    Ok(outcome)
}

const MOVED_ON: &str = "the job moved on a moment ago";

fn lost(token: LeaseToken, cause: &str) -> Error {
    Error::Conflict(format!(
        "the lease on {} no longer holds: {cause}; drop this attempt, and extend long leases in time",
        token.0
    ))
}

/// One signal wakes one caller, who passes it on however it leaves, unless it found the queue empty.
struct Baton<'a>(Option<&'a Notify>);

impl Drop for Baton<'_> {
    fn drop(&mut self) {
        self.0.inspect(|ready| ready.notify_one());
    }
}

struct Lent {
    jobs: Vec<(Claimed, Loan)>,
    more_in: Option<Duration>,
}

impl Loan {
    /// Reads what a claim came without. There is no loan if the job is gone.
    async fn of(store: &Store, Claimed { standing, claim, job, .. }: &Claimed) -> Result<Option<Self>> {
        let job = match job {
            Some(job) => Some(job.clone()),
            None => store.job_content(standing.id).await?,
        };
        let checkpoint = tries::saved_by_answer(store, standing).await?;
        Ok(job.map(|job| Self {
            token: LeaseToken(job.id, claim.lease),
            expires_at: claim.until,
            job: JobRecord { job, fate: Fate::Unfinished(standing.clone()), attempts: Vec::new() },
            checkpoint,
        }))
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.job.job.weight() + self.checkpoint.as_ref().map_or(0, Bytes::len)
    }
}

async fn lend(
    store: Store,
    intake: Intake,
    queue: Arc<Queue>,
    most: usize,
    length: Duration,
    reply: oneshot::Sender<Result<Lent>>,
) {
    let lent = match intake.take(&queue, most, Some(length)).await {
        Ok(taken) => with_contents(&store, taken).await,
        Err(error) => Err(error.into()),
    };
    if let Err(Ok(unwanted)) = reply.send(lent) {
        hand_back(&store, unwanted.jobs.into_iter().map(|(claimed, _)| claimed).collect()).await;
    }
}

/// Makes loans of claims, and hands back those that are not to be lent.
async fn with_contents(store: &Store, taken: Taken) -> Result<Lent> {
    let (mut jobs, mut unlent, mut bytes, mut failure) = (Vec::new(), Vec::new(), 0, None);
    for claimed in taken.jobs {
        // Handing back a job that is too late is what expires it.
        let loan = match bytes >= BATCH_BYTES || claimed.standing.has_expired(store.now()) {
            true => None,
            false => Loan::of(store, &claimed).await.map_err(|error| failure = Some(error)).ok().flatten(),
        };
        bytes += loan.as_ref().map_or(0, Loan::weight);
        match loan {
            Some(loan) => jobs.push((claimed, loan)),
            None => unlent.push(claimed),
        }
    }
    hand_back(store, unlent).await;
    match failure.filter(|_| jobs.is_empty()) {
        Some(error) => Err(error),
        None => Ok(Lent { jobs, more_in: taken.more_in }),
    }
}
