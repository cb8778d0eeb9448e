//! Workers' keys and values.

use axum::response::Response;
use maud::html;

use super::{api_path, paging, passed_on, row_id};
use crate::{
    actions::{BACK, catalog::DELETE_STATE},
    api::{Result, bytes_of},
    links::{segment, with_query},
    parts::{
        body,
        layout::{Page, Section},
        widgets::{card, command, facts, filter, name_link, pager, snippet, table, teach, text},
        words::bytes,
    },
    shapes::{Listing, Worker},
    visit::Visit,
};

pub async fn list(visit: &Visit) -> Result<Page> {
    let workers: Vec<Worker> = visit.api.all("/v1/workers").await?;
    let Some(first) = workers.first() else {
        let explanation =
            "Each worker has its own keys and values, which commit together with its jobs. Deploy one first.";
        return Ok(Page::new(Section::State, "State", teach("No state yet", explanation, &command(visit, "deploy"))));
    };
    let worker = Some(visit.query.get("worker")).filter(|name| !name.is_empty()).unwrap_or(&first.name);
    let query = [&passed_on(visit, &["connection", "prefix"])[..], &paging(visit)[..]].concat();
    let Listing::<String> { items, next } =
        visit.api.get(&format!("{}/state", api_path("workers", worker)), &query).await?;
    let rows = html! {
        @for key in &items {
            @let place = [("worker", worker), ("connection", visit.query.get("connection")), ("key", &**key)];
            tr id=(row_id(&[key])) {
                td.fill { a.message href=(visit.link("/state/value", &place)) { (key) } }
                td { div.buttons { (DELETE_STATE.button(visit, &place)) } }
            }
        }
    };
    let body = html! {
        section.card {
            form.fields.filters {
                label {
                    "Worker" select name="worker" {
                        @for it in &workers { option selected[it.name == worker] { (it.name) } }
                    }
                }
                (filter(visit, "Connection", "connection"))
                (filter(visit, "Keys start with", "prefix"))
                button { "Show" }
            }
            @if items.is_empty() { div.padded.stack {
                p.faint { "No such keys. A worker writes its own as it runs, and you can too:" }
                (snippet(&command(visit, &format!("state set {worker} KEY VALUE"))))
            } }
            @else { (table(&["Key", ""], rows)) }
        }
        (pager(visit, next.as_deref()))
    };
    Ok(Page::new(Section::State, "State", body))
}

/// The value that the visitor's query names.
pub async fn read(visit: &Visit) -> Result<Response> {
    let path = format!("{}/state/{}", api_path("workers", visit.query.get("worker")), segment(visit.query.get("key")));
    visit.api.send("GET", &with_query(&path, &passed_on(visit, &["connection"])), None).await
}

pub async fn show(visit: &Visit) -> Result<Page> {
    let value = bytes_of(read(visit).await?).await?;
    let place = passed_on(visit, &["worker", "connection", "key"]);
    let connection = Some(visit.query.get("connection")).filter(|name| !name.is_empty());
    let about = facts([
        ("Worker", Some(name_link(visit, "workers", visit.query.get("worker")))),
        ("Connection", connection.map(|name| name_link(visit, "connections", name))),
        ("Size", text(bytes(value.len() as f64))),
    ]);
    let download = html! { a href=(visit.link("/state/download", &place)) download="value" { "Download" } };
    let body = html! { section.card { (about) } (card("Value", download, body::unknown(&value))) };
    let keys = visit.link("/state", &passed_on(visit, &["worker", "connection"]));
    let buttons = DELETE_STATE.button(visit, &[&place[..], &[(BACK, &*keys)]].concat());
    Ok(Page::new(Section::State, visit.query.get("key"), body).with_buttons(buttons).still())
}
