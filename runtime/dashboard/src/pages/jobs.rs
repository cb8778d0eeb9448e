//! The list of jobs, with its filters.

use futures_util::future::try_join;
use maud::{Markup, html};

use super::{api_path, overview::first_steps, paging, passed_on};
use crate::{
    actions::catalog::{CANCEL_JOB, CANCEL_JOBS, DELETE_JOBS, RETRY_JOB, RETRY_JOBS},
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{badge, filter, name_link, pager, remark, table, teach, when},
        words::{compact, cut, number},
    },
    shapes::{Job, Listing, Queue, STATES, can_be_retried, is_finished},
    visit::Visit,
};

/// The filters that have a field, each with its label.
const FIELDS: [(&str, &str); 5] =
    [("queue", "Queue"), ("worker", "Worker"), ("tag", "Tag"), ("connection", "Connection"), ("error", "Error holds")];
const FILTERS: [&str; 7] = ["state", "queue", "worker", "tag", "connection", "error", "error_group"];

pub async fn list(visit: &Visit) -> Result<Page> {
    let picked = passed_on(visit, &FILTERS);
    let query = [&picked[..], &paging(visit)[..]].concat();
    let found = try_join(visit.api.get::<Listing<Job>>("/v1/jobs", &query), queues(visit)).await;
    // A slip in a filter leaves the form there to be mended.
    let (found, queues, refusal) = match found {
        Ok((found, queues)) => (found, queues, None),
        Err(problem) if matches!(problem.status.as_u16(), 400 | 404) && !picked.is_empty() => {
            (Listing { items: Vec::new(), next: None }, Vec::new(), Some(problem.detail))
        }
        Err(problem) => return Err(problem),
    };
    if queues.is_empty() && picked.is_empty() {
        let explanation = "A job is a payload in a queue. It comes from the API, a hook, a schedule or another job.";
        return Ok(Page::new(Section::Jobs, "Jobs", teach("No jobs yet", explanation, &first_steps(visit))));
    }
    let is_counted = refusal.is_none() && picked.iter().all(|(name, _)| matches!(*name, "state" | "queue" | "worker"));
    let count = |state: &str| is_counted.then(|| queues.iter().map(|queue| queue.count(state)).sum::<u64>());
    let (state, group) = (visit.query.get("state"), visit.query.get("error_group"));
    let body = html! {
        nav.tabs aria-label="States" {
            @for tab in [""].into_iter().chain(STATES) {
                a href=(visit.here(&[("state", tab), ("cursor", "")])) aria-current=[(tab == state).then_some("true")] {
                    @if tab.is_empty() { "all" } @else { (tab) }
                    @if let Some(count @ 1..) = count(tab) { " " span.bad[tab == "dead"] { (compact(count as f64)) } }
                }
            }
        }
        section #list .card {
            form.fields.filters {
                @for (name, value) in passed_on(visit, &["state", "error_group"]) {
                    input type="hidden" name=(name) value=(value);
                }
                @for (name, label) in FIELDS { (filter(visit, label, name)) }
                button { "Filter" }
            }
            @if !group.is_empty() {
                p.remark.group {
                    "With errors like " code { (group) } " "
                    a href=(visit.here(&[("error_group", ""), ("cursor", "")])) { "Show all" }
                }
            }
            @if let Some(refusal) = &refusal { p.callout.bad role="alert" { (refusal) } }
            @else if !found.items.is_empty() { (rows(visit, &found.items)) }
            @else if found.next.is_some() { (remark("Nothing matches so far. The next page searches on.")) }
            @else { (remark("No job matches.")) }
        }
        (pager(visit, found.next.as_deref()))
    };
    let has_any = !found.items.is_empty() && !state.is_empty();
    let buttons = html! { @if has_any { (bulk_buttons(visit, &picked, state, count(state))) } };
    // A search reads many jobs, which is worth doing once but not every few seconds.
    let page = Page::new(Section::Jobs, "Jobs", body).with_buttons(buttons);
    Ok(if group.is_empty() && visit.query.get("error").is_empty() { page } else { page.still() })
}

/// The queues that the filter covers.
async fn queues(visit: &Visit) -> Result<Vec<Queue>> {
    let mut queues: Vec<Queue> = match visit.query.get("queue") {
        "" => visit.api.all("/v1/queues").await?,
        name => vec![visit.api.get(&api_path("queues", name), &[]).await?],
    };
    let worker = visit.query.get("worker");
    queues.retain(|queue| worker.is_empty() || queue.worker.as_deref() == Some(worker));
    Ok(queues)
}

fn bulk_buttons(visit: &Visit, picked: &[(&str, &str)], state: &str, count: Option<u64>) -> Markup {
    let others = picked.iter().filter(|(name, _)| *name != "state");
    let terms = Vec::from_iter(others.map(|(name, value)| format!("{} “{value}”", name.replace('_', " "))));
    let place = if terms.is_empty() { "in every queue".into() } else { format!("with {}", terms.join(" and ")) };
    let which = format!(
        "every {state} job {place}{}",
        count.map_or(String::new(), |count| format!(" ({} now)", number(count)))
    );
    let fields = [picked, &[("which", &*which)]].concat();
    html! {
        @if can_be_retried(state) { (RETRY_JOBS.button(visit, &fields)) }
        @if is_finished(state) { (DELETE_JOBS.button(visit, &fields)) } @else { (CANCEL_JOBS.button(visit, &fields)) }
    }
}

pub fn rows(visit: &Visit, jobs: &[Job]) -> Markup {
    let rows = html! {
        @for job in jobs {
            @let fields = [("job", &*job.id), ("queue", &*job.queue)];
            tr id=(job.id) {
                td { (badge(&job.state)) }
                td.fill {
                    span.names {
                        (name_link(visit, "jobs", &job.id)) span.below { (name_link(visit, "queues", &job.queue)) }
                    }
                    (gist(job))
                }
                td.number.wide { (job.attempt_count) }
                td.wide { (when(visit, job.created_at)) }
                td.wide { (when(visit, job.finished_at.or(job.due_at))) }
                td.wide { div.buttons {
                    @if can_be_retried(&job.state) { (RETRY_JOB.button(visit, &fields)) }
                    @else if !is_finished(&job.state) { (CANCEL_JOB.button(visit, &fields)) }
                } }
            }
        }
    };
    table(&["State", "Job", "#~Attempts", "~Created", "~Ended or due", "~"], rows)
}

/// The one line that tells most about a job.
fn gist(job: &Job) -> Markup {
    let payload = job.payload.as_deref().filter(|_| job.payload_encoding != "base64");
    html! {
        @if let Some(error) = &job.error { p.gist.bad { (cut(error, 240)) } }
        @else if let Some(hindrance) = job.waiting_for.as_ref().filter(|it| !matches!(&*it.reason, "turn" | "attempt")) {
            p.gist { (cut(&hindrance.detail, 240)) }
        }
        @else if let Some(payload) = payload { p.gist.mono { (cut(payload.get(), 240)) } }
        @else { p.gist { (cut(&job.content_type, 240)) } }
    }
}
