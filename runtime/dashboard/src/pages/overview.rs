//! The first page: what is wrong, why, and the buttons that mend it.

use std::cmp::Reverse;

use futures_util::future::{join, try_join3};
use maud::{Markup, html};

use super::{activity, errors, queues};
use crate::{
    actions::catalog::RESUME_QUEUE,
    api::{Result, optional},
    links,
    parts::{
        layout::{Page, Section},
        widgets::{badge, card, command, teach},
        words::{counted, cut},
    },
    shapes::{Diagnosis, ErrorGroups, Finding, Need, Queue},
    visit::Visit,
};

const FINDINGS: usize = 5;
const ERROR_GROUPS: &[(&str, &str)] = &[("limit", "5")];
const QUEUES: usize = 8;

pub async fn show(visit: &Visit) -> Result<Page> {
    if !visit.caller.may(Need::Read) {
        let example = command(visit, "tokens create dashboard --actions read");
        let body = teach("This token cannot read", "Sign in with one that has the action read, or admin.", &example);
        return Ok(Page::new(Section::Overview, "Overview", body).still());
    }
    let rest = try_join3(
        visit.api.all::<Queue>("/v1/queues"),
        visit.api.get::<ErrorGroups>("/v1/jobs/errors", ERROR_GROUPS),
        activity::charts(visit, ("queue", "")),
    );
    let (diagnosis, rest) = join(visit.api.get::<Diagnosis>("/v1/status", &[]), rest).await;
    let diagnosis = optional(diagnosis)?;
    let (mut all, dead, charts) = match (visit.doubt.clone().map_or(rest, Err), &diagnosis) {
        // The operator's diagnosis comes even while the database is away, which is when it is needed.
        (Err(problem), Some(diagnosis)) => {
            let body = html! { (health(visit, diagnosis, &[])) p.callout.bad { (problem.detail) } };
            return Ok(Page::new(Section::Overview, "Overview", body));
        }
        (rest, _) => rest?,
    };
    all.sort_by_cached_key(|queue| {
        Reverse((queue.paused, queue.count("ready") + queue.count("running"), queue.count("dead"), queue.count("done")))
    });
    let body = html! {
        @if let Some(diagnosis) = &diagnosis { (health(visit, diagnosis, &all)) }
        @if all.is_empty() {
            (teach(
                "Run your first job",
                "Make a worker, deploy it, and give it a job. This page fills in by itself.",
                &first_steps(visit),
            ))
        } @else {
            (queues::tiles(visit, &all, ""))
            @if dead.dead > 0 {
                @let link = html! {
                    a href=(visit.link("/errors", &[])) { "All " (counted(dead.dead, "dead letter")) }
                };
                (card("Why jobs died", link, errors::groups(visit, &dead.groups, false)))
            }
            (charts)
            @let link = html! { a href=(visit.link("/queues", &[])) { "All " (counted(all.len() as u64, "queue")) } };
            (card("Busiest queues", link, queues::rows(visit, &all[..all.len().min(QUEUES)])))
        }
    };
    Ok(Page::new(Section::Overview, "Overview", body))
}

pub fn first_steps(visit: &Visit) -> String {
    let (deploy, enqueue) = (command(visit, "deploy"), command(visit, r#"enqueue greeter '{"name":"Ada"}' --wait"#));
    format!("wharfie new greeter && cd greeter\n{deploy}\n{enqueue}")
}

fn health(visit: &Visit, Diagnosis { findings, omitted }: &Diagnosis, queues: &[Queue]) -> Markup {
    let problems = findings.iter().filter(|finding| finding.severity != "info").count();
    let tone = match findings.first().map(|worst| &*worst.severity) {
        Some("critical") => "bad",
        Some("warning") => "warn",
        _ => "good",
    };
    let (first, rest) = findings.split_at(findings.len().min(FINDINGS));
    html! {
        section #health class={ "card health " (tone) } {
            header { h2 {
                @match problems {
                    0 if findings.is_empty() => { "All is well" }
                    0 => { "Nothing is wrong" }
                    1 => { "1 thing needs attention" }
                    _ => { (problems) " things need attention" }
                }
            } }
            @if !first.is_empty() { ul.findings { @for each in first { (finding(visit, each, queues)) } } }
            @if !rest.is_empty() {
                details.more {
                    summary { (rest.len()) " more" }
                    ul.findings { @for each in rest { (finding(visit, each, queues)) } }
                    @if *omitted > 0 { p.remark { (omitted) " more, of the same kinds, are left out." } }
                }
            }
        }
    }
}

fn finding(visit: &Visit, finding: &Finding, queues: &[Queue]) -> Markup {
    let name = finding.name.as_deref().unwrap_or_default();
    let elsewhere = finding.namespace.as_deref().filter(|namespace| *namespace != visit.namespace);
    let is_paused = finding.kind == "queue" && queues.iter().any(|queue| queue.name == name && queue.paused);
    let page = page_of(&finding.kind, name, visit.caller.operator).map(|path| match elsewhere {
        Some(namespace) => links::of_namespace(namespace) + &path,
        None => visit.link(&path, &[]),
    });
    html! {
        li id=(super::row_id(&[&finding.kind, &finding.subject, elsewhere.unwrap_or_default()])) {
            (badge(&finding.severity))
            div {
                p {
                    @if let Some(namespace) = elsewhere { code.chip { (namespace) } " " }
                    strong {
                        @if let Some(page) = &page { a href=(page) { (finding.subject) } } @else { (finding.subject) }
                    }
                    ": " (cut(&finding.detail, 500))
                }
                p.faint.sentence { @for (index, part) in finding.remedy.split('`').enumerate() {
                    @if index % 2 == 1 { code { (part) } } @else { (part) }
                } }
            }
            @if is_paused && elsewhere.is_none() { (RESUME_QUEUE.button(visit, &[("queue", name)])) }
        }
    }
}

/// Where there is more about a finding.
fn page_of(kind: &str, name: &str, is_operator: bool) -> Option<String> {
    Some(match kind {
        "queue" | "worker" | "connection" if !name.is_empty() => format!("/{kind}s/{}", links::segment(name)),
        "dead-letters" => links::with_query("/errors", &[("queue", name)]),
        "queue" | "worker" | "connection" | "secret" => format!("/{kind}s"),
        "bridge" | "node" if is_operator => format!("/{kind}s"),
        "quota" | "namespace" => "/usage".into(),
        _ => return None,
    })
}
