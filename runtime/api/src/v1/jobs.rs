//! Reading jobs.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{Error, JobRecord, JobStatus};
use wharfie_model::{
    id::JobId,
    life::{Fate, Finished},
    time::Period,
    token::Action,
};

use super::Routes;
use crate::{
    caller::{Caller, Visitor, need::Read, routes},
    extract::{NoParameters, Path, Query},
    filter::ListQuery,
    openapi::RawBytes,
    options::Wait,
    problem::{Problem, Result},
    reply::{self, sized_work},
    view::job::{JobView, attempt_size, job_size, record_size},
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(get_payload))
        .routes(routes!(get_result))
}

/// Answers with all of one job.
async fn show(status: StatusCode, job: JobStatus<JobRecord>) -> Result<Response> {
    let size = record_size(&job.item);
    sized_work(size, move || reply::json_of_size(status, size, &JobView::whole(&job))).await
}

/// Answers with a job that this request has just made or changed. Its contents are for a token that may read.
pub async fn show_changed(caller: &Visitor, status: StatusCode, id: JobId) -> Result<Response> {
    match caller.engine().jobs.get(caller.namespace(), id, None).await {
        Ok(job) if caller.may(Action::Read) => show(status, job).await,
        Ok(job) => {
            let size = record_size(&job.item);
            sized_work(size, move || reply::json(status, &JobView::whole(&job).without_contents())).await
        }
        // The usual remedy is to try again, which could run a job twice.
        Err(Error::Store(_)) => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!(
                "the action was carried out, but the database then failed to give {id}; read it, and repeat nothing"
            ),
        )),
        Err(error) => Err(error.into()),
    }
}

#[derive(Serialize, ToSchema)]
struct JobPage<'a> {
    jobs: Vec<JobView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<String>,
}

/// List jobs
///
/// Unfinished jobs come first, in line; then finished ones, latest first. With `tag`, the newest
/// come first. A search by `error`, `since` or `until` may give a short or empty page that has a `next`.
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs", params(ListQuery),
    responses((status = 200, description = "A page of jobs.", body = JobPage)),
)]
async fn list_jobs(caller: Caller<Read>, Query(query): Query<ListQuery>) -> Result<Response> {
    let after = query.cursor.as_deref().map(str::parse).transpose()?;
    let page = caller.engine().jobs.list(caller.namespace(), query.filter(), after, query.limit.0).await?;
    let size = page.jobs.iter().map(|found| job_size(&found.item.job, &found.item.fate)).sum();
    let render = move || {
        let jobs = page.jobs.iter().map(JobView::listed).collect();
        reply::json_of_size(StatusCode::OK, size, &JobPage { jobs, next: page.next.map(|next| next.to_string()) })
    };
    sized_work(size, render).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct WaitQuery {
    /// How long to wait for the job to end before answering; at most 5m.
    #[param(value_type = Option<Period>)]
    wait: Option<Wait>,
    /// Leaves out a payload or a result over 256 KiB. It does not go with `wait`.
    #[serde(default)]
    brief: bool,
}

/// Show a job
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = JobId, Path), WaitQuery),
    responses((status = 200, description = "The job, whether or not it has ended.", body = JobView)),
)]
async fn get_job(caller: Caller<Read>, Path(id): Path<String>, Query(query): Query<WaitQuery>) -> Result<Response> {
    let (jobs, id) = (&caller.engine().jobs, id.parse()?);
    if !query.brief {
        return show(StatusCode::OK, jobs.get(caller.namespace(), id, query.wait.map(|wait| wait.0)).await?).await;
    }
    if query.wait.is_some() {
        return Err(Problem::invalid("both `brief` and `wait` are given; keep one"));
    }
    let (job, attempts) = jobs.get_brief(caller.namespace(), id).await?;
    let size = job_size(&job.item.job, &job.item.fate) + attempts.iter().map(attempt_size).sum::<usize>();
    sized_work(size, move || reply::json_of_size(StatusCode::OK, size, &JobView::brief(&job, &attempts))).await
}

/// Download a job's payload
#[utoipa::path(
    get, path = "/v1/jobs/{id}/payload", tag = "jobs", params(("id" = JobId, Path)),
    responses((status = 200, description = "The bytes, as their own type.", body = RawBytes, content_type = "*/*")),
)]
async fn get_payload(caller: Caller<Read>, Path(id): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let job = caller.engine().jobs.get(caller.namespace(), id.parse()?, None).await?.item.job;
    Ok(reply::download(&job.payload.content_type, job.payload.bytes.clone()))
}

/// Download a job's result
#[utoipa::path(
    get, path = "/v1/jobs/{id}/result", tag = "jobs", params(("id" = JobId, Path)),
    responses(
        (status = 200, description = "The bytes, as their own type.", body = RawBytes, content_type = "*/*"),
        (status = 404, description = "There is no such job, or it is not done."),
    ),
)]
async fn get_result(caller: Caller<Read>, Path(id): Path<String>, _: Query<NoParameters>) -> Result<Response> {
    let id: JobId = id.parse()?;
    let (state, remedy) = match caller.engine().jobs.get(caller.namespace(), id, None).await?.item.fate {
        Fate::Finished(Finished { result: Some(body), .. }) => {
            return Ok(reply::download(&body.content_type, body.bytes));
        }
        Fate::Finished(end) => (end.state, format!("GET /v1/jobs/{id} shows its error")),
        Fate::Unfinished(standing) => (standing.state, format!("wait for it with GET /v1/jobs/{id}?wait=30s")),
    };
    Err(Problem::not_found(format!("job {id} has no result, since it is {state}; {remedy}")))
}
