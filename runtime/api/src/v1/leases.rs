//! Lending jobs to outside processes, and taking their answers.

use std::{ops::RangeInclusive, time::Duration};

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{InQueue, LeaseToken};
use wharfie_model::{
    BadInput,
    attempt::{Outcome, Progress},
    job::Body,
    limits,
    text::without_bom,
    time::{Period, Time},
};

use super::Routes;
use crate::{
    caller::{Caller, Visitor, need::Consume, routes},
    extract::{NoParameters, Path, Query},
    json::{self, Object},
    openapi::RawBytes,
    options::Wait,
    payload::Sent,
    problem::{Problem, Result},
    reply::{self, sized_work},
    view::job::{JobView, job_size},
};

const LENGTHS: RangeInclusive<Period> = Period::seconds(1)..=Period::seconds(24 * 3600);
const LEASES_AT_ONCE: RangeInclusive<usize> = 1..=1_000;
/// Far more than is kept of an error, so that a long stack trace is cut and not refused.
const REPORT_BYTES: usize = 1 << 20;

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(take_leases))
        .routes(routes!(complete_lease))
        .routes(routes!(fail_lease))
        .routes(routes!(extend_lease))
        .routes(routes!(release_lease))
}

/// How long a lease holds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Period")]
struct Length(Duration);

impl Default for Length {
    fn default() -> Self {
        Self(Duration::from_secs(30))
    }
}

impl TryFrom<Period> for Length {
    type Error = BadInput;

    fn try_from(length: Period) -> Result<Self, BadInput> {
        if !LENGTHS.contains(&length) {
            let (shortest, longest) = LENGTHS.into_inner();
            return Err(BadInput::Invalid(format!(
                "a lease cannot hold for {length}; give {shortest} to {longest}, and extend it for longer work"
            )));
        }
        Ok(Self(length.0))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TakeQuery {
    /// The most jobs to take.
    #[param(minimum = 1, maximum = 1000, default = 1)]
    max: Option<usize>,
    /// How long to wait for a first job; at most 5m. By default the answer comes at once.
    #[param(value_type = Option<Period>)]
    wait: Option<Wait>,
    /// How long each lease holds, from 1s to 24h; the default is 30s.
    #[serde(default)]
    #[param(value_type = Option<Period>)]
    duration: Length,
}

#[derive(Serialize, ToSchema)]
struct LeaseList<'a> {
    /// Empty if no job came within `wait`.
    leases: Vec<Lease<'a>>,
}

/// A job on loan.
#[derive(Serialize, ToSchema)]
struct Lease<'a> {
    /// What to answer with.
    token: String,
    /// When the job goes back unless the lease is extended.
    expires_at: Time,
    job: JobView<'a>,
}

/// Take jobs from a queue
///
/// Each is lent to one caller at a time, within the queue's keys, limits and pause. The answer
/// comes as soon as there is one job, after the leases are on disk.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/leases", tag = "leases", params(("queue" = String, Path), TakeQuery),
    responses(
        (status = 200, description = "The leases.", body = LeaseList),
        (status = 409, description = "A worker consumes this queue."),
    ),
)]
async fn take_leases(
    caller: Caller<Consume>,
    Path(queue): Path<String>,
    Query(query): Query<TakeQuery>,
) -> Result<Response> {
    let (most, wait) = (query.max.unwrap_or(1), query.wait.map_or(Duration::ZERO, |wait| wait.0));
    if !LEASES_AT_ONCE.contains(&most) {
        return Err(Problem::invalid(format!("`max` is {most}; give 1 to {}", LEASES_AT_ONCE.end())));
    }
    let InQueue { queue, item: loans } =
        caller.engine().leases.take(caller.namespace(), &queue, most, query.duration.0, wait).await?;
    let size = loans.iter().map(|loan| 128 + job_size(&loan.job.job, &loan.job.fate)).sum();
    let render = move || {
        let leases = loans.iter().map(|loan| Lease {
            token: loan.token.to_string(),
            expires_at: loan.expires_at,
            job: JobView::lent(&queue.name, &loan.job),
        });
        reply::json_of_size(StatusCode::OK, size, &LeaseList { leases: leases.collect() })
    };
    sized_work(size, render).await
}

async fn end(caller: &Visitor, token: LeaseToken, outcome: Outcome) -> Result<StatusCode> {
    caller.engine().leases.end(caller.namespace(), token, outcome).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Complete a leased job
///
/// The body is the result, of up to 32 MiB, and gets its type as a payload does. An empty body is
/// the JSON result `null`.
#[utoipa::path(
    post, path = "/v1/leases/{token}/complete", tag = "leases", params(("token" = String, Path)),
    request_body(content((Option<Value> = "application/json"), (RawBytes = "*/*"))),
    responses(
        (status = 204, description = "The job is done."),
        (status = 409, description = "The lease has expired or been answered, or the job was cancelled."),
    ),
)]
async fn complete_lease(
    caller: Caller<Consume>,
    Path(token): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<StatusCode> {
    let (token, (head, body)) = (token.parse()?, request.into_parts());
    let (bytes, _charge) = caller.intake().read("the result", limits::PAYLOAD_BYTES, &head.headers, body).await?;
    let (size, sent) = (bytes.len(), Sent::new(&head.headers, bytes));
    let result = if size == 0 { Body::json("null") } else { sized_work(size, || sent.checked("result")).await? };
    end(&caller, token, Outcome::Done(result)).await
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Failure {
    /// What went wrong. The first 16 KiB are kept.
    error: Option<String>,
    /// Whether the job is dead at once, with no retry.
    fatal: bool,
}

/// Fail a leased job
///
/// It is retried as its queue says, unless the failure is fatal. A plain-text body is the error.
#[utoipa::path(
    post, path = "/v1/leases/{token}/fail", tag = "leases", params(("token" = String, Path)),
    request_body(content((Option<Failure> = "application/json"), (String = "text/plain"))),
    responses(
        (status = 204, description = "The failure is recorded."),
        (status = 409, description = "The lease has expired or been answered, or the job was cancelled."),
    ),
)]
async fn fail_lease(
    caller: Caller<Consume>,
    Path(token): Path<String>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<StatusCode> {
    let (token, (head, body)) = (token.parse()?, request.into_parts());
    let (bytes, _charge) = caller.intake().read("the body", REPORT_BYTES, &head.headers, body).await?;
    let Failure { error, fatal } = if Sent::new(&head.headers, bytes.clone()).is_meant_as_object() {
        json::optional_object(&bytes, r#"Send {"error": "what went wrong", "fatal": false}, or text/plain"#)?
    } else {
        Failure { error: Some(String::from_utf8_lossy(without_bom(&bytes)).into_owned()), fatal: false }
    };
    let error = error.filter(|error| !error.trim().is_empty());
    let error = error.unwrap_or_else(|| "the outside worker failed the job, and gave no reason".to_owned());
    end(&caller, token, if fatal { Outcome::Fatal(error) } else { Outcome::Retry(error) }).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ExtendQuery {
    /// How long the lease holds from now, from 1s to 24h; the default is 30s.
    #[serde(default)]
    #[param(value_type = Option<Period>)]
    duration: Length,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Heartbeat {
    #[schema(value_type = Option<ProgressReport>)]
    progress: Option<Object<ProgressReport>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProgressReport {
    /// From 0 to 1; anything else is brought into that range.
    fraction: f64,
    /// What the job is doing. The first 1 KiB is kept.
    message: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Extension {
    /// The lease's new end.
    expires_at: Time,
}

/// Extend a lease, and report progress
#[utoipa::path(
    post, path = "/v1/leases/{token}/extend", tag = "leases", params(("token" = String, Path), ExtendQuery),
    request_body = Option<Heartbeat>,
    responses(
        (status = 200, description = "The lease holds.", body = Extension),
        (status = 409, description = "The lease has expired or been answered, or the job was cancelled."),
    ),
)]
async fn extend_lease(
    caller: Caller<Consume>,
    Path(token): Path<String>,
    Query(query): Query<ExtendQuery>,
    request: Request,
) -> Result<Response> {
    let (token, (head, body)) = (token.parse()?, request.into_parts());
    let (bytes, _charge) = caller.intake().read("the body", REPORT_BYTES, &head.headers, body).await?;
    let Heartbeat { progress } =
        json::optional_object(&bytes, r#"Send {"progress": {"fraction": 0.5, "message": "halfway"}}, or no body"#)?;
    let progress = progress.map(|Object(report)| Progress::new(report.fraction, &report.message.unwrap_or_default()));
    let expires_at = caller.engine().leases.extend(caller.namespace(), token, query.duration.0, progress).await?;
    reply::json(StatusCode::OK, &Extension { expires_at })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ReleaseQuery {
    /// The job is due again after this long; by default, at once.
    delay: Option<Period>,
}

/// Give a leased job back, with no attempt spent
#[utoipa::path(
    post, path = "/v1/leases/{token}/release", tag = "leases", params(("token" = String, Path), ReleaseQuery),
    responses(
        (status = 204, description = "The job is back in its queue."),
        (status = 409, description = "The lease has expired or been answered, or the job was cancelled."),
    ),
)]
async fn release_lease(
    caller: Caller<Consume>,
    Path(token): Path<String>,
    Query(query): Query<ReleaseQuery>,
) -> Result<StatusCode> {
    end(&caller, token.parse()?, Outcome::Snooze(query.delay.unwrap_or_default().0)).await
}
