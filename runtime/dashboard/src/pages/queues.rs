//! Queues: all of them, and one.

use std::{cmp::Reverse, slice::from_ref};

use futures_util::future::try_join3;
use maud::{Markup, html};

use super::{activity, api_path, errors, plainly, slice};
use crate::{
    actions::catalog::{ENQUEUE, OVERRIDE_QUEUE, PAUSE_QUEUE, PURGE_QUEUE, RESUME_QUEUE},
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{
            badge, card, command, count_link, facts, filter, name_link, pager, remark, table, teach, text, tone,
        },
        words::{counted, number},
    },
    shapes::{ErrorGroups, Policy, Queue, Retry},
    visit::Visit,
};

const COLUMNS: [&str; 7] = ["ready", "running", "scheduled", "waiting", "blocked", "done", "dead"];
const ON_PHONES: [&str; 2] = ["ready", "dead"];
const PAGE: usize = 100;

pub async fn list(visit: &Visit) -> Result<Page> {
    let mut all: Vec<Queue> = visit.api.all("/v1/queues").await?;
    if all.is_empty() {
        let explanation =
            "Deploying a worker makes its queues. For a process of your own, declare one and lease its jobs.";
        let body = teach("No queues yet", explanation, &command(visit, "queues set emails --create"));
        return Ok(Page::new(Section::Queues, "Queues", body));
    }
    let (wanted, order) = (visit.query.get("q").trim().to_ascii_lowercase(), visit.query.get("by"));
    all.retain(|queue| queue.name.to_ascii_lowercase().contains(&wanted));
    all.sort_by_cached_key(|queue| Reverse(queue.count(order)));
    let (page, next) = slice(visit, &all, PAGE);
    let body = html! {
        section.card {
            form.fields.filters {
                (filter(visit, "Name holds", "q"))
                label {
                    "Order"
                    select name="by" {
                        option value="" { "By name" }
                        @for state in COLUMNS { option value=(state) selected[state == order] { "Most " (state) } }
                    }
                }
                button { "Filter" }
            }
            @if page.is_empty() { (remark("No queue matches.")) } @else { (rows(visit, page)) }
        }
        (pager(visit, next.as_deref()))
    };
    Ok(Page::new(Section::Queues, "Queues", body)
        .marked(html! { span.badge.plain.quiet { (number(all.len() as u64)) } }))
}

pub fn rows(visit: &Visit, queues: &[Queue]) -> Markup {
    let rows = html! {
        @for queue in queues {
            tr id={ "queue-" (queue.name) } {
                td.fill { span.names { (name_link(visit, "queues", &queue.name)) (marks(queue)) } }
                td.wide { (consumer(visit, queue)) }
                @for state in COLUMNS {
                    @let jobs = visit.link("/jobs", &[("queue", &queue.name), ("state", state)]);
                    td.number.wide[!ON_PHONES.contains(&state)] {
                        (count_link(queue.count(state), &jobs, state == "dead"))
                    }
                }
                td { div.buttons { (switch(visit, queue)) } }
            }
        }
    };
    table(
        &["Queue", "~Worker", "#Ready", "#~Running", "#~Scheduled", "#~Waiting", "#~Blocked", "#~Done", "#Dead", ""],
        rows,
    )
}

/// The counts of `queues` together. They lead to the jobs of the queue `only`, or of all.
pub fn tiles(visit: &Visit, queues: &[Queue], only: &str) -> Markup {
    html! {
        nav #tiles .tiles aria-label="Jobs by state" {
            @for state in COLUMNS {
                @let count: u64 = queues.iter().map(|queue| queue.count(state)).sum();
                a class=(if count == 0 { "quiet" } else { tone(state) })
                    href=(visit.link("/jobs", &[("queue", only), ("state", state)])) {
                    span { (state) } strong { (number(count)) }
                }
            }
        }
    }
}

fn marks(queue: &Queue) -> Markup {
    html! { @if queue.paused { (badge("paused")) } @if !queue.declared { (badge("undeclared")) } }
}

fn consumer(visit: &Visit, queue: &Queue) -> Markup {
    html! {
        @if let Some(worker) = &queue.worker { (name_link(visit, "workers", worker)) }
        @else { span.faint { "outside" } }
    }
}

fn switch(visit: &Visit, queue: &Queue) -> Markup {
    let action = if queue.paused { &RESUME_QUEUE } else { &PAUSE_QUEUE };
    html! { @if queue.declared { (action.button(visit, &[("queue", &queue.name)])) } }
}

pub async fn show(visit: &Visit) -> Result<Page> {
    let name = visit.path.get("queue");
    let of_queue = [("queue", name)];
    let (queue, dead, charts) = try_join3(
        visit.api.get::<Queue>(&api_path("queues", name), &[]),
        visit.api.get::<ErrorGroups>("/v1/jobs/errors", &[("queue", name), ("limit", "5")]),
        activity::charts(visit, ("queue", name)),
    )
    .await?;
    let body = html! {
        (tiles(visit, from_ref(&queue), name))
        @if dead.dead > 0 {
            @let link = html! {
                a href=(visit.link("/errors", &of_queue)) { "All " (counted(dead.dead, "dead letter")) }
            };
            (card("Why jobs died", link, errors::groups(visit, &dead.groups, true)))
        }
        (charts)
        div #settings .columns {
            (card("Policy", html! {}, html! { (policy(visit, &queue)) (overrides(visit, &queue)) }))
            @if queue.declared && ENQUEUE.is_offered(visit, &of_queue) {
                (card("Add a job", html! {}, ENQUEUE.form(visit, &of_queue, html! {
                    label.whole {
                        "Payload, as JSON" textarea name="payload" rows="7" required spellcheck="false" { "{}" }
                    }
                    label { "Delay" input name="delay" placeholder="None, or 5m" autocomplete="off"; }
                })))
            }
        }
    };
    let buttons = html! {
        a.button href=(visit.link("/jobs", &of_queue)) { "Jobs" }
        (switch(visit, &queue))
        (PURGE_QUEUE.button(visit, &of_queue))
    };
    Ok(Page::new(Section::Queues, name, body).marked(marks(&queue)).with_buttons(buttons))
}

fn policy(visit: &Visit, queue: &Queue) -> Markup {
    let Policy { concurrency, concurrency_scope, retry, rate, key_rate, hold_key, on_dead, retention } = &queue.policy;
    let Retry { attempts, delay, backoff, max_delay } = retry;
    let scope = if concurrency_scope == "node" { "on each node" } else { "over all nodes" };
    facts([
        ("Worker", Some(consumer(visit, queue))),
        ("Concurrency", text(format!("{} {scope}", number(*concurrency)))),
        ("Rate", text(rate.as_deref().unwrap_or("No limit"))),
        ("Rate for a key", key_rate.as_ref().and_then(text)),
        ("Retries", text(format!("{}, {backoff} from {delay} to {max_delay}", counted(*attempts, "attempt")))),
        ("Keys", text("A dead job holds its key").filter(|_| *hold_key)),
        ("Deaths go to", on_dead.as_ref().map(|queue| name_link(visit, "queues", queue))),
        ("Retention", text(retention)),
    ])
}

fn overrides(visit: &Visit, queue: &Queue) -> Markup {
    let inputs = html! {
        @for (name, label) in [("concurrency", "Override concurrency"), ("rate", "Override rate, like 50/s")] {
            label { (label) input name=(name) value=[queue.overrides.get(name).map(plainly)] autocomplete="off"; }
        }
    };
    OVERRIDE_QUEUE.form(visit, &[("queue", &queue.name)], inputs)
}
