//! One job: why it is where it is, what it was given, and what has happened to it.

use maud::{Markup, html};

use super::{api_path, timeline};
use crate::{
    actions::{
        BACK,
        catalog::{CANCEL_JOB, DELETE_JOB, RESUME_QUEUE, RETRY_JOB},
    },
    api::Result,
    parts::{
        body,
        layout::{Page, Section},
        widgets::{badge, card, exact_time, facts, name_link, text, tone, when},
        words::{counted, cut, number},
    },
    shapes::{Hindrance, Job, can_be_retried, is_finished},
    visit::Visit,
};

const HEADERS: usize = 100;

pub async fn show(visit: &Visit) -> Result<Page> {
    let job: Job = visit.api.get(&api_path("jobs", visit.path.get("job")), &[("brief", "true")]).await?;
    let history = timeline::of(visit, &job).await?;
    let download = |part: &str, content_type: Option<&str>| {
        html! {
            @if let Some(content_type) = content_type { span.faint.name { (cut(content_type, 80)) } }
            a href={ (visit.link_to("jobs", &job.id)) "/" (part) } download={ (job.id) "." (part) } { "Download" }
        }
    };
    let body = html! {
        @if let Some(hindrance) = &job.waiting_for { (why_it_waits(visit, &job, hindrance)) }
        @if let Some(error) = &job.error {
            section #error .callout.bad {
                h2 { @if is_finished(&job.state) { "Error" } @else { "The last attempt’s error" } }
                pre tabindex="0" { (error) }
            }
        }
        div #parts .columns.uneven {
            div.stack {
                (card(
                    "Payload",
                    download("payload", Some(&job.content_type)),
                    body::encoded(job.payload.as_deref(), &job.payload_encoding),
                ))
                @if let Some(encoding) = &job.result_encoding {
                    (card(
                        "Result",
                        download("result", job.result_content_type.as_deref()),
                        body::encoded(job.result.as_deref(), encoding),
                    ))
                }
                (card("Timeline", html! {}, history))
            }
            div.stack {
                (card("Details", html! {}, details(visit, &job)))
                @if !job.headers.is_empty() { (card("Headers", html! {}, headers(&job))) }
            }
        }
    };
    let fields = [("job", &*job.id), ("queue", &*job.queue)];
    let list = visit.link("/jobs", &[("queue", &job.queue), ("state", &job.state)]);
    let buttons = html! {
        @if can_be_retried(&job.state) { (RETRY_JOB.main_button(visit, &fields)) }
        @if is_finished(&job.state) { (DELETE_JOB.button(visit, &[fields[0], fields[1], (BACK, &list)])) }
        @else { (CANCEL_JOB.button(visit, &fields)) }
    };
    let page = Page::new(Section::Jobs, &job.id, body).marked(badge(&job.state)).with_buttons(buttons);
    Ok(if job.state == "done" { page.still() } else { page })
}

fn why_it_waits(visit: &Visit, job: &Job, Hindrance { reason, detail, until, job: other }: &Hindrance) -> Markup {
    html! {
        section #hindrance class={ "callout " (if reason == "pause" || reason == "consumer" { "warn" } else {
            tone(&job.state)
        }) } {
            h2 { @if job.state == "running" { "Running" } @else { "Why it waits" } }
            p.sentence { (detail) }
            @if let Some(until) = until { p { "Until " (exact_time(*until)) ", " (when(visit, *until)) } }
            @if let Some(other) = other { p { "It waits for " (name_link(visit, "jobs", other)) } }
            @if let Some(progress) = &job.progress {
                p { progress value=(progress.fraction) aria-label="Progress" {} " " (progress.message) }
            }
            @if reason == "pause" { (RESUME_QUEUE.labelled(visit, &[("queue", &job.queue)], "Resume the queue")) }
        }
    }
}

fn details(visit: &Visit, job: &Job) -> Markup {
    let code = |text: &String| html! { code { (text) } };
    let job_link = |id: &String| name_link(visit, "jobs", id);
    let time = |time| html! { (when(visit, time)) div.faint { (exact_time(time)) } };
    let tags = html! {
        span.names { @for tag in &job.tags { a.chip href=(visit.link("/jobs", &[("tag", tag)])) { (tag) } } }
    };
    let flow = job.flow.as_ref().map(|flow| {
        html! { (counted(flow.steps, "step")) @if let Some(version) = flow.version { ", on version " (version) } }
    });
    facts([
        ("Queue", Some(name_link(visit, "queues", &job.queue))),
        ("Connection", job.connection.as_ref().map(|name| name_link(visit, "connections", name))),
        ("Attempts", text(number(job.attempt_count))),
        ("Flow", flow),
        ("Priority", text(job.priority).filter(|_| job.priority != 0)),
        ("Key", job.key.as_ref().map(code)),
        ("Unique", job.unique.as_ref().map(code)),
        ("Tags", Some(tags).filter(|_| !job.tags.is_empty())),
        ("Parent", job.parent.as_ref().map(job_link)),
        ("Root", job.root.as_ref().filter(|_| job.root != job.parent).map(job_link)),
        ("Created", Some(time(job.created_at))),
        ("Due", job.due_at.map(time)),
        ("Ended", job.finished_at.map(time)),
    ])
}

fn headers(job: &Job) -> Markup {
    html! {
        dl.facts.stacked {
            @for (name, value) in job.headers.iter().take(HEADERS) {
                div { dt { (cut(name, 200)) } dd { code { (cut(value, 1000)) } } }
            }
        }
        @if job.headers.len() > HEADERS { p.remark { (job.headers.len() - HEADERS) " more are left out." } }
    }
}
