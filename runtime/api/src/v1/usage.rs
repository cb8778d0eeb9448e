//! What workers have used, and the series behind charts.

use axum::{http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::usage::{Subject, UsagePart, UsageQuery, UsageReport};
use wharfie_model::{
    name::Name,
    time::Time,
    usage::{Breakdown, Window, Work},
};

use super::Routes;
use crate::{
    caller::{Caller, need::Read, routes},
    extract::Query,
    problem::{Problem, Result},
    reply,
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_usage)).routes(routes!(get_all_usage)).routes(routes!(get_activity))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Hours {
    /// Hours that start at this time or later count. The default is the start of the month, in UTC.
    #[param(inline)]
    from: Option<Time>,
    /// Hours that start before this time count. The default is now.
    #[param(inline)]
    to: Option<Time>,
    /// Gives each hour, or each day in UTC, an entry of its own.
    #[param(inline)]
    by: Option<Breakdown>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Usage)]
struct UsageView {
    /// The start of the first hour that counts.
    from: Time,
    /// The end of the last.
    to: Time,
    /// By namespace, then by time. What used nothing has no entry.
    usage: Vec<NamespaceUsage>,
}

#[derive(Serialize, ToSchema)]
struct NamespaceUsage {
    namespace: Name,
    /// Tells it from other namespaces that have had its name; null for `default`.
    created_at: Option<Time>,
    /// Whether it has been deleted since.
    deleted: bool,
    /// The start of the entry's first hour.
    start: Time,
    #[serde(flatten)]
    total: Used,
    /// The most that it stored.
    peak_stored_bytes: u64,
    /// The sum of each hour's peak of stored bytes.
    stored_byte_hours: u64,
    workers: Vec<WorkerUsage>,
}

#[derive(Serialize, ToSchema)]
struct WorkerUsage {
    /// Null for the queues that outside workers consume.
    worker: Option<String>,
    #[serde(flatten)]
    used: Used,
}

#[derive(Serialize, ToSchema)]
struct Used {
    /// Jobs that ended done or dead, and replies that were given.
    jobs: u64,
    attempts: u64,
    /// Attempts that failed, trapped or timed out.
    failures: u64,
    cpu_seconds: f64,
    bytes_in: u64,
    bytes_out: u64,
}

impl From<Work> for Used {
    fn from(Work { jobs, attempts, failures, cpu_micros, bytes_in, bytes_out }: Work) -> Self {
        Self { jobs, attempts, failures, cpu_seconds: cpu_micros as f64 / 1e6, bytes_in, bytes_out }
    }
}

impl From<UsagePart> for NamespaceUsage {
    fn from(UsagePart { owner, is_deleted, start, used }: UsagePart) -> Self {
        let of_worker = |(name, work): (String, Work)| WorkerUsage {
            worker: Some(name).filter(|name| !name.is_empty()),
            used: work.into(),
        };
        Self {
            namespace: owner.namespace,
            created_at: owner.created_at,
            deleted: is_deleted,
            start,
            total: used.total().into(),
            peak_stored_bytes: used.stored.values().copied().max().unwrap_or(0),
            stored_byte_hours: used.stored.values().sum(),
            workers: used.workers.into_iter().map(of_worker).collect(),
        }
    }
}

impl From<Hours> for UsageQuery {
    fn from(Hours { from, to, by }: Hours) -> Self {
        Self { from, to, by }
    }
}

fn usage_reply(UsageReport { hours, parts }: UsageReport) -> Result<Response> {
    let usage = parts.into_iter().map(NamespaceUsage::from).collect();
    reply::json(StatusCode::OK, &UsageView { from: hours.start, to: hours.end, usage })
}

/// Read a namespace's usage
///
/// It is summed over all nodes, and kept by the hour for 400 days. Other nodes' part is up to 5 seconds old.
#[utoipa::path(
    get, path = "/v1/usage", tag = "usage", params(Hours),
    responses((status = 200, description = "What its workers used, deleted ones too.", body = UsageView)),
)]
async fn get_usage(caller: Caller<Read>, Query(hours): Query<Hours>) -> Result<Response> {
    caller.check_unlimited("usage")?;
    usage_reply(caller.engine().usage.report(Some(caller.namespace()), hours.into()).await?)
}

/// Read every namespace's usage
#[utoipa::path(
    get, path = "/v1/usage/all", tag = "usage", params(Hours),
    responses((status = 200, description = "What each namespace used, deleted ones too.", body = UsageView)),
)]
async fn get_all_usage(caller: Caller, Query(hours): Query<Hours>) -> Result<Response> {
    usage_reply(caller.engine().usage.report(None, hours.into()).await?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Series {
    /// How far back it reaches. The default is `1h`.
    #[param(inline)]
    over: Option<Window>,
    /// One queue, in place of the whole namespace.
    queue: Option<String>,
    /// One worker's queues and reply hooks, in place of the whole namespace.
    worker: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Activity)]
struct ActivityView {
    over: Window,
    /// The time between points.
    step_seconds: u64,
    /// Oldest first. The last is still filling.
    points: Vec<ActivityPoint>,
}

#[derive(Serialize, ToSchema)]
struct ActivityPoint {
    /// The start of its step.
    at: Time,
    /// Jobs that were accepted.
    added: u64,
    /// Jobs that ended with a result, and replies that were given.
    done: u64,
    /// Attempts that failed.
    failed: u64,
    /// Jobs that became dead letters.
    dead: u64,
    /// The most jobs that were seen to be ready, running or blocked.
    backlog: u64,
    /// The mean seconds from falling due to starting; null if none started.
    wait_seconds: Option<f64>,
}

/// Read activity over time
#[utoipa::path(
    get, path = "/v1/activity", tag = "usage", params(Series),
    responses((status = 200, description = "The series, summed over all nodes.", body = ActivityView)),
)]
async fn get_activity(caller: Caller<Read>, Query(Series { over, queue, worker }): Query<Series>) -> Result<Response> {
    let subject = match (&queue, &worker) {
        (None, None) => {
            caller.check_unlimited("activity that names no queue or worker")?;
            Subject::Namespace
        }
        (Some(queue), None) => Subject::Queue(queue),
        (None, Some(worker)) => Subject::Worker(worker),
        (Some(_), Some(_)) => return Err(Problem::invalid("the query names a queue and a worker; keep one of them")),
    };
    let over = over.unwrap_or_default();
    let points = caller.engine().usage.activity(caller.namespace(), subject, over).await?.into_iter();
    let points = points.map(|(at, point)| ActivityPoint {
        at,
        added: point.added,
        done: point.done,
        failed: point.failed,
        dead: point.dead,
        backlog: point.backlog,
        wait_seconds: point.mean_wait().map(|wait| wait.as_secs_f64()),
    });
    let view = ActivityView { over, step_seconds: over.step().0.as_secs(), points: points.collect() };
    reply::json(StatusCode::OK, &view)
}
