//! The OpenAPI file, and Swagger UI to explore it with. Nothing is loaded from elsewhere.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use utoipa::openapi::OpenApi;
use utoipa_swagger_ui::Config;

use crate::{
    problem::{Problem, Result},
    reply,
};

const SPEC_PATH: &str = "/openapi.json";
const EXPLORER_PATH: &str = "/docs/";

pub fn routes(spec: OpenApi) -> Router {
    let spec = Arc::new(spec);
    Router::new()
        .route("/docs", get(async || Redirect::temporary(EXPLORER_PATH)))
        .route(EXPLORER_PATH, get(explorer_file))
        .route("/docs/{file}", get(explorer_file))
        .route(SPEC_PATH, get(async move || reply::json(StatusCode::OK, &*spec)))
}

async fn explorer_file(uri: Uri) -> Result<Response> {
    let config = Config::from(SPEC_PATH).validator_url("none").use_base_layout();
    let name = uri.path().trim_start_matches(EXPLORER_PATH);
    let file = utoipa_swagger_ui::serve(name, Arc::new(config)).map_err(Problem::internal)?;
    let file = file.ok_or_else(|| Problem::no_route(uri.path()))?;
    let mut response = ([(header::CONTENT_TYPE, file.content_type)], file.bytes).into_response();
    if file.gzpipped {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    Ok(response)
}
