//! The page that a provider sends a customer back to, once they have given or refused consent.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use wharfie_engine::{Authorized, Engine, Error};

use super::{Lobby, Routes};
use crate::{extract::Query, problem::Problem, reply};

/// Providers' descriptions can run to paragraphs.
const SHOWN_CHARACTERS: usize = 1000;
const TRY_AGAIN: &str = "To try again, ask whoever sent you the link for a new one.";

pub fn routes() -> Routes {
    Routes::default().routes(routes!(oauth_callback))
}

/// Providers add parameters of their own, which are ignored.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Answer {
    /// The link's.
    state: Option<String>,
    /// What the provider gives for consent.
    code: Option<String>,
    /// Why there is no code.
    error: Option<String>,
    /// More about that.
    error_description: Option<String>,
}

/// Take a provider's answer to a consent link
///
/// This is the redirect URI to register with a provider. The answer is a page of plain text.
#[utoipa::path(
    get, path = "/oauth/callback", tag = "connections", params(Answer),
    responses(
        (status = 200, description = "The connection is authorised.", body = String, content_type = "text/plain"),
        (status = 400, description = "The link is not valid, or consent was declined.", body = String, content_type = "text/plain"),
        (status = 502, description = "The provider gave no tokens.", body = String, content_type = "text/plain"),
        (status = 503, description = "The server cannot take the consent now.", body = String, content_type = "text/plain"),
    ),
)]
async fn oauth_callback(State(lobby): State<Arc<Lobby>>, answer: Result<Query<Answer>, Problem>) -> Response {
    let taken = match answer {
        Ok(Query(answer)) => take(&lobby.engine, answer).await,
        Err(problem) => Err((problem.status, problem.detail)),
    };
    match taken {
        Ok(Authorized { connection, upstream }) => page(
            StatusCode::OK,
            format!(
                "Authorised\n\nConnection \"{connection}\" now has access to \"{upstream}\". You can close this page.\n"
            ),
        ),
        Err((status, cause)) => page(status, format!("Not authorised\n\nCause: {cause}\n\n{TRY_AGAIN}\n")),
    }
}

async fn take(engine: &Engine, answer: Answer) -> Result<Authorized, (StatusCode, String)> {
    match answer {
        // Checking the state first keeps strangers from putting their words on this page.
        Answer { state: Some(state), error: Some(error), error_description, .. } => {
            engine.consents.decline(&state).await.map_err(for_customer)?;
            let said = error_description.map_or_else(|| error.clone(), |more| format!("{error}: {more}"));
            let shown = said.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
            Err((
                StatusCode::BAD_REQUEST,
                format!("the provider answered {}", String::from_iter(shown.take(SHOWN_CHARACTERS))),
            ))
        }
        Answer { state: Some(state), code: Some(code), .. } => {
            engine.consents.redeem(&state, &code).await.map_err(for_customer)
        }
        _ => Err((StatusCode::BAD_REQUEST, "the address lacks the `state` and the `code` that a provider adds".into())),
    }
}

/// What is wrong with the server is for its log.
fn for_customer(error: Error) -> (StatusCode, String) {
    match error {
        Error::Gone(cause) => (StatusCode::BAD_REQUEST, cause),
        Error::Bad(cause) => (StatusCode::BAD_GATEWAY, cause.to_string()),
        other => {
            tracing::error!("cannot take a customer's consent: {other}");
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the server cannot take the consent at the moment; its log says why".into(),
            )
        }
    }
}

/// Plain text, so nothing that a provider says can become markup.
fn page(status: StatusCode, text: String) -> Response {
    let mut response = reply::typed(status, "text/plain; charset=utf-8", text);
    let headers = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
