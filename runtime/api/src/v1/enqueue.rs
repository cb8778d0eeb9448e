//! Adding jobs to a queue, one at a time or in a batch.

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use wharfie_engine::{BatchError, InQueue};
use wharfie_model::{id::JobId, limits};

use super::{Routes, jobs};
use crate::{
    batch::{self, Batch},
    caller::Caller,
    extract::{NoParameters, Path, Query},
    headers, namespace,
    openapi::RawBytes,
    options::{BatchMember, EnqueueQuery},
    payload::Sent,
    problem::{Problem, Result},
    reply::{self, sized_work},
    view::job::JobView,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(enqueue)).routes(routes!(enqueue_batch))
}

/// Add a job
///
/// The body is the payload, of up to 32 MiB. Valid JSON that is sent with no content type, or as a
/// form (which `curl -d` does), counts as JSON. Each header `Wharfie-Header-NAME` becomes the
/// job's header `name`. The answer comes after the job is on disk.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs", tag = "jobs",
    params(("queue" = String, Path), EnqueueQuery),
    request_body(content((Option<Value> = "application/json"), (RawBytes = "*/*"))),
    responses(
        (status = 200, description = "The job ended within `wait`; its `state` says how.", body = JobView),
        (status = 202, description = "The job is stored.", body = JobView,
            headers(("Location" = String, description = "The job's path."))),
    ),
)]
async fn enqueue(
    caller: Caller,
    Path(queue): Path<String>,
    Query(query): Query<EnqueueQuery>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let options = query.options(headers::of_enqueue(&head.headers)?);
    let queue = caller.engine().jobs.queue(caller.namespace(), &queue).await?;
    let (bytes, _charge) = caller.intake().read("the payload", limits::PAYLOAD_BYTES, &head.headers, body).await?;
    let (size, sent) = (bytes.len(), Sent::new(&head.headers, bytes));
    let payload = sized_work(size, || sent.checked()).await?;

    let item = caller.engine().jobs.enqueue(&queue, payload, options, query.wait.map(|wait| wait.0)).await?;
    if item.fate.state().is_finished() {
        return jobs::show(StatusCode::OK, InQueue { queue, item }).await;
    }
    let location = format!("{}/v1/jobs/{}", namespace::prefix(caller.namespace()), item.job.id);
    let mut response = jobs::show(StatusCode::ACCEPTED, InQueue { queue, item }).await?;
    response.headers_mut().insert(header::LOCATION, HeaderValue::try_from(location).map_err(Problem::internal)?);
    Ok(response)
}

#[derive(Serialize, ToSchema)]
struct AcceptedBatch {
    /// In the order of the batch.
    ids: Vec<JobId>,
}

/// Add many jobs, all or none
///
/// The body is a JSON array of members, or one member a line (NDJSON), whatever its content type:
/// up to 10,000 jobs in 64 MiB.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/jobs/batch", tag = "jobs",
    params(("queue" = String, Path)),
    request_body(content((Vec<BatchMember> = "application/json"), (String = "application/x-ndjson"))),
    responses((status = 202, description = "Every job is stored.", body = AcceptedBatch)),
)]
async fn enqueue_batch(
    caller: Caller,
    Path(queue): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    if !headers::of_enqueue(&head.headers)?.is_empty() {
        return Err(Problem::invalid("a batch takes no Wharfie-Header-NAME; give each member its own `headers`"));
    }
    let queue = caller.engine().jobs.queue(caller.namespace(), &queue).await?;
    let (bytes, _charge) = caller.intake().read("the batch", limits::BATCH_BYTES, &head.headers, body).await?;
    let Batch { jobs, places } = sized_work(bytes.len(), || batch::parse(bytes)).await?;
    match caller.engine().jobs.enqueue_batch(&queue, jobs).await {
        Ok(ids) => reply::json_of_size(StatusCode::ACCEPTED, 16 + 24 * ids.len(), &AcceptedBatch { ids }),
        Err(BatchError::Member(index, bad)) => Err(bad.at(places.of(index)).into()),
        Err(BatchError::Whole(error)) => Err(error.into()),
    }
}
