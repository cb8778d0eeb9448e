//! Who changed what.

use maud::html;
use serde_json::{Map, Value};

use super::{paging, passed_on, plainly};
use crate::{
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{command, filter, or_nothing, pager, remark, table, teach, when},
        words::cut,
    },
    shapes::{AuditEntry, Listing},
    visit::Visit,
};

pub async fn list(visit: &Visit) -> Result<Page> {
    let picked = passed_on(visit, &["actor", "action", "subject"]);
    let query = [&picked[..], &paging(visit)[..]].concat();
    let Listing::<AuditEntry> { items, next } = visit.api.get("/v1/audit", &query).await?;
    if items.is_empty() && picked.is_empty() && next.is_none() {
        let explanation = "Each deploy, retry, pause, secret and token is noted here, with who did it and from where.";
        let body = teach("Nothing has been changed yet", explanation, &command(visit, "audit"));
        return Ok(Page::new(Section::Audit, "Audit log", body));
    }
    let rows = html! {
        @for AuditEntry { at, actor, via, address, action, subject, detail } in &items {
            @let detail = particulars(detail).join(" · ");
            tr id={ "entry-" (at.as_microsecond()) } {
                td { (when(visit, *at)) }
                td.fill {
                    span.names { code.chip { (action) } span.name { (subject) } }
                    @if !detail.is_empty() { p.gist title=(cut(&detail, 2000)) { (cut(&detail, 240)) } }
                }
                td { span.name { (actor) } @if let Some(via) = via { p.faint { "through " (via) } } }
                td.wide.faint { (or_nothing(address.as_ref())) }
            }
        }
    };
    let body = html! {
        section.card {
            form.fields.filters {
                (filter(visit, "Who", "actor"))
                (filter(visit, "Action", "action"))
                (filter(visit, "Subject", "subject"))
                button { "Filter" }
            }
            @if items.is_empty() { (remark("Nothing on this page matches.")) }
            @else { (table(&["When", "What", "Who", "~From"], rows)) }
        }
        (pager(visit, next.as_deref()))
    };
    let page = Page::new(Section::Audit, "Audit log", body);
    Ok(if picked.is_empty() { page } else { page.still() })
}

/// Each value that says something, with its name.
fn particulars(detail: &Map<String, Value>) -> Vec<String> {
    let of_field = |(name, value): (&String, &Value)| match value {
        Value::Null => Vec::new(),
        Value::Array(items) if items.is_empty() => Vec::new(),
        Value::Object(inner) if detail.len() == 1 => particulars(inner),
        Value::String(digest) if name == "component" => vec![format!("{name} {}", cut(digest, 8 + '…'.len_utf8()))],
        _ => vec![format!("{} {}", name.replace('_', " "), plainly(value))],
    };
    detail.iter().flat_map(of_field).collect()
}
