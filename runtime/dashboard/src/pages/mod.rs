//! The pages, one file for each noun.

mod activity;
mod audit;
mod bridges;
mod connections;
mod downloads;
mod errors;
mod hooks;
mod job;
mod jobs;
mod namespaces;
mod nodes;
mod overview;
mod queues;
mod rollout;
mod schedules;
mod secrets;
mod state;
mod timeline;
mod tokens;
mod usage;
mod workers;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;

use crate::{
    Routes, Site,
    api::{Problem, Result},
    links::{self, PREFIX},
    parts::layout::{self, Page},
    visit::Visit,
};

/// How many rows a page of a list has.
const ROWS: &str = "50";

type Render = for<'a> fn(&'a Visit) -> BoxFuture<'a, Result<Page>>;

fn page(render: Render) -> MethodRouter<Arc<Site>> {
    get(move |visit: Visit| async move { show(&visit, render(&visit).await).await })
}

async fn show(visit: &Visit, page: Result<Page>) -> Response {
    layout::respond(visit, page.unwrap_or_else(|problem| Page::of_problem(&problem, &visit.link("", &[])))).await
}

pub fn routes() -> Routes {
    let first = page(|visit| overview::show(visit).boxed());
    let missing =
        page(|_| async { Err(Problem::new(StatusCode::NOT_FOUND, "The dashboard has no such page.")) }.boxed());
    let pages = [
        ("", first.clone()),
        ("/", first.clone()),
        ("/find", get(find)),
        ("/queues", page(|visit| queues::list(visit).boxed())),
        ("/queues/{queue}", page(|visit| queues::show(visit).boxed())),
        ("/jobs", page(|visit| jobs::list(visit).boxed())),
        ("/jobs/{job}", page(|visit| job::show(visit).boxed())),
        ("/jobs/{job}/{part}", get(downloads::of_job)),
        ("/errors", page(|visit| errors::list(visit).boxed())),
        ("/workers", page(|visit| workers::list(visit).boxed())),
        ("/workers/{worker}", page(|visit| workers::show(visit).boxed())),
        ("/hooks", page(|visit| hooks::list(visit).boxed())),
        ("/hooks/{worker}/{hook}", page(|visit| hooks::show(visit).boxed())),
        ("/schedules", page(|visit| schedules::list(visit).boxed())),
        ("/connections", page(|visit| connections::list(visit).boxed())),
        ("/connections/{connection}", page(|visit| connections::show(visit).boxed())),
        ("/bridges", page(|visit| bridges::list(visit).boxed())),
        ("/state", page(|visit| state::list(visit).boxed())),
        ("/state/value", page(|visit| state::show(visit).boxed())),
        ("/state/download", get(downloads::of_state)),
        ("/secrets", page(|visit| secrets::list(visit).boxed())),
        ("/usage", page(|visit| usage::show(visit).boxed())),
        ("/tokens", page(|visit| tokens::list(visit).boxed())),
        ("/audit", page(|visit| audit::list(visit).boxed())),
        ("/namespaces", page(|visit| namespaces::list(visit).boxed())),
        ("/nodes", page(|visit| nodes::list(visit).boxed())),
    ];
    let mut routes = Routes::new().route("/", first).route(&format!("{PREFIX}/{{*rest}}"), missing);
    for (path, handler) in pages {
        for path in links::in_any_namespace(path) {
            routes = routes.route(&path, handler.clone());
        }
    }
    routes
}

/// The search box: a job by its id, or else the queues with that in their names.
async fn find(visit: Visit) -> Response {
    let text = visit.query.get("q").trim();
    let page =
        if text.starts_with("job_") { visit.link_to("jobs", text) } else { visit.link("/queues", &[("q", text)]) };
    Redirect::to(&page).into_response()
}

/// The API's path for the thing that a page's path names.
fn api_path(kind: &str, name: &str) -> String {
    format!("/v1/{kind}/{}", links::segment(name))
}

/// The query that asks the API for the page of a list that the visitor is at.
fn paging(visit: &Visit) -> [(&str, &str); 2] {
    [("limit", ROWS), ("cursor", visit.query.get("cursor"))]
}

/// Those of the visitor's parameters that have these `names`.
fn passed_on<'a>(visit: &'a Visit, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    names.iter().map(|name| (*name, visit.query.get(name))).filter(|(_, value)| !value.is_empty()).collect()
}

/// For a list that is paged here: the part that the visitor is at, and the cursor of the next.
fn slice<'a, T>(visit: &Visit, all: &'a [T], length: usize) -> (&'a [T], Option<String>) {
    let start = visit.query.get("cursor").parse().unwrap_or(0).min(all.len());
    let end = all.len().min(start + length);
    (&all[start..end], (end < all.len()).then(|| end.to_string()))
}

/// A JSON value in a line of text.
fn plainly(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            Vec::from_iter(items.iter().map(plainly)).join(", ")
        }
        _ => value.to_string(),
    }
}

/// An element's id, by which the script knows it again when the rows around it change.
fn row_id(texts: &[&str]) -> String {
    let mut hasher = DefaultHasher::new();
    texts.hash(&mut hasher);
    format!("row-{:x}", hasher.finish())
}
