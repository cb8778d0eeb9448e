//! Outside workers: processes that take a queue's jobs for a while, and answer over the API.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep, sleep_until},
};
use wharfie_model::{
    BadInput,
    attempt::{Outcome, Progress},
    change::Change,
    id::{JobId, Lease},
    job::Job,
    life::{Claim, Event, Fate, Report},
    limits::{BATCH_BYTES, ERROR_BYTES},
    name::Name,
    policy::Jitter,
    quoted,
    time::Time,
};
use wharfie_store::{Claimed, JobRecord, JobSummary, Store};

use crate::{
    Error, InQueue, Jobs, Result,
    catalog::Queue,
    intake::{Intake, Taken},
    outcome::hand_back,
};

/// Lends jobs to outside processes.
#[derive(Clone)]
pub struct Leases {
    pub(crate) jobs: Jobs,
    pub(crate) intake: Intake,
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
}

impl Leases {
    /// Lends up to `most` jobs for `length` each. Waits up to `wait` for the first.
    pub async fn take(
        &self,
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
            if let Some(worker) = &queue.worker {
                return Err(Error::Conflict(format!(
                    "queue \"{}\" is consumed by worker \"{}\"; lease from a queue that no worker declares",
                    queue.name, worker.manifest.name
                )));
            }
            let ready = store.signals().ready(queue.id());
            let mut baton = Baton(Some(&ready));
            // A task of its own, so that a caller who hangs up does not cut a claim in half.
            let (reply, lent) = oneshot::channel();
            tokio::spawn(lend(store.clone(), self.intake.clone(), queue.clone(), most, length, reply));
            let Lent { jobs, more_in } = lent.await.map_err(|error| Error::Internal(error.to_string()))??;
            baton.0.take_if(|_| more_in.is_none());
            let loans = Vec::from_iter(jobs.into_iter().map(Loan::of));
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
    pub async fn end(&self, namespace: &Name, token: LeaseToken, mut outcome: Outcome) -> Result<JobId> {
        match &mut outcome {
            Outcome::Done(result) => result.check("the result")?,
            Outcome::Throttled { error: text, .. }
            | Outcome::Abandon(text)
            | Outcome::Retry(text)
            | Outcome::Fatal(text) => text.truncate(text.floor_char_boundary(ERROR_BYTES)),
            Outcome::Again { .. } | Outcome::Snooze(_) => {}
        }
        let (InQueue { queue, item }, claim) = self.held(namespace, token).await?;
        let (run, retry) = (claim.cut_off_at(self.jobs.store.now()), queue.policy.retry.of_job(&item.job));
        let report = Report { conflicts: Vec::new(), run, outcome, retry, jitter: Jitter(rand::random()) };
        self.commit(token, &item, Event::Ended(token.1, Box::new(report))).await?;
        Ok(token.0)
    }

    /// Makes a lease hold for `length` from now, and gives its new end.
    pub async fn extend(
        &self,
        namespace: &Name,
        token: LeaseToken,
        length: Duration,
        progress: Option<Progress>,
    ) -> Result<Time> {
        let (InQueue { item, .. }, _) = self.held(namespace, token).await?;
        let until = self.jobs.store.now() + length;
        self.commit(token, &item, Event::Held(token.1, until, progress.map(Arc::new))).await?;
        Ok(until)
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

    async fn commit(&self, token: LeaseToken, job: &JobSummary, event: Event) -> Result<()> {
        let verdict = self.jobs.store.commit(Change::event(job.job.reference(), event)).await?;
        verdict.map(drop).map_err(|_| lost(token, "the job moved on a moment ago"))
    }
}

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
    jobs: Vec<(Claimed, Arc<Job>)>,
    more_in: Option<Duration>,
}

impl Loan {
    fn of((claimed, job): (Claimed, Arc<Job>)) -> Self {
        let (token, expires_at) = (LeaseToken(job.id, claimed.claim.lease), claimed.claim.until);
        Self {
            token,
            expires_at,
            job: JobRecord { job, fate: Fate::Unfinished(claimed.standing), attempts: Vec::new() },
        }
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

/// Reads the jobs that came without their payloads, and hands back those that are not to be lent.
async fn with_contents(store: &Store, taken: Taken) -> Result<Lent> {
    let (mut jobs, mut unlent, mut bytes, mut failure) = (Vec::new(), Vec::new(), 0, None);
    for claimed in taken.jobs {
        let job = match &claimed.job {
            // Handing back a job that is too late is what expires it.
            _ if bytes >= BATCH_BYTES || claimed.standing.has_expired(store.now()) => None,
            Some(job) => Some(job.clone()),
            None => store.job_content(claimed.standing.id).await.map_err(|error| failure = Some(error)).ok().flatten(),
        };
        bytes += job.as_ref().map_or(0, |job| job.weight());
        match job {
            Some(job) => jobs.push((claimed, job)),
            None => unlent.push(claimed),
        }
    }
    hand_back(store, unlent).await;
    match failure.filter(|_| jobs.is_empty()) {
        Some(error) => Err(error.into()),
        None => Ok(Lent { jobs, more_in: taken.more_in }),
    }
}
