//! Workers: their versions, and what each may touch.

use futures_util::future::try_join4;
use maud::{Markup, html};

use super::{activity, api_path, paging, plainly, rollout};
use crate::{
    actions::{
        BACK,
        catalog::{DELETE_WORKER, ROLL_BACK},
        upload_form,
    },
    api::{Result, optional},
    parts::{
        body,
        layout::{Page, Section},
        widgets::{badge, card, chips, command, facts, name_link, name_links, pager, table, teach, text, when},
        words::{counted, cut},
    },
    shapes::{ConfigEntry, Grants, Listing, Upstream, Worker},
    visit::Visit,
};

const VERSIONS: usize = 25;

pub async fn list(visit: &Visit) -> Result<Page> {
    let Listing::<Worker> { items, next } = visit.api.get("/v1/workers", &paging(visit)).await?;
    let rows = html! {
        @for worker in &items {
            tr id={ "worker-" (worker.name) } {
                td.fill { span.names { (name_link(visit, "workers", &worker.name)) (marks(worker)) } }
                td.wide { (name_links(visit, "queues", &worker.queues, 2)) }
                td.wide.faint { (reach(worker)) }
                td.wide { (worker.limits.memory) ", " (worker.limits.timeout) }
                td {
                    (when(visit, worker.versions.iter().find(|it| it.number == worker.version).map(|it| it.created_at)))
                }
            }
        }
    };
    let body = html! {
        @if items.is_empty() {
            (teach(
                "No workers yet",
                "A worker is a function, in Rust, JavaScript or Python, compiled to a WebAssembly component.",
                &format!("wharfie new greeter && cd greeter\n{}", command(visit, "deploy")),
            ))
        } @else {
            section #list .card { (table(&["Worker", "~Queues", "~May touch", "~Limits", "Uploaded"], rows)) }
            (pager(visit, next.as_deref()))
        }
        @if let Some(form) = upload_form(visit, None) { (card("Deploy a worker", html! {}, form)) }
    };
    Ok(Page::new(Section::Workers, "Workers", body))
}

fn marks(worker: &Worker) -> Markup {
    html! {
        span.badge.quiet.plain { "v" (worker.version) }
        @if let Some(rollout) = &worker.rollout { span.badge.busy { "v" (rollout.version) " at " (rollout.share) "%" } }
    }
}

fn reach(worker: &Worker) -> String {
    let Grants { queues, upstreams, secrets, folders, bridges, .. } = &worker.grants;
    let counts = [
        (upstreams.len(), "upstream"),
        (secrets.len(), "secret"),
        (queues.len(), "other queue"),
        (folders.len(), "folder"),
        (bridges.len(), "bridge"),
    ];
    let parts =
        Vec::from_iter(counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count as u64, noun)));
    if parts.is_empty() { "Only its own state".into() } else { parts.join(", ") }
}

pub async fn show(visit: &Visit) -> Result<Page> {
    let name = visit.path.get("worker");
    let path = api_path("workers", name);
    let worker: Worker = visit.api.get(&path, &[]).await?;
    let (upstreams, config, comparison, charts) = try_join4(
        async { optional(visit.api.list::<Upstream>(&format!("{path}/upstreams"), &[]).await) },
        async { optional(visit.api.list::<ConfigEntry>(&format!("{path}/config"), &[]).await) },
        rollout::comparison(visit, &worker),
        activity::charts(visit, ("worker", name)),
    )
    .await?;
    let (upstreams, config) = (upstreams.unwrap_or_default(), config.unwrap_or_default());
    let body = html! {
        (comparison)
        (charts)
        div #parts .columns {
            (card("Versions", html! {}, versions(visit, &worker)))
            (card("What it may touch", html! {}, grants(visit, &worker, &upstreams)))
        }
        @if let Some(form) = upload_form(visit, Some(name)) { (card("Deploy a new version", html! {}, form)) }
        div #texts .columns {
            (card("Manifest", html! {}, body::plain(&worker.manifest)))
            @if !config.is_empty() { (card("Config", html! {}, settings(&config))) }
        }
    };
    let buttons = html! {
        @for (label, page) in [("Jobs", "/jobs"), ("State", "/state")] {
            a.button href=(visit.link(page, &[("worker", name)])) { (label) }
        }
        @if worker.versions.len() > 1 + usize::from(worker.rollout.is_some()) {
            (ROLL_BACK.button(visit, &[("worker", name), ("which", "the version that was active before")]))
        }
        (DELETE_WORKER.button(visit, &[("worker", name), (BACK, &visit.link("/workers", &[]))]))
    };
    Ok(Page::new(Section::Workers, name, body).marked(marks(&worker)).with_buttons(buttons))
}

fn versions(visit: &Visit, worker: &Worker) -> Markup {
    let digest = |hex: &str| html! { code title=(hex) { (hex.get(..8).unwrap_or(hex)) } };
    let newest = worker.versions.iter().rev().enumerate();
    let shown = newest.filter(|(place, version)| *place < VERSIONS || version.number == worker.version);
    let rows = html! {
        @for (_, version) in shown {
            @let (to, which) = (version.number.to_string(), format!("version {}", version.number));
            tr id={ "version-" (to) } {
                td { strong { "v" (to) } }
                td { (digest(&version.component)) }
                td.wide { (digest(&version.manifest)) }
                td.fill { (when(visit, version.created_at)) }
                td { div.buttons {
                    @if version.number == worker.version { (badge("active")) }
                    @else if worker.rollout.as_ref().is_some_and(|it| it.version == version.number) {
                        (badge("rollout"))
                    }
                    @else {
                        (ROLL_BACK.labelled(
                            visit,
                            &[("worker", &worker.name), ("to", &to), ("which", &which)],
                            "Activate",
                        ))
                    }
                } }
            }
        }
    };
    html! {
        (table(&["Version", "Component", "~Manifest", "Uploaded", ""], rows))
        @if worker.versions.len() > VERSIONS {
            p.remark { "The latest " (VERSIONS) " of " (worker.versions.len()) "." }
        }
    }
}

fn grants(visit: &Visit, worker: &Worker, upstreams: &[Upstream]) -> Markup {
    let Grants { queues, secrets, readable_secrets, folders, bridges, .. } = &worker.grants;
    let unless_empty = |is_empty: bool, content: Markup| (!is_empty).then_some(content);
    let calls = html! {
        @for Upstream { name, url, r#override } in upstreams {
            @if let Some(url) = url {
                div { (name) " " code { (cut(url, 300)) } @if r#override.is_some() { " " (badge("overridden")) } }
            }
        }
        @if upstreams.is_empty() { "No network" }
    };
    let hooks = html! {
        span.names {
            @for hook in &worker.hooks {
                a.name href=(super::hooks::link(visit, &worker.name, &hook.name)) { (hook.name) }
            }
        }
    };
    let held = Vec::from_iter(secrets.iter().filter(|secret| !readable_secrets.contains(secret)));
    facts([
        ("Consumes", Some(name_links(visit, "queues", &worker.queues, 50))),
        ("Hooks", unless_empty(worker.hooks.is_empty(), hooks)),
        ("Also enqueues to", unless_empty(queues.is_empty(), name_links(visit, "queues", queues, 50))),
        ("Calls", Some(calls)),
        ("Reads secrets", if readable_secrets.is_empty() { text("None") } else { Some(chips(readable_secrets)) }),
        ("Held for it, unseen", unless_empty(held.is_empty(), chips(&held))),
        (
            "Folders",
            unless_empty(folders.is_empty(), chips(folders.iter().map(|(name, access)| format!("/{name}: {access}")))),
        ),
        ("Bridges", unless_empty(bridges.is_empty(), chips(bridges))),
        ("Each attempt", text(format!("{}, {}", worker.limits.memory, worker.limits.timeout))),
    ])
}

fn settings(config: &[ConfigEntry]) -> Markup {
    facts(config.iter().map(|ConfigEntry { key, value, r#override }| {
        let value =
            html! { code { (cut(plainly(value), 500)) } @if !r#override.is_null() { " " (badge("overridden")) } };
        (&**key, Some(value))
    }))
}
