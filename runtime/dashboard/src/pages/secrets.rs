//! The names of secrets. Their values can be set, and never read.

use maud::html;

use super::paging;
use crate::{
    actions::catalog::{DELETE_SECRET, SET_SECRET},
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{card, command, name_links, pager, table, teach, when},
    },
    shapes::{Listing, Secret},
    visit::Visit,
};

pub async fn list(visit: &Visit) -> Result<Page> {
    let Listing::<Secret> { items, next } = visit.api.get("/v1/secrets", &paging(visit)).await?;
    let rows = html! {
        @for Secret { name, source, set_at, workers } in &items {
            tr id={ "secret-" (name) } {
                td.fill { code.name { (name) } }
                td.wide { (name_links(visit, "workers", workers, 3)) }
                td.wide { (source) }
                td { (when(visit, *set_at)) }
                td { div.buttons { @if source == "stored" { (DELETE_SECRET.button(visit, &[("secret", name)])) } } }
            }
        }
    };
    let inputs = html! {
        label { "Name" input name="secret" required maxlength="128" autocomplete="off" spellcheck="false"; }
        label { "Value" input type="password" name="value" required autocomplete="new-password"; }
    };
    let body = html! {
        @if items.is_empty() {
            (teach(
                "No secrets yet",
                "Wharfie keeps a secret encrypted, and puts it into a worker’s calls. The API never gives it back.",
                &command(visit, "secrets set GITHUB_TOKEN"),
            ))
        } @else {
            section #list .card { (table(&["Secret", "~Used by", "~Source", "Set", ""], rows)) }
            (pager(visit, next.as_deref()))
        }
        @if SET_SECRET.is_offered(visit, &[]) {
            (card("Add or replace a secret", html! {}, SET_SECRET.form(visit, &[], inputs)))
        }
    };
    Ok(Page::new(Section::Secrets, "Secrets", body))
}
