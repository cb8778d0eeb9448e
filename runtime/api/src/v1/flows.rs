//! Jobs with steps: reading the steps and their children, sending signals, and moving to a version.

use axum::{extract::Request, http::StatusCode, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::Signalled;
use wharfie_model::{
    flow::Signal,
    id::JobId,
    job::{Body, Headers},
    limits,
};

use super::{Routes, enqueue::RepeatHeader, jobs};
use crate::{
    caller::{
        Caller,
        need::{Deploy, Enqueue, Read},
        routes,
    },
    extract::{NoParameters, Path, Query},
    idempotency::Keyed,
    openapi::RawBytes,
    paging::{Limit, bad_cursor},
    payload::Sent,
    problem::{Problem, Result},
    reply::{self, sized_work},
    view::{
        flow::{ChildView, StepView},
        job::JobView,
    },
};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_steps))
        .routes(routes!(list_children))
        .routes(routes!(send_signal))
        .routes(routes!(move_job))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ByNumber {
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

impl ByNumber {
    fn start(&self) -> Result<u32> {
        Ok(self.cursor.as_deref().map_or(Ok(0), str::parse).map_err(|_| bad_cursor())?)
    }
}

fn body_bytes<'a>(bodies: impl Iterator<Item = &'a Option<Body>>) -> usize {
    bodies.map(|body| 200 + body.as_ref().map_or(0, |body| body.bytes.len())).sum()
}

#[derive(Serialize, ToSchema)]
struct StepPage<'a> {
    steps: Vec<StepView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<String>,
}

/// List a job's steps
///
/// They come in the order in which they were made. A value over 16 KiB is left out.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/steps", tag = "jobs", params(("id" = JobId, Path), ByNumber),
    responses((status = 200, description = "A page of steps.", body = StepPage)),
)]
async fn list_steps(caller: Caller<Read>, Path(id): Path<String>, Query(page): Query<ByNumber>) -> Result<Response> {
    let steps = caller.engine().jobs.steps(caller.namespace(), id.parse()?, page.start()?, page.limit.0 + 1).await?;
    let size = body_bytes(steps.iter().map(|status| &status.step.value));
    let render = move || {
        let (steps, last) = page.limit.cut(&steps);
        let next = last.map(|last| (last.number + 1).to_string());
        reply::json_of_size(StatusCode::OK, size, &StepPage { steps: steps.iter().map(StepView::of).collect(), next })
    };
    sized_work(size, render).await
}

#[derive(Serialize, ToSchema)]
struct ChildPage<'a> {
    children: Vec<ChildView<'a>>,
    /// The cursor of the next page; null on the last.
    next: Option<String>,
}

/// List the children that a step awaits
///
/// They come in the order in which they were added. A page of large results is cut short.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/steps/{number}/children", tag = "jobs",
    params(("id" = JobId, Path), ("number" = u32, Path), ByNumber),
    responses((status = 200, description = "A page of children.", body = ChildPage)),
)]
async fn list_children(
    caller: Caller<Read>,
    Query(page): Query<ByNumber>,
    Path((id, step)): Path<(String, String)>,
) -> Result<Response> {
    let step = step.parse().map_err(|_| Problem::invalid("the step is not a number; give the `number` of a step"))?;
    let (jobs, start) = (&caller.engine().jobs, page.start()?);
    let (children, total) = jobs.children(caller.namespace(), id.parse()?, step, start, page.limit.0).await?;
    let end = start as usize + children.len();
    let next = (!children.is_empty() && end < total as usize).then(|| end.to_string());
    let size = body_bytes(children.iter().map(|child| &child.result));
    let render = move || {
        let children = children.iter().map(ChildView::of).collect();
        reply::json_of_size(StatusCode::OK, size, &ChildPage { children, next })
    };
    sized_work(size, render).await
}

#[derive(Serialize, ToSchema)]
struct AcceptedSignal {
    outcome: SignalOutcome,
}

/// Whether the signal was `delivered` to a job that waited for it, is `kept` until the job does, or is
/// a `repeat` of a request with its `Idempotency-Key`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum SignalOutcome {
    Delivered,
    Kept,
    Repeat,
}

/// Send a job a signal
///
/// The body is the signal's payload, of up to 1 MiB. A signal that the job does not wait for yet is
/// kept; each wait takes the oldest one of its name.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/signals/{name}", tag = "jobs",
    params(("id" = JobId, Path), ("name" = String, Path), RepeatHeader),
    request_body(content((Option<Value> = "application/json"), (RawBytes = "*/*"))),
    responses(
        (status = 202, description = "The signal is stored.", body = AcceptedSignal),
        (status = 409, description = "The job has finished, or 1,000 signals are kept for it already."),
        (status = 422, description = "The `Idempotency-Key` was first sent to this job with another signal."),
    ),
)]
async fn send_signal(
    caller: Caller<Enqueue>,
    Path((id, name)): Path<(String, String)>,
    _: Query<NoParameters>,
    request: Request,
) -> Result<Response> {
    let (id, (head, body)) = (id.parse()?, request.into_parts());
    let keyed = Keyed::of(&head, &Headers::new())?;
    let (bytes, _charge) = caller.intake().read("the signal", limits::SIGNAL_BYTES, &head.headers, body).await?;
    let (size, sent) = (bytes.len(), Sent::new(&head.headers, bytes));
    let check = move || {
        let signal = Signal::new(&name, sent.checked("signal")?)?;
        keyed.map(|keyed| keyed.with_signal(&signal)).transpose().map(|idempotency| (signal, idempotency))
    };
    let (signal, idempotency) = sized_work(size, check).await?;
    let outcome = match caller.engine().jobs.signal(caller.namespace(), id, signal, idempotency).await? {
        Signalled::Delivered => SignalOutcome::Delivered,
        Signalled::Kept => SignalOutcome::Kept,
        Signalled::Repeat => SignalOutcome::Repeat,
    };
    reply::json(StatusCode::ACCEPTED, &AcceptedSignal { outcome })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct MoveQuery {
    /// The version of its worker; the active one by default.
    to: Option<u32>,
}

/// Move a job in mid-flow to another version
///
/// Its next run is on that version, and recalls its steps by name. Move a dead job before retrying it.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/move", tag = "jobs", params(("id" = JobId, Path), MoveQuery),
    responses(
        (status = 200, description = "The job, as it now stands.", body = JobView),
        (status = 409, description = "It has no steps, or is done."),
    ),
)]
async fn move_job(caller: Caller<Deploy>, Path(id): Path<String>, Query(query): Query<MoveQuery>) -> Result<Response> {
    let id = id.parse()?;
    caller.engine().jobs.move_to(caller.namespace(), id, query.to).await?;
    jobs::show_changed(&caller, StatusCode::OK, id).await
}
