//! Connections, and how their connectors are doing.

use maud::{Markup, html};

use super::{api_path, paging, passed_on, plainly};
use crate::{
    actions::catalog::{AUTHORIZE, DISABLE_CONNECTION, ENABLE_CONNECTION, SYNC_CONNECTION},
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{badge, card, chips, command, facts, filter, name_link, pager, remark, table, teach, text, when},
        words::{cut, heading, number},
    },
    shapes::{Connection, Fault, Listing},
    visit::Visit,
};

const STATUSES: [&str; 3] = ["enabled", "disabled", "needs-consent"];

pub async fn list(visit: &Visit) -> Result<Page> {
    let picked = passed_on(visit, &["worker", "status"]);
    let query = [&picked[..], &paging(visit)[..]].concat();
    let Listing::<Connection> { items, next } = visit.api.get("/v1/connections", &query).await?;
    if items.is_empty() && picked.is_empty() {
        let explanation = "A connection is one customer’s use of a worker, with its own config, secrets and state.";
        let body = teach("No connections yet", explanation, &command(visit, "connections create acme --worker triage"));
        return Ok(Page::new(Section::Connections, "Connections", body));
    }
    let rows = html! {
        @for it in &items {
            tr id={ "connection-" (it.name) } {
                td.fill {
                    (name_link(visit, "connections", &it.name))
                    @if let Some(trouble) = trouble(it) { p.gist.bad { (cut(&trouble, 240)) } }
                }
                td.wide { (name_link(visit, "workers", &it.worker)) }
                td { (status(it)) }
                td.wide { (when(visit, it.last_success)) }
                td { div.buttons { (switch(visit, it)) } }
            }
        }
    };
    let body = html! {
        section.card {
            form.fields.filters {
                (filter(visit, "Worker", "worker"))
                label { "Status" select name="status" {
                    option value="" { "Any" }
                    @for status in STATUSES { option selected[status == visit.query.get("status")] { (status) } }
                } }
                button { "Filter" }
            }
            @if items.is_empty() { (remark("No connection matches.")) }
            @else { (table(&["Connection", "~Worker", "Status", "~Last read", ""], rows)) }
        }
        (pager(visit, next.as_deref()))
    };
    Ok(Page::new(Section::Connections, "Connections", body))
}

fn status(connection: &Connection) -> Markup {
    badge(connection.health.as_ref().filter(|_| connection.status == "enabled").unwrap_or(&connection.status))
}

/// A connector's last failure, unless it has got over that.
fn fault(connection: &Connection) -> Option<&Fault> {
    connection.last_error.as_ref().filter(|_| connection.health.as_deref() != Some("healthy"))
}

fn trouble(connection: &Connection) -> Option<String> {
    let missing =
        (!connection.missing_secrets.is_empty()).then(|| format!("lacks {}", connection.missing_secrets.join(", ")));
    connection
        .needs_consent
        .values()
        .next()
        .cloned()
        .or(missing)
        .or(fault(connection).map(|fault| fault.message.clone()))
}

fn switch(visit: &Visit, connection: &Connection) -> Markup {
    let action = if connection.enabled { &DISABLE_CONNECTION } else { &ENABLE_CONNECTION };
    action.button(visit, &[("connection", &connection.name), ("worker", &connection.worker)])
}

pub async fn show(visit: &Visit) -> Result<Page> {
    let it: Connection = visit.api.get(&api_path("connections", visit.path.get("connection")), &[]).await?;
    let fields = [("connection", &*it.name), ("worker", &*it.worker)];
    let pairs = |values: &serde_json::Map<_, _>| {
        chips(values.iter().map(|(name, value)| format!("{name} = {}", plainly(value))))
    };
    let about = facts([
        ("Worker", Some(name_link(visit, "workers", &it.worker))),
        ("Config", Some(pairs(&it.config))),
        ("Secrets", Some(chips(&it.secrets))),
        ("Missing secrets", Some(chips(&it.missing_secrets)).filter(|_| !it.missing_secrets.is_empty())),
        (
            "Upstreams",
            Some(chips(it.upstreams.iter().map(|(name, url)| format!("{name} = {url}"))))
                .filter(|_| !it.upstreams.is_empty()),
        ),
        ("Destination", it.destination.as_ref().map(pairs)),
        ("Last read", it.last_success.map(|time| when(visit, time))),
        ("Created", Some(when(visit, it.created_at))),
    ]);
    let found = Vec::from_iter(it.counts.iter().map(|(name, count)| (heading(name), number(*count))));
    let body = html! {
        @for (upstream, reason) in &it.needs_consent {
            section.callout.warn {
                h2 { (upstream) " needs consent" }
                p.sentence { (reason) }
                (AUTHORIZE.button(visit, &[fields[0], fields[1], ("upstream", upstream)]))
            }
        }
        @if let Some(Fault { at, job, message }) = fault(&it) {
            section.callout.bad {
                h2 { "Last failure" } pre { (message) } p { (when(visit, *at)) ", in " (name_link(visit, "jobs", job)) }
            }
        }
        div #parts .columns {
            (card("Settings", html! {}, about))
            @if !found.is_empty() {
                (card("Found so far", html! {}, facts(found.iter().map(|(name, count)| (&**name, text(count))))))
            }
        }
        @if !it.channels.is_empty() { (card("Channels", html! {}, channels(visit, &it))) }
    };
    let buttons = html! {
        @for (label, page) in [("Jobs", "/jobs"), ("State", "/state")] {
            a.button href=(visit.link(page, &fields)) { (label) }
        }
        @if it.health.is_some() { (SYNC_CONNECTION.button(visit, &fields)) }
        (switch(visit, &it))
    };
    Ok(Page::new(Section::Connections, &it.name, body).marked(status(&it)).with_buttons(buttons))
}

fn channels(visit: &Visit, connection: &Connection) -> Markup {
    let rows = html! {
        @for channel in &connection.channels {
            tr {
                td.fill {
                    a.name href=(visit.link_to("jobs", &channel.job)) { (cut(&channel.title, 200)) }
                    @if let Some(error) = &channel.error { p.gist.bad { (cut(error, 240)) } }
                }
                td { (badge(&channel.health)) }
                td.number.wide { (number(channel.pending)) }
                td.wide { (when(visit, channel.last_success)) }
            }
        }
    };
    table(&["Channel", "Health", "#~On their way", "~Last read"], rows)
}
