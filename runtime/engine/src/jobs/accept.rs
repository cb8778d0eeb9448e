//! Accepting jobs.

use std::{sync::Arc, time::Duration};

use sha2::{Digest, Sha256};
use wharfie_model::{
    BadInput,
    change::{Change, Effects, Once, Placement, Receipt},
    connection::CONNECTION_HEADER,
    hindrance::{Head, Hindrance},
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob, check_label},
    life::{Fate, Standing},
    name::Name,
    time::Time,
};
use wharfie_store::{Interest, JobRecord};

use super::{JobStatus, Jobs, Sequel};
use crate::{
    Error, Result,
    catalog::{Connection, Namespace, Queue},
};

/// One job, as a caller gives it.
pub struct Submission {
    /// What the handler is given.
    pub payload: Body,
    /// How it differs from a plain job.
    pub options: JobOptions,
    /// Makes a repeat of the request harmless.
    pub idempotency: Option<Idempotency>,
    /// How long to give the job to end before answering.
    pub wait: Option<Duration>,
}

/// A caller's idempotency key, with a digest of what it came with.
pub struct Idempotency {
    key: Arc<str>,
    fingerprint: String,
}

impl Idempotency {
    /// `request` holds every part of the request that a true repeat has in common with it.
    pub fn new(key: &str, request: &[&[u8]]) -> Result<Self, BadInput> {
        check_label("the Idempotency-Key", key)?;
        let mut digest = Sha256::new();
        for part in request {
            digest.update((part.len() as u64).to_be_bytes());
            digest.update(part);
        }
        Ok(Self { key: key.into(), fingerprint: hex::encode(&digest.finalize()[..16]) })
    }

    /// What a commit tells repeats by, with the caller's key set apart from others' by `scoped`.
    pub(super) fn once(self, queue: QueueId, scoped: impl FnOnce(Arc<str>) -> Arc<str>) -> Once {
        Once { queue, key: scoped(self.key), fingerprint: Some(self.fingerprint) }
    }
}

/// The job that stands for a submission.
pub struct Accepted {
    /// The job.
    pub job: JobStatus<JobRecord>,
    /// Why it is not a new one.
    pub duplicate: Option<Duplicate>,
}

/// The jobs that stand for a batch.
pub struct AcceptedBatch {
    /// One for each member.
    pub ids: Vec<JobId>,
    /// Which of them, by index, are not new.
    pub duplicates: Vec<usize>,
    /// The job that follows them.
    pub sequel: Option<JobId>,
}

/// Why a submission made no new job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicate {
    /// A twin is unfinished.
    Twin,
    /// A waiting twin took its payload.
    Replaced,
    /// Its idempotency key has been used for the same request.
    Repeat,
}

/// Why no job of a batch was accepted.
#[derive(Debug)]
pub enum BatchError {
    /// The member at this index, from 0, breaks a rule.
    Member(usize, BadInput),
    /// Anything else.
    Whole(Error),
}

/// Keeps a connection's repeats apart from all others', those of an earlier one of its name included.
pub(crate) fn repeat_key(connection: Option<&Connection>, key: Arc<str>) -> Arc<str> {
    // No caller's key holds a control character.
    connection.map_or_else(|| key.clone(), |connection| format!("{:x}\t{key}", connection.definition.id).into())
}

fn once(queue: &Queue, connection: Option<&Connection>, idempotency: Option<Idempotency>) -> Option<Once> {
    idempotency.map(|idempotency| idempotency.once(queue.id(), |key| repeat_key(connection, key)))
}

impl Jobs {
    /// The queue of this name, if it takes new jobs.
    pub async fn queue(&self, namespace: &Name, name: &str) -> Result<Arc<Queue>> {
        let look_up =
            |known: &Namespace| known.check_active(namespace).and_then(|()| known.declared_queue(name).cloned());
        self.definitions.find(namespace, look_up).await
    }

    /// Stores a job, unless a twin or an earlier request stands for it.
    pub async fn enqueue(&self, queue: Arc<Queue>, submission: Submission) -> Result<Accepted> {
        let Submission { payload, options, idempotency, wait } = submission;
        let connection = match &options.connection {
            Some(name) => Some(Box::pin(self.connection_for(&queue, name)).await?),
            None => None,
        };
        let now = self.store.now();
        let new = self.new_job(&queue, payload, options, now)?;
        let (job, mut standing, mut head) = (new.job.clone(), Standing::of_new(&new, now), None);
        let watch = wait.map(|wait| (self.store.signals().watch(job.id, Interest::Result), wait));

        let receipt = self.commit(vec![new], once(&queue, connection.as_deref(), idempotency)).await?;
        let duplicate = match &receipt {
            Receipt::Repeat(_) => Some(Duplicate::Repeat),
            Receipt::Placed(placements) => placements.first().and_then(|(_, placement)| match *placement {
                Placement::Kept(_) => Some(Duplicate::Twin),
                Placement::Replaced(_) => Some(Duplicate::Replaced),
                Placement::Lined { state, due_at, head: id } => {
                    (standing.state, standing.due_at, head) =
                        (state, due_at, id.map(|id| Head { id, has_ended: false }));
                    None
                }
            }),
            _ => None,
        };
        if duplicate.is_some() {
            let first = receipt.job_ids(vec![job.id]).first().copied().unwrap_or(job.id);
            return Ok(Accepted { job: Box::pin(self.get_duplicate(&queue, first, wait)).await?, duplicate });
        }

        let mut record = JobRecord { job, fate: Fate::Unfinished(standing), attempts: Vec::new() };
        if let Some((watch, wait)) = watch {
            match self.wait_for(watch, wait).await {
                // With no earlier attempt and no twin, all that the store would say is already here.
                Some((finished, last)) if finished.attempts <= 1 && record.job.keys.unique.is_none() => {
                    (record.fate, record.attempts) = (Fate::Finished(finished), Vec::from_iter(last));
                }
                // The job is accepted whatever this read does, and an error would say otherwise.
                _ => {
                    if let Ok(job) = Box::pin(self.get(&queue.namespace, record.job.id, None)).await {
                        return Ok(Accepted { job, duplicate });
                    }
                }
            }
        }
        let waiting_for = record.fate.standing().map(|standing| Hindrance::of(standing, &queue.surroundings(), head));
        Ok(Accepted { job: JobStatus { queue, item: record, waiting_for }, duplicate })
    }

    /// Stores all of the jobs, or none.
    pub async fn enqueue_batch(
        &self,
        queue: &Queue,
        members: Vec<(Body, JobOptions)>,
        idempotency: Option<Idempotency>,
        sequel: Option<Sequel>,
    ) -> Result<AcceptedBatch, BatchError> {
        let (mut connection, mut is_mixed) = (None::<Arc<Connection>>, false);
        for (index, (_, options)) in members.iter().enumerate() {
            is_mixed |= options.connection != members[0].1.connection;
            let Some(name) = &options.connection else { continue };
            if connection.as_ref().is_none_or(|last| last.name != *name) {
                connection = Some(Box::pin(self.connection_for(queue, name)).await.map_err(|error| match error {
                    Error::NotFound(cause) => BatchError::Member(index, BadInput::Invalid(cause)),
                    other => BatchError::Whole(other),
                })?);
            }
        }
        let now = self.store.now();
        let jobs = members.into_iter().enumerate().map(|(index, (payload, options))| {
            self.new_job(queue, payload, options, now).map_err(|bad| BatchError::Member(index, bad))
        });
        let jobs: Vec<NewJob> = jobs.collect::<Result<_, _>>()?;
        let submitted: Vec<JobId> = jobs.iter().map(|new| new.job.id).collect();
        let once = once(queue, connection.as_deref().filter(|_| !is_mixed), idempotency);
        let committed = match sequel {
            Some(sequel) => self.commit_with_sequel(queue, jobs, once, sequel).await.map(|(it, id)| (it, Some(id))),
            None => self.commit(jobs, once).await.map(|receipt| (receipt, None)),
        };
        let (receipt, sequel) = committed.map_err(BatchError::Whole)?;
        let ids = receipt.job_ids(submitted.clone());
        let duplicates = (0..ids.len()).filter(|index| submitted.get(*index) != ids.get(*index)).collect();
        Ok(AcceptedBatch { ids, duplicates, sequel })
    }

    /// The connection of this name, if a job of `queue` can run as it.
    async fn connection_for(&self, queue: &Queue, name: &Name) -> Result<Arc<Connection>> {
        let Some(worker) = queue.guest() else {
            return Err(Error::NotFound(format!(
                "no worker runs the jobs of queue \"{}\", so it has no connection \"{name}\"; leave `connection` out",
                queue.name
            )));
        };
        self.definitions.find(&queue.namespace, |known| known.connection_of(&worker.manifest.name, name).cloned()).await
    }

    async fn get_duplicate(&self, queue: &Queue, id: JobId, wait: Option<Duration>) -> Result<JobStatus<JobRecord>> {
        self.get(&queue.namespace, id, wait).await.map_err(|error| match error {
            Error::NotFound(_) => Error::Gone(format!(
                "this was accepted before, as {id}, which has since been deleted; do not send it again"
            )),
            other => other,
        })
    }

    fn new_job(&self, queue: &Queue, payload: Body, options: JobOptions, now: Time) -> Result<NewJob, BadInput> {
        if options.headers.contains_key(CONNECTION_HEADER) {
            let cause =
                format!("only the server sets the header {CONNECTION_HEADER}; leave it out, or use `connection`");
            return Err(BadInput::Invalid(cause));
        }
        NewJob::new(JobId(self.store.mint(now)), queue.id(), payload, options, None, now)
    }

    async fn commit(&self, jobs: Vec<NewJob>, once: Option<Once>) -> Result<Receipt> {
        let effects = Effects { jobs, ..Effects::default() };
        let change = match once {
            Some(once) => Change::ApplyOnce(Box::new(once), effects),
            None => Change::Apply(effects),
        };
        Ok(self.store.commit(change).await??)
    }
}
