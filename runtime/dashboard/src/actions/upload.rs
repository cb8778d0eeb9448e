//! Deploying from a form. The component passes through to the API as it arrives, within the API's own budget.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{body::Body, http::header, response::Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use maud::{Markup, html};
use multer::{Field, Multipart};
use serde::Deserialize;

use super::conclude;
use crate::{
    api::{Problem, Result, json_of},
    cookies::{Notice, random_proof},
    guard::{FORM_PATIENCE, Fields, PROOF},
    links::{self, segment},
    shapes::Need,
    visit::Visit,
};

/// What may be read before the component begins: the largest manifest, and as much again.
const HEAD_BYTES: usize = 2 << 20;

/// The form, for a new version of `worker` or for a worker of any name. The component is its last field.
pub fn upload_form(visit: &Visit, worker: Option<&str>) -> Option<Markup> {
    let is_offered = visit.caller.may(Need::Deploy) && visit.caller.reaches("worker", worker.unwrap_or_default());
    is_offered.then(|| {
        html! {
            form.fields method="post" action=(visit.link("/deploy", &[])) enctype="multipart/form-data" {
                input type="hidden" name=(PROOF) value=(visit.proof);
                @if let Some(worker) = worker {
                    input type="hidden" name="worker" value=(worker);
                    label {
                        "Share of jobs"
                        select name="rollout" {
                            option value="" { "All, at once" }
                            @for share in [1, 5, 10, 25, 50] { option value=(share) { (share) "%, as a rollout" } }
                        }
                    }
                } @else {
                    label { "Name" input name="worker" required maxlength="128" autocomplete="off"; }
                }
                label.file { "Manifest, if not embedded" input type="file" name="manifest" accept=".toml"; }
                label.file { "Component" input type="file" name="component" accept=".wasm" required; }
                button.primary { "Deploy" }
            }
        }
    })
}

pub async fn deploy(visit: Visit, body: Body) -> Response {
    match pass_on(&visit, body).await {
        Ok((worker, notice)) => conclude(&visit, &visit.link_to("workers", &worker), Ok(notice)).await,
        Err(problem) => conclude(&visit, &visit.link("/workers", &[]), Err(problem)).await,
    }
}

async fn pass_on(visit: &Visit, body: Body) -> Result<(String, Notice)> {
    let content_type = visit.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(bad_form)?;
    let allowance = Arc::new(AtomicUsize::new(HEAD_BYTES));
    let mut form = Multipart::new(rationed(body, allowance.clone()), boundary);
    let head = tokio::time::timeout(FORM_PATIENCE, read_head(&mut form)).await;
    let (fields, component) = head.map_err(|_| bad_form("it did not arrive in time"))??;
    fields.check_proof(&visit.headers, &visit.proof)?;
    allowance.store(usize::MAX, Relaxed);

    let (worker, boundary) = (fields.get("worker").trim(), random_proof());
    if worker.is_empty() {
        return Err(bad_form("it names no worker"));
    }
    let opening = |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    let start = match fields.get("manifest") {
        "" => opening("component"),
        manifest => format!("{}{manifest}\r\n{}", opening("manifest"), opening("component")),
    };
    let text = |text: String| stream::iter([Ok(Bytes::from(text))]);
    let body = Body::from_stream(text(start).chain(component).chain(text(format!("\r\n--{boundary}--\r\n"))));
    let share = fields.get("rollout");
    let target = links::with_query(&format!("/v1/workers/{}", segment(worker)), &[("rollout", share)]);
    let content_type = format!("multipart/form-data; boundary={boundary}");
    let reply = visit.api.send("PUT", &target, Some((&content_type, body))).await?;

    #[derive(Deserialize)]
    struct Deployment {
        version: u32,
    }
    let Deployment { version } = json_of(reply).await?;
    let text = match share {
        "" => format!("Version {version} of {worker} is active."),
        _ => format!("The upload now takes {share}% of the jobs of {worker}."),
    };
    Ok((worker.to_owned(), Notice { text, value: None }))
}

/// The body, for as long as the `allowance` lasts, with a pause after each chunk. Without that the parser
/// buffers all that has arrived, and may take a first chunk that comes with the end for a broken form.
fn rationed(body: Body, allowance: Arc<AtomicUsize>) -> impl Stream<Item = Result<Bytes, axum::Error>> {
    body.into_data_stream().flat_map(move |chunk| {
        let size = chunk.as_ref().map_or(0, Bytes::len);
        let is_allowed = allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(size)).is_ok();
        let chunk = if is_allowed { chunk } else { Err(axum::Error::new("over 2 MiB come before the component")) };
        stream::iter([chunk]).chain(stream::once(tokio::task::yield_now()).flat_map(|()| stream::empty()))
    })
}

async fn read_head(form: &mut Multipart<'static>) -> Result<(Fields, Field<'static>)> {
    let mut fields = Fields::default();
    while let Some(field) = form.next_field().await.map_err(bad_form)? {
        let name = field.name().unwrap_or_default().to_owned();
        if name == "component" {
            return Ok((fields, field));
        }
        let text = String::from_utf8(field.bytes().await.map_err(bad_form)?.into());
        fields.0.push((name, text.map_err(|_| bad_form("its manifest is not saved as UTF-8 text"))?));
    }
    Err(bad_form("it has no component"))
}

fn bad_form(cause: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!(
        "the form cannot be used: {cause}; choose a .wasm component, and a manifest of up to 1 MiB"
    ))
}
