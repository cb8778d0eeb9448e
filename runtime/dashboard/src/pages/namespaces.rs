//! Every namespace, with what it holds and has used.

use futures_util::future::try_join;
use maud::{Markup, html};

use super::{paging, plainly};
use crate::{
    actions::catalog::{RESUME_NAMESPACE, SUSPEND_NAMESPACE},
    api::Result,
    links,
    parts::{
        layout::{Page, Section},
        widgets::{badge, pager, table, teach},
        words::{bytes, compact, duration, number},
    },
    shapes::{Listing, Namespace, Usage},
    visit::Visit,
};

pub async fn list(visit: &Visit) -> Result<Page> {
    let (Listing { items, next }, usage) = try_join(
        visit.api.get::<Listing<Namespace>>("/v1/namespaces", &paging(visit)),
        visit.api.list::<Usage>("/v1/usage/all", &[]),
    )
    .await?;
    let rows = html! {
        @for it in &items {
            @let used = usage.iter().find(|usage| usage.namespace == it.name && !usage.deleted).map(|usage| &usage.total);
            @let home = links::of_namespace(&it.name);
            @let fields = [("tenant", &*it.name)];
            tr id={ "namespace-" (it.name) } {
                td.fill {
                    span.names { a.name href=(home) { (it.name) } @if it.status != "active" { (badge(&it.status)) } }
                }
                @for held in holdings(it) { td.number.wide { (held) } }
                td.number { a.count href={ (home) "/usage" } { (number(used.map_or(0, |used| used.jobs))) } }
                td.number.wide { (duration(used.map_or(0.0, |used| used.cpu_seconds))) }
                td { div.buttons { @match &*it.status {
                    "active" if it.ceilings.is_some() => { (SUSPEND_NAMESPACE.button(visit, &fields)) }
                    "suspended" => { (RESUME_NAMESPACE.button(visit, &fields)) }
                    _ => {}
                } } }
            }
        }
    };
    let headings = ["Namespace", "#~Workers", "#~Unfinished", "#~Stored", "#Jobs this month", "#~CPU time", ""];
    let body = html! {
        section #list .card { (table(&headings, rows)) }
        (pager(visit, next.as_deref()))
        @if items.iter().all(|namespace| namespace.ceilings.is_none()) {
            (teach(
                "No tenants yet",
                "A namespace keeps one tenant’s workers, secrets and tokens apart, under ceilings that you set.",
                "wharfie namespaces create acme",
            ))
        }
    };
    // A month's hours are many to read, and change slowly.
    Ok(Page::new(Section::Namespaces, "Namespaces", body).still())
}

/// Its workers, its unfinished jobs and its stored bytes, each beside its ceiling.
pub fn holdings(Namespace { held, ceilings, .. }: &Namespace) -> [Markup; 3] {
    let amounts =
        [("workers", number(held.workers)), ("backlog", number(held.backlog)), ("storage", bytes(held.storage as f64))];
    amounts.map(|(name, amount)| {
        let ceiling = ceilings.as_ref().and_then(|ceilings| ceilings.get(name));
        let ceiling = ceiling.map(|most| most.as_f64().map_or_else(|| plainly(most), compact));
        if name == "storage" && ceilings.is_none() {
            return html! { span.faint { "not counted" } };
        }
        html! { (amount) @if let Some(ceiling) = ceiling { span.faint { " of " (ceiling) } } }
    })
}
