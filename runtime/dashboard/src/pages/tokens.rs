//! Tokens, and the addresses that wrong ones have come from.

use maud::{Markup, html};

use super::paging;
use crate::{
    actions::catalog::{CREATE_TOKEN, REVOKE_TOKEN},
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{badge, card, chips, command, or_nothing, pager, table, teach, when},
        words::{cut, number},
    },
    shapes::{FailedSignIns, Grant, Listing, Token},
    visit::Visit,
};

const ACTIONS: [&str; 5] = ["read", "enqueue", "consume", "deploy", "admin"];
const FAILURES: usize = 20;

pub async fn list(visit: &Visit) -> Result<Page> {
    let Listing::<Token> { items, next } = visit.api.get("/v1/tokens", &paging(visit)).await?;
    let failures = if visit.caller.operator { visit.api.list("/v1/sign-in-failures", &[]).await? } else { Vec::new() };
    let rows = html! {
        @for Token { name, grant, expired, created_at, created_by } in &items {
            tr id={ "token-" (name) } {
                td.fill { strong.name { (name) } p.gist { (cut(reach(grant), 240)) } }
                td.wide { (chips(&grant.actions)) }
                td.wide { (when(visit, *created_at)) p.below { span.name { "by " (created_by) } } }
                td {
                    @if *expired { (badge("expired")) }
                    @else if let Some(time) = grant.expires_at { (when(visit, time)) } @else { "Never" }
                }
                td { div.buttons { (REVOKE_TOKEN.button(visit, &[("token", name)])) } }
            }
        }
    };
    let body = html! {
        @if items.is_empty() {
            (teach(
                "No tokens yet",
                "Give each program and each person a token that can do only what it must, in this namespace alone.",
                &command(visit, "tokens create ci --actions deploy"),
            ))
        } @else {
            section #list .card { (table(&["Token", "~May", "~Made", "Expires", ""], rows)) }
            (pager(visit, next.as_deref()))
        }
        (card("Make a token", html! {}, CREATE_TOKEN.form(visit, &[], inputs())))
        @if !failures.is_empty() { (card("Failed sign-ins at this node", html! {}, failed(visit, &failures))) }
    };
    Ok(Page::new(Section::Tokens, "Tokens", body))
}

fn reach(grant: &Grant) -> String {
    let lists = [("queues", &grant.queues), ("workers", &grant.workers), ("secrets", &grant.secrets)];
    let limits = lists.into_iter().filter_map(|(kind, names)| match names.as_deref()? {
        [] => Some(format!("no {kind}")),
        names => Some(format!("{kind} {}", names.join(", "))),
    });
    let limits = Vec::from_iter(limits);
    if limits.is_empty() { "the whole namespace".into() } else { limits.join("; ") }
}

fn inputs() -> Markup {
    html! {
        label { "Name" input name="token" required maxlength="128" autocomplete="off"; }
        label { "Expires in" input name="expires_in" placeholder="Never, or 90d" autocomplete="off"; }
        @for (name, label) in [("queues", "Only queues"), ("workers", "Only workers"), ("secrets", "Only secrets")] {
            label { (label) input name=(name) placeholder="All, or a, b-*" autocomplete="off"; }
        }
        fieldset.whole {
            legend { "May" }
            @for action in ACTIONS {
                label { input type="checkbox" name="may" value=(action) checked[action == "read"]; (action) }
            }
        }
    }
}

fn failed(visit: &Visit, failures: &[FailedSignIns]) -> Markup {
    let rows = html! {
        @for it in failures.iter().take(FAILURES) {
            tr {
                td.fill {
                    span.names { code { (it.address) } @if it.throttled_until.is_some() { (badge("throttled")) } }
                }
                td.wide { (or_nothing(it.expired_token.as_ref())) }
                td.number { (number(it.count)) }
                td { (when(visit, it.last_at)) }
            }
        }
    };
    table(&["Address", "~Expired token", "#Tries", "Latest"], rows)
}
