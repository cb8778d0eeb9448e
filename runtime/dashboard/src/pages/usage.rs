//! What this namespace has used, and what it may.

use futures_util::future::try_join;
use maud::{Markup, html};

use super::{api_path, namespaces, plainly};
use crate::{
    api::{Result, optional},
    parts::{
        layout::{Page, Section},
        widgets::{card, command, facts, name_link, table, teach, text},
        words::{bytes, duration, heading, number},
    },
    shapes::{Namespace, Usage, Used},
    visit::Visit,
};

const WORKERS: usize = 200;

pub async fn show(visit: &Visit) -> Result<Page> {
    let (usage, namespace) = try_join(visit.api.list::<Usage>("/v1/usage", &[]), async {
        optional(visit.api.get::<Namespace>(&api_path("namespaces", &visit.namespace), &[]).await)
    })
    .await?;
    let mut usage = usage.into_iter().next().filter(|usage| !usage.workers.is_empty());
    if let Some(usage) = &mut usage {
        usage.workers.sort_by(|one, other| other.used.cpu_seconds.total_cmp(&one.used.cpu_seconds));
    }
    let body = html! {
        @if let Some(usage) = &usage {
            (card("This month, in UTC", html! {}, by_worker(visit, usage)))
        } @else {
            (teach(
                "Nothing used this month",
                "Jobs, CPU time and bytes are counted for each worker, by the hour.",
                &command(visit, "usage"),
            ))
        }
        @if let Some(namespace) = &namespace { (limits(namespace)) }
    };
    // A month's hours are many to read, and change slowly.
    Ok(Page::new(Section::Usage, "Usage", body).still())
}

fn by_worker(visit: &Visit, usage: &Usage) -> Markup {
    let figures = |used: &Used| {
        html! {
            td.number { (number(used.jobs)) }
            td.number.wide { (number(used.attempts)) }
            td.number.wide { (number(used.failures)) }
            td.number { (duration(used.cpu_seconds)) }
            td.number.wide { (bytes(used.bytes_in as f64)) }
            td.number.wide { (bytes(used.bytes_out as f64)) }
        }
    };
    let rows = html! {
        @for it in usage.workers.iter().take(WORKERS) {
            tr {
                td.fill {
                    @if let Some(name) = &it.worker { (name_link(visit, "workers", name)) } @else { "Outside workers" }
                }
                (figures(&it.used))
            }
        }
        tr.total { td { "All" } (figures(&usage.total)) }
    };
    table(&["Worker", "#Jobs", "#~Attempts", "#~Failures", "#CPU time", "#~In", "#~Out"], rows)
}

fn limits(namespace: &Namespace) -> Markup {
    let [workers, backlog, storage] = namespaces::holdings(namespace);
    let held = facts([("Workers", Some(workers)), ("Unfinished jobs", Some(backlog)), ("Stored", Some(storage))]);
    let ceilings = namespace.ceilings.iter().flatten().map(|(name, value)| {
        let value =
            if value.is_null() { "No limit".into() } else { value.as_u64().map_or_else(|| plainly(value), number) };
        (heading(name), if value.is_empty() { "None".into() } else { value })
    });
    let ceilings = Vec::from_iter(ceilings);
    html! {
        div.columns {
            (card("Held now", html! {}, held))
            @if !ceilings.is_empty() {
                (card("Ceilings", html! {}, facts(ceilings.iter().map(|(name, value)| (&**name, text(value))))))
            }
        }
    }
}
