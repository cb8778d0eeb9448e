//! Users' bytes, as files. They lose their own type, so that no browser runs them as part of this origin.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

use super::{api_path, show, state};
use crate::{
    api::{Problem, Result},
    visit::Visit,
};

pub async fn of_job(visit: Visit) -> Response {
    let reply = match visit.path.get("part") {
        part @ ("payload" | "result") => {
            visit.api.send("GET", &format!("{}/{part}", api_path("jobs", visit.path.get("job"))), None).await
        }
        _ => {
            Err(Problem::new(StatusCode::NOT_FOUND, "A job has a payload and a result to download, and nothing else."))
        }
    };
    as_file(&visit, reply).await
}

pub async fn of_state(visit: Visit) -> Response {
    as_file(&visit, state::read(&visit).await).await
}

async fn as_file(visit: &Visit, reply: Result<Response>) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, "attachment")];
    match reply {
        Ok(reply) => (headers, reply.into_body()).into_response(),
        Err(problem) => show(visit, Err(problem)).await,
    }
}
