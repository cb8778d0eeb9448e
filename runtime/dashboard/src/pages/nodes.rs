//! The servers that share the store.

use maud::html;

use crate::{
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{badge, chips, table, when},
    },
    shapes::Node,
    visit::Visit,
};

pub async fn list(visit: &Visit) -> Result<Page> {
    let nodes: Vec<Node> = visit.api.list("/v1/nodes", &[]).await?;
    let rows = html! {
        @for node in &nodes {
            tr id={ "node-" (node.id) } {
                td { (badge(if node.up { "up" } else { "down" })) }
                td.fill { span.name { (node.host) } p.gist.mono { (node.listen) ", node " (node.id) } }
                td.wide { @match node.workers.as_deref() {
                    None => { "Every worker" }
                    Some([]) => { "The API alone" }
                    Some(workers) => { (chips(workers.iter().take(10))) @if workers.len() > 10 { " and more" } }
                } }
                td.wide { (node.release) }
                td.wide { (when(visit, node.started_at)) }
                td { (when(visit, node.seen_at)) }
            }
        }
    };
    let body =
        html! { section.card { (table(&["Health", "Node", "~Runs", "~Release", "~Started", "Last seen"], rows)) } };
    Ok(Page::new(Section::Nodes, "Nodes", body))
}
