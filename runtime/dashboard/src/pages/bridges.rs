//! The health of bridges.

use maud::html;

use super::{row_id, slice};
use crate::{
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{badge, pager, table, teach, when},
        words::{cut, number},
    },
    shapes::BridgePart,
    visit::Visit,
};

const PAGE: usize = 50;

pub async fn list(visit: &Visit) -> Result<Page> {
    let mut parts: Vec<BridgePart> = visit.api.list("/v1/bridges", &[]).await?;
    if parts.is_empty() {
        let explanation = "A bridge turns another system’s work into jobs: Conductor, Camunda, RabbitMQ, DropZone or \
                           Records365. Once the server is set up for one, a worker asks for it in its wharfie.toml.";
        let body = teach("No bridge is in use", explanation, "[bridges.conductor.tasks.send_email]");
        return Ok(Page::new(Section::Bridges, "Bridges", body));
    }
    parts.sort_by_key(|part| part.healthy);
    let (parts, next) = slice(visit, &parts, PAGE);
    let rows = html! {
        @for BridgePart { bridge, part, healthy, reason, since, counts, recent } in parts {
            tr id=(row_id(&[bridge, part])) {
                td { (badge(if *healthy { "healthy" } else { "unhealthy" })) }
                td.fill {
                    p.message { strong { (bridge) } " " (cut(part, 200)) }
                    @if let Some(reason) = reason { p.message.bad { (cut(reason, 1000)) } }
                    @if !recent.is_empty() {
                        details {
                            summary {
                                (Vec::from_iter(counts.iter().map(|(kind, count)| format!("{} {kind}", number(*count)))).join(", "))
                            }
                            div.log { @for event in recent {
                                div {
                                    (when(visit, event.at)) span.level { (event.kind) } span {
                                        (cut(&event.detail, 300))
                                    }
                                }
                            } }
                        }
                    }
                }
                td.wide { (when(visit, *since)) }
            }
        }
    };
    let body = html! {
        section.card {
            (table(&["Health", "Part", "~Since"], rows)) p.remark { "As the node that made this page sees them." }
        }
        (pager(visit, next.as_deref()))
    };
    Ok(Page::new(Section::Bridges, "Bridges", body))
}
