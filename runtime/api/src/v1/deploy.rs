//! Uploading a worker: a bare component, or a form with a manifest beside it.

use std::convert::Infallible;

use axum::{
    extract::Request,
    http::{StatusCode, header},
    response::Response,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use utoipa::{IntoParams, ToSchema};
use wharfie_engine::{Upload, access::check_reaches};
use wharfie_model::{limits, name::Name, quoted, rollout::Percent, text, token::Noun};

use super::Routes;
use crate::{
    caller::{Caller, need::Deploy, routes},
    extract::{Path, Query},
    openapi::RawBytes,
    problem::{Problem, Result},
    reply,
    view::worker::WorkerView,
};

/// Both parts at their limits, with room for the form's own framing.
const FORM_BYTES: usize = limits::COMPONENT_BYTES + 2 * limits::MANIFEST_BYTES;
const FORM_REMEDY: &str = "send one part named `component`, and at most one named `manifest`";

pub fn routes() -> Routes {
    Routes::default().routes(routes!(deploy))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeployQuery {
    /// Makes every check, and changes nothing.
    #[serde(default)]
    dry_run: bool,
    /// Keeps the active version, and gives this one that share of the jobs and replies.
    #[param(inline)]
    rollout: Option<Percent>,
}

#[derive(ToSchema)]
struct WorkerFiles {
    /// The WebAssembly component.
    #[schema(value_type = RawBytes)]
    component: Bytes,
    /// A `wharfie.toml` in place of the embedded one.
    manifest: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Deployment<'a> {
    #[serde(flatten)]
    worker: WorkerView<'a>,
    /// False if the component and manifest were already a version.
    new_version: bool,
    dry_run: bool,
}

/// Deploy a worker
///
/// The body is a component of up to 256 MiB, or a form. The name in the path wins over the
/// manifest's. Running attempts finish on the version that they began on.
#[utoipa::path(
    put, path = "/v1/workers/{name}", tag = "workers", params(("name" = String, Path), DeployQuery),
    request_body(content((RawBytes = "application/wasm"), (WorkerFiles = "multipart/form-data"))),
    responses(
        (status = 200, description = "A known version is active, or this was a dry run.", body = Deployment),
        (status = 201, description = "A new version is active, or is being rolled out.", body = Deployment),
        (status = 409, description = "It takes another worker's queue, drops one with unfinished jobs, or cannot be rolled out."),
    ),
)]
async fn deploy(
    caller: Caller<Deploy>,
    Path(name): Path<String>,
    Query(DeployQuery { dry_run, rollout }): Query<DeployQuery>,
    request: Request,
) -> Result<Response> {
    let name: Name = name.parse()?;
    check_reaches(Noun::Worker, &name)?;
    let (head, body) = request.into_parts();
    let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = match content_type.map(multer::parse_boundary) {
        Some(Err(error @ multer::Error::NoBoundary)) => return Err(bad_form(error)),
        other => other.and_then(Result::ok),
    };
    let (what, limit) =
        if boundary.is_some() { ("the form", FORM_BYTES) } else { ("the component", limits::COMPONENT_BYTES) };
    let (bytes, _charge) = caller.intake().read(what, limit, &head.headers, body).await?;
    let WorkerFiles { component, manifest } = match boundary {
        None => WorkerFiles { component: bytes, manifest: None },
        Some(boundary) => {
            let splitting = tokio::task::spawn_blocking(|| Handle::current().block_on(split_form(bytes, boundary)));
            splitting.await.map_err(Problem::internal)??
        }
    };

    let upload = Upload { component, manifest, dry_run, rollout };
    let deployed = caller.engine().workers.deploy(caller.namespace(), &name, upload).await?;
    let new_version = deployed.is_new_version;
    let status = if new_version && !dry_run { StatusCode::CREATED } else { StatusCode::OK };
    let worker = WorkerView::of(&deployed.worker, caller.public_url());
    reply::json(status, &Deployment { worker, new_version, dry_run })
}

async fn split_form(form: Bytes, boundary: String) -> Result<WorkerFiles> {
    let mut parts = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(form)]), boundary);
    let (mut component, mut manifest) = (None, None);
    while let Some(part) = parts.next_field().await.map_err(bad_form)? {
        let slot = match part.name().unwrap_or_default() {
            "component" if component.is_none() => &mut component,
            "manifest" if manifest.is_none() => &mut manifest,
            name => return Err(bad_form(format_args!("it has an unknown or repeated part {}", quoted(name)))),
        };
        *slot = Some(part.bytes().await.map_err(bad_form)?);
    }
    Ok(WorkerFiles {
        component: component.ok_or_else(|| bad_form("it has no component"))?,
        manifest: manifest.map(|bytes| text::read("the manifest", &bytes).map(str::to_owned)).transpose()?,
    })
}

fn bad_form(cause: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("the form cannot be used: {cause}; {FORM_REMEDY}"))
}
