//! Hooks: a request from anyone is stored as a job, and then answered.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    response::Response,
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use wharfie_engine::{Error, InQueue, Submission};
use wharfie_model::{hook::Verify, id::JobId, job::JobOptions, limits};

use super::{Lobby, Routes};
use crate::{
    extract::Path,
    headers,
    namespace::Namespace,
    openapi::RawBytes,
    payload::Sent,
    problem::{Problem, Result},
    reply::{self, sized_work},
};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(call_hook))
}

#[derive(Serialize, ToSchema)]
struct Receipt {
    /// The job that holds the request.
    id: JobId,
}

/// Call a hook
///
/// The body is the job's payload, of up to 32 MiB. The job's headers are the request's, less
/// credentials and hop-by-hop ones, plus `:method` and any `:query`.
#[utoipa::path(
    method(post, put), path = "/hooks/{worker}/{hook}", tag = "hooks",
    params(("worker" = String, Path), ("hook" = String, Path)),
    request_body(content((Option<Value> = "application/json"), (RawBytes = "*/*"))),
    responses((status = 200, description = "The request is stored.", body = Receipt)),
)]
async fn call_hook(
    State(lobby): State<Arc<Lobby>>,
    Path((worker, hook)): Path<(String, String)>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let namespace = Namespace::of(&head.extensions);
    let InQueue { queue, item } = lobby.engine.jobs.hook(namespace.name(), &worker, &hook).await.map_err(discreet)?;
    // A new way to verify must not compile until it is checked here.
    let Verify::None = item.verify;

    let (bytes, _charge) = lobby.intake.read("the body", limits::PAYLOAD_BYTES, &head.headers, body).await?;
    let (size, sent) = (bytes.len(), Sent::new(&head.headers, bytes));
    let payload = sized_work(size, || Ok::<_, Problem>(sent.unchecked())).await?;
    let options = JobOptions { headers: headers::of_hook(&head), ..JobOptions::default() };
    let submission = Submission { payload, options, idempotency: None, wait: None };
    let accepted = lobby.engine.jobs.enqueue(queue, submission).await.map_err(discreet)?;
    reply::json(StatusCode::OK, &Receipt { id: accepted.job.item.job.id })
}

/// Keeps the status, but drops the engine's words: they suggest names and quote the database.
fn discreet(error: Error) -> Problem {
    let detail = match error {
        Error::Bad(bad) => return bad.into(),
        Error::NotFound(_) => "there is no such hook; check the address with whoever runs this server",
        _ => "the server could not confirm that the request is stored; send it again later",
    };
    Problem::new(Problem::from(error).status, detail)
}

#[cfg(test)]
mod tests {
    use wharfie_engine::StoreError;

    use super::*;

    #[test]
    fn a_stranger_learns_the_status_of_a_failure_but_not_its_cause() {
        let cause = || "db.internal".to_owned();
        for (error, status) in [
            (Error::NotFound(cause()), 404),
            (Error::Internal(cause()), 500),
            (StoreError::Unavailable(cause()).into(), 503),
            (StoreError::Full(cause()).into(), 507),
        ] {
            let problem = discreet(error);
            assert_eq!(problem.status, status);
            assert!(!problem.detail.contains(&cause()), "{problem:?}");
        }
    }
}
