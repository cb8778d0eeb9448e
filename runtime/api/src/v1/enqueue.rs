//! Adding jobs to a queue, one at a time or in a batch.

use std::time::Duration;

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{Accepted, BatchError, JobRecord, JobStatus, Submission};
use wharfie_model::{id::JobId, limits, token::Action};

use super::Routes;
use crate::{
    batch::{self, Batch},
    caller::{Caller, Visitor, need::Enqueue, routes},
    extract::{Path, Query},
    headers,
    idempotency::Keyed,
    intake::Charge,
    namespace,
    openapi::RawBytes,
    options::{BatchMember, EnqueueQuery},
    payload::Sent,
    problem::{Problem, Result},
    reply::{self, sized_work},
    sequel::SequelQuery,
    view::job::{JobView, record_size},
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(enqueue)).routes(routes!(enqueue_batch))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only lends its description")]
pub(super) struct RepeatHeader {
    /// For 24 hours, a repeat of the request to this queue adds nothing and names the first jobs.
    #[param(rename = "Idempotency-Key")]
    key: Option<String>,
}

/// The job that stands for a request.
#[derive(Serialize, ToSchema)]
struct AcceptedJob<'a> {
    #[serde(flatten)]
    job: JobView<'a>,
    /// Null if the job is new.
    duplicate: Option<Duplicate>,
}

/// Why a request made no new job: a `twin` with its `unique` is unfinished; a waiting twin's payload
/// was `replaced`; or it is a `repeat` of a request with its `Idempotency-Key`.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Duplicate {
    Twin,
    Replaced,
    Repeat,
}

impl From<wharfie_engine::Duplicate> for Duplicate {
    fn from(duplicate: wharfie_engine::Duplicate) -> Self {
        match duplicate {
            wharfie_engine::Duplicate::Twin => Self::Twin,
            wharfie_engine::Duplicate::Replaced => Self::Replaced,
            wharfie_engine::Duplicate::Repeat => Self::Repeat,
        }
    }
}

/// Add a job
///
/// The body is the payload, of up to 32 MiB. Valid JSON that is sent with no content type, or as a
/// form (which `curl -d` does), counts as JSON. Each header `Wharfie-Header-NAME` becomes the
/// job's header `name`. The answer comes after the job is on disk.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs", tag = "jobs",
    params(("queue" = String, Path), EnqueueQuery, RepeatHeader),
    request_body(content((Option<Value> = "application/json"), (RawBytes = "*/*"))),
    responses(
        (status = 200, description = "The job has ended, within `wait` or before a repeat; its `state` says how.", body = AcceptedJob),
        (status = 202, description = "The job is stored.", body = AcceptedJob,
            headers(("Location" = String, description = "The job's path."))),
        (status = 410, description = "This is a repeat, and the first job has since been deleted."),
        (status = 422, description = "The `Idempotency-Key` was first sent with another body or other options."),
    ),
)]
async fn enqueue(
    caller: Caller<Enqueue>,
    Path(queue): Path<String>,
    query: EnqueueQuery,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let wait = query.wait.map(|wait| wait.0);
    let mut options = query.options(headers::of_enqueue(&head.headers)?);
    let keyed = Keyed::of(&head, &options.headers)?;
    let queue = caller.engine().jobs.queue(caller.namespace(), &queue).await?;
    let (bytes, charge) = caller.intake().read("the payload", limits::PAYLOAD_BYTES, &head.headers, body).await?;
    let (size, sent) = (bytes.len(), Sent::new(&head.headers, bytes));
    let check = || {
        let payload = sent.checked("payload")?;
        keyed.map(|keyed| keyed.with_payload(&payload)).transpose().map(|idempotency| (payload, idempotency))
    };
    let (payload, idempotency) = sized_work(size, check).await?;

    // The job that stands for a `unique` one may be another sender's.
    let is_blind = options.unique.is_some() && !caller.may(Action::Read);
    let sending = caller.engine().traces.send(&queue, &head.headers, [&mut options.headers]);
    let submission = Submission { payload, options, idempotency, wait: wait.filter(|_| charge.is_free()) };
    let Accepted { job, duplicate } = caller.engine().jobs.enqueue(queue, submission).await?;
    sending.accepted();
    let duplicate = duplicate.map(Duplicate::from);
    match wait.filter(|_| !charge.is_free()) {
        _ if is_blind && duplicate.is_some() => {
            render(&job, 0, &AcceptedJob { job: JobView::whole(&job).without_contents(), duplicate })
        }
        Some(wait) => Box::pin(wait_unburdened(&caller, job, duplicate, charge, wait)).await,
        None => answer(job, duplicate).await,
    }
}

/// Waits for a large job with neither its payload nor its share of the budget in hand.
async fn wait_unburdened(
    caller: &Visitor,
    job: JobStatus<JobRecord>,
    duplicate: Option<Duplicate>,
    charge: Charge<'_>,
    wait: Duration,
) -> Result<Response> {
    let (id, size) = (job.item.job.id, record_size(&job.item));
    // The job is accepted whatever the read below does, and an error would say otherwise.
    let receipt = move || render(&job, 0, &AcceptedJob { job: JobView::whole(&job).without_payload(), duplicate });
    let receipt = sized_work(size, receipt).await;
    drop(charge);
    match caller.engine().jobs.get(caller.namespace(), id, Some(wait)).await {
        Ok(job) => answer(job, duplicate).await,
        Err(_) => receipt,
    }
}

async fn answer(job: JobStatus<JobRecord>, duplicate: Option<Duplicate>) -> Result<Response> {
    let size = record_size(&job.item);
    sized_work(size, move || render(&job, size, &AcceptedJob { job: JobView::whole(&job), duplicate })).await
}

fn render(job: &JobStatus<JobRecord>, size: usize, view: &AcceptedJob<'_>) -> Result<Response> {
    if job.item.fate.state().is_finished() {
        return reply::json_of_size(StatusCode::OK, size, view);
    }
    let location = format!("{}/v1/jobs/{}", namespace::prefix(&job.queue.namespace), job.item.job.id);
    let mut response = reply::json_of_size(StatusCode::ACCEPTED, size, view)?;
    response.headers_mut().insert(header::LOCATION, HeaderValue::try_from(location).map_err(Problem::internal)?);
    Ok(response)
}

#[derive(Serialize, ToSchema)]
struct AcceptedBatch {
    /// The job that stands for each member, in the order of the batch.
    ids: Vec<JobId>,
    /// The members, by index from 0, that made no new job.
    duplicates: Vec<usize>,
    /// The job that follows the batch, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    then: Option<JobId>,
}

/// Add many jobs, all or none
///
/// The body is a JSON array of members, or one member a line (NDJSON), whatever its content type:
/// up to 10,000 jobs in 64 MiB.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs/batch", tag = "jobs",
    params(("queue" = String, Path), SequelQuery, RepeatHeader),
    request_body(content((Vec<BatchMember> = "application/json"), (String = "application/x-ndjson"))),
    responses(
        (status = 202, description = "Every job is stored.", body = AcceptedBatch),
        (status = 409, description = "The job in `then_job` does not wait for more of a batch."),
        (status = 422, description = "The `Idempotency-Key` was first sent with another body."),
    ),
)]
async fn enqueue_batch(
    caller: Caller<Enqueue>,
    Path(queue): Path<String>,
    Query(then): Query<SequelQuery>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let headers = headers::of_enqueue(&head.headers)?;
    let keyed = Keyed::of(&head, &headers)?;
    if !headers.is_empty() {
        return Err(Problem::invalid("a batch takes no Wharfie-Header-NAME; give each member its own `headers`"));
    }
    let queue = caller.engine().jobs.queue(caller.namespace(), &queue).await?;
    let sequel = then.sequel(&caller).await?;
    let (bytes, _charge) = caller.intake().read("the batch", limits::BATCH_BYTES, &head.headers, body).await?;
    let size = bytes.len();
    let parse = || {
        let idempotency = keyed.map(|keyed| keyed.with_batch(&bytes)).transpose()?;
        batch::parse(bytes).map(|batch| (batch, idempotency))
    };
    let (Batch { mut jobs, places }, idempotency) = sized_work(size, parse).await?;
    let members = jobs.iter_mut().map(|(_, options)| &mut options.headers);
    let sending = caller.engine().traces.send(&queue, &head.headers, members);
    match caller.engine().jobs.enqueue_batch(&queue, jobs, idempotency, sequel).await {
        Ok(wharfie_engine::AcceptedBatch { ids, duplicates, sequel: then }) => {
            sending.accepted();
            reply::json_of_size(StatusCode::ACCEPTED, 32 + 24 * ids.len(), &AcceptedBatch { ids, duplicates, then })
        }
        Err(BatchError::Member(index, bad)) => Err(bad.at(places.of(index)).into()),
        Err(BatchError::Whole(error)) => Err(error.into()),
    }
}
