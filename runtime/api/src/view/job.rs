//! A job, alone or in a listing.

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::{JobRecord, JobStatus, JobSummary};
use wharfie_model::{
    attempt::{Attempt, Progress},
    hindrance::Hindrance,
    id::JobId,
    job::{Headers, Job, JobState},
    life::Fate,
    name::Name,
    time::Time,
};

use super::{
    body::{Encoding, Shown},
    flow::FlowView,
};

/// A job.
#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView<'a> {
    id: JobId,
    queue: &'a Name,
    /// The connection that it runs as.
    connection: Option<&'a Name>,
    state: JobState,
    /// Null once the job has ended, and in a lease.
    waiting_for: Option<&'a Hindrance>,
    /// What the consumer of an unfinished job last reported.
    progress: Option<&'a Progress>,
    /// Jobs with one key run one at a time, in order.
    key: Option<&'a str>,
    /// While the job is unfinished, it stands for others with this value.
    unique: Option<&'a str>,
    /// Labels to find it by, sorted.
    tags: &'a [String],
    /// Jobs of a higher priority start first.
    priority: i16,
    /// Details for the handler beside the payload. Empty where the payload is omitted.
    #[schema(value_type = BTreeMap<String, String>)]
    headers: &'a Headers,
    /// The payload's media type.
    content_type: &'a str,
    /// Written as `payload_encoding` says.
    #[schema(value_type = Value)]
    payload: Shown<'a>,
    payload_encoding: Encoding,
    /// Written as `result_encoding` says.
    #[schema(value_type = Value)]
    result: Option<Shown<'a>>,
    result_content_type: Option<&'a str>,
    /// Null until the job is done.
    result_encoding: Option<Encoding>,
    /// Why the job is not done. An unfinished job shows the error of its last attempt.
    error: Option<&'a str>,
    /// How many attempts have ended.
    attempt_count: u32,
    /// The latest 100 attempts, oldest first. Listings and leases leave this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    attempts: Option<&'a [Attempt]>,
    /// Null unless the job has had steps or signals.
    flow: Option<FlowView>,
    /// The job that enqueued this one.
    parent: Option<JobId>,
    /// The first job of that line.
    root: Option<JobId>,
    created_at: Time,
    /// When an unfinished job is or was due.
    due_at: Option<Time>,
    finished_at: Option<Time>,
}

impl<'a> JobView<'a> {
    pub fn whole(JobStatus { queue, item: record, waiting_for }: &'a JobStatus<JobRecord>) -> Self {
        let last_error = record.attempts.last().and_then(|attempt| attempt.error.as_deref());
        let view = Self::new(&queue.name, &record.job, Shown::of(&record.job.payload), &record.fate, last_error);
        Self { attempts: Some(&record.attempts), waiting_for: waiting_for.as_ref(), ..view }
    }

    pub fn listed(JobStatus { queue, item: summary, waiting_for }: &'a JobStatus<JobSummary>) -> Self {
        let payload = if summary.has_payload { Shown::of(&summary.job.payload) } else { Shown::Omitted };
        let view = Self::new(&queue.name, &summary.job, payload, &summary.fate, summary.last_error.as_deref());
        Self { waiting_for: waiting_for.as_ref(), ..view }
    }

    pub fn brief(job: &'a JobStatus<JobSummary>, attempts: &'a [Attempt]) -> Self {
        Self { attempts: Some(attempts), ..Self::listed(job) }
    }

    pub fn lent(queue: &'a Name, record: &'a JobRecord) -> Self {
        Self::new(queue, &record.job, Shown::of(&record.job.payload), &record.fate, None)
    }

    pub fn without_payload(self) -> Self {
        Self { payload: Shown::Omitted, payload_encoding: Encoding::Omitted, ..self }
    }

    /// Only which job it is and where it stands, for a token that may not read jobs.
    pub fn without_contents(self) -> Self {
        static NO_HEADERS: Headers = Headers::new();
        let view = Self { headers: &NO_HEADERS, tags: &[], key: None, progress: None, error: None, ..self };
        let view = Self { result: None, result_content_type: None, result_encoding: None, ..view };
        Self { attempts: Some(&[]), flow: None, waiting_for: None, connection: None, ..view }.without_payload()
    }

    fn new(queue: &'a Name, job: &'a Job, payload: Shown<'a>, fate: &'a Fate, last_error: Option<&'a str>) -> Self {
        let (body, error, due_at, finished_at) = match fate {
            Fate::Unfinished(standing) => (None, last_error, Some(standing.due_at), None),
            Fate::Finished(end) => (end.result.as_ref(), end.error.as_deref(), None, Some(end.at)),
        };
        // Every done job has a result, so one without had it left out.
        let result = body.map(Shown::of).or((fate.state() == JobState::Done).then_some(Shown::Omitted));
        Self {
            id: job.id,
            queue,
            state: fate.state(),
            waiting_for: None,
            progress: fate.standing().and_then(|standing| standing.progress.as_deref()),
            key: job.keys.key.as_deref(),
            unique: job.keys.unique.as_deref(),
            connection: job.connection.as_ref(),
            tags: &job.tags,
            priority: job.priority,
            headers: &job.headers,
            content_type: &job.payload.content_type,
            payload,
            payload_encoding: payload.encoding(),
            result,
            result_content_type: body.map(|body| &*body.content_type),
            result_encoding: result.map(Shown::encoding),
            error,
            attempt_count: fate.attempts(),
            attempts: None,
            flow: fate.flow().map(FlowView::of),
            parent: job.lineage.map(|lineage| lineage.parent),
            root: job.lineage.map(|lineage| lineage.root),
            created_at: job.created_at,
            due_at,
            finished_at,
        }
    }
}

/// About how many bytes a job takes in JSON, without its attempts.
pub fn job_size(job: &Job, fate: &Fate) -> usize {
    let ending = match fate {
        Fate::Unfinished(_) => 0,
        Fate::Finished(end) => {
            end.result.as_ref().map_or(0, |body| body.bytes.len()) + end.error.as_ref().map_or(0, String::len)
        }
    };
    600 + job.weight() + ending
}

/// About how many bytes a job takes in JSON, with its attempts.
pub fn record_size(record: &JobRecord) -> usize {
    job_size(&record.job, &record.fate) + record.attempts.iter().map(attempt_size).sum::<usize>()
}

/// About how many bytes an attempt takes in JSON.
pub fn attempt_size(attempt: &Attempt) -> usize {
    let logs: usize = attempt.logs.iter().map(|line| 80 + line.message.len()).sum();
    200 + logs + attempt.error.as_ref().map_or(0, String::len)
}
