//! Hooks, with what they have lately taken and refused.

use axum::http::StatusCode;
use maud::{Markup, html};

use super::{ROWS, api_path, jobs, slice};
use crate::{
    api::{Problem, Result, optional},
    links::segment,
    parts::{
        layout::{Page, Section},
        widgets::{badge, card, count_link, facts, log, name_link, pager, remark, snippet, table, teach, text, when},
        words::{cut, number},
    },
    shapes::{Hook, HookEvent, Job, Worker},
    visit::Visit,
};

/// Each worker on a page takes a call of its own.
const WORKERS: usize = 25;
const DELIVERIES: usize = 15;
/// How many of the latest events come with their logs.
const LOGGED_EVENTS: usize = 10;
const EXAMPLE: &str =
    "[hooks.issues]\nverify = { scheme = \"github\", secret = \"GITHUB_WEBHOOK_SECRET\" }\nqueue = \"triage\"";

pub fn link(visit: &Visit, worker: &str, hook: &str) -> String {
    format!("{}/{}", visit.link_to("hooks", worker), segment(hook))
}

async fn of_worker(visit: &Visit, worker: &str) -> Result<Vec<Hook>> {
    visit.api.all(&format!("{}/hooks", api_path("workers", worker))).await
}

pub async fn list(visit: &Visit) -> Result<Page> {
    let mut workers: Vec<Worker> = visit.api.all("/v1/workers").await?;
    workers.retain(|worker| !worker.hooks.is_empty());
    if workers.is_empty() {
        let explanation =
            "A hook is an HTTP endpoint that feeds a queue. Add one to a worker’s wharfie.toml, and deploy it.";
        return Ok(Page::new(Section::Hooks, "Hooks", teach("No hooks yet", explanation, EXAMPLE)));
    }
    let (workers, next) = slice(visit, &workers, WORKERS);
    let mut found = Vec::new();
    for worker in workers {
        found.push((&worker.name, optional(of_worker(visit, &worker.name).await)?.unwrap_or_default()));
    }
    let rows = html! {
        @for (worker, hooks) in &found { @for hook in hooks {
            @let page = link(visit, worker, &hook.name);
            tr id=(hook.path) {
                td.fill { a.name href=(page) { (hook.name) } p.gist.mono { (hook.path) } }
                td.wide { (name_link(visit, "workers", worker)) }
                td.wide { (check(hook)) }
                td.wide { (target(visit, hook)) }
                td.number { (count_link(hook.refused, &page, true)) }
                td.number { (count_link(hook.failed, &page, true)) }
            }
        } }
    };
    let body = html! {
        section.card { (table(&["Hook", "~Worker", "~Checked by", "~Goes to", "#Refused", "#Failed"], rows)) }
        (pager(visit, next.as_deref()))
    };
    Ok(Page::new(Section::Hooks, "Hooks", body))
}

fn check(hook: &Hook) -> Markup {
    html! { @if hook.verify == "none" { (badge("unverified")) } @else { (hook.verify) } }
}

fn target(visit: &Visit, hook: &Hook) -> Markup {
    html! { @if let Some(queue) = &hook.queue { (name_link(visit, "queues", queue)) } @else { "The guest replies" } }
}

pub async fn show(visit: &Visit) -> Result<Page> {
    let (worker, name) = (visit.path.get("worker"), visit.path.get("hook"));
    let path = format!("{}/hooks/{}/events", api_path("workers", worker), segment(name));
    let events: Vec<HookEvent> = visit.api.list(&path, &[("limit", "50")]).await?;
    let hook = of_worker(visit, worker).await?.into_iter().find(|hook| hook.name == name);
    let hook = hook.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "The worker no longer has this hook."))?;
    let deliveries = match &hook.queue {
        Some(queue) => optional(deliveries(visit, queue).await)?,
        None => None,
    };
    let about = facts([
        ("Address", Some(snippet(hook.url.as_ref().unwrap_or(&hook.path)))),
        ("Worker", Some(name_link(visit, "workers", worker))),
        ("Checked by", Some(check(&hook))),
        ("Goes to", Some(target(visit, &hook))),
        ("So far", text(format!("{} refused, {} failed", number(hook.refused), number(hook.failed)))),
    ]);
    let body = html! {
        section #about .card { (about) }
        (card("Refusals and failures", html! {}, history(visit, &events)))
        @if let Some(found) = deliveries {
            (card("Recent deliveries to its queue", html! {}, html! {
                @if found.is_empty() { (remark("None of the queue’s latest jobs came from a hook.")) }
                @else { (jobs::rows(visit, &found)) }
            }))
        }
    };
    Ok(Page::new(Section::Hooks, name, body))
}

/// A delivery is an ordinary job, known by a header that only a hook gives. A listing leaves out a
/// large job's headers, so those count too.
async fn deliveries(visit: &Visit, queue: &str) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    // A backlog would fill the first listing, and hide those that have ended.
    for state in ["", "done", "dead"] {
        jobs.extend(visit.api.list::<Job>("/v1/jobs", &[("queue", queue), ("state", state), ("limit", ROWS)]).await?);
    }
    jobs.retain(|job| job.headers.contains_key(":method") || job.payload_encoding == "omitted");
    jobs.sort_by(|one, other| (other.created_at, &other.id).cmp(&(one.created_at, &one.id)));
    jobs.dedup_by(|one, other| one.id == other.id);
    jobs.truncate(DELIVERIES);
    Ok(jobs)
}

fn history(visit: &Visit, events: &[HookEvent]) -> Markup {
    let rows = html! {
        @for (place, HookEvent { at, kind, status, reason, logs }) in events.iter().enumerate() {
            tr id={ "event-" (at.as_microsecond()) } {
                td { (badge(kind)) }
                td.wide { (status) }
                td.fill {
                    p.message { (cut(reason.as_deref().unwrap_or_default(), 1000)) }
                    @if place < LOGGED_EVENTS && !logs.is_empty() {
                        details { summary { "Log (" (logs.len()) ")" } (log(logs)) }
                    }
                }
                td { (when(visit, *at)) }
            }
        }
    };
    if events.is_empty() {
        remark("Nothing has been refused, and nothing has failed.")
    } else {
        table(&["Outcome", "~Status", "Why", "When"], rows)
    }
}
