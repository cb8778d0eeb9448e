//! Dead letters, grouped by their errors.

use maud::{Markup, html};

use super::{passed_on, row_id};
use crate::{
    actions::catalog::{DELETE_JOBS, RETRY_JOBS},
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{command, filter, name_link, remark, table, teach, when},
        words::{counted, number},
    },
    shapes::{ErrorGroup, ErrorGroups},
    visit::Visit,
};

pub async fn list(visit: &Visit) -> Result<Page> {
    let picked = passed_on(visit, &["queue", "worker"]);
    let ErrorGroups { groups: found, dead, examined } = visit.api.get("/v1/jobs/errors", &picked).await?;
    let body = html! {
        @if dead == 0 && picked.is_empty() {
            (teach(
                "No dead letters",
                "A job that fails for good, or runs out of attempts, waits here until you retry or delete it.",
                &command(visit, "jobs list --state dead"),
            ))
        } @else {
            section.card {
                form.fields.filters {
                    (filter(visit, "Queue", "queue")) (filter(visit, "Worker", "worker")) button { "Filter" }
                }
                @if dead == 0 { (remark("No dead letter matches.")) } @else { (groups(visit, &found, true)) }
                @if examined < dead {
                    p.remark {
                        "Grouped from the latest " (number(examined)) " of " (number(dead))
                        ". An action on a group covers its older jobs too."
                    }
                }
            }
        }
    };
    let which = format!("all {}, whatever the error", counted(dead, "dead letter"));
    let everything = [&picked[..], &[("state", "dead"), ("which", &*which)]].concat();
    let buttons =
        html! { @if dead > 0 { (RETRY_JOBS.button(visit, &everything)) (DELETE_JOBS.button(visit, &everything)) } };
    let mark = html! { @if dead > 0 { span.badge.plain.bad { (number(dead)) } } };
    Ok(Page::new(Section::Errors, "Dead letters", body).marked(mark).with_buttons(buttons))
}

pub fn groups(visit: &Visit, groups: &[ErrorGroup], offers_deleting: bool) -> Markup {
    let rows = html! {
        @for ErrorGroup { queue, pattern, count, exact, first_at, last_at, last_job } in groups {
            @let picked = [("queue", &**queue), ("state", "dead"), ("error_group", &**pattern)];
            @let which = format!(
                "{}{} of {queue} with the error “{pattern}”",
                if *exact { "" } else { "at least " },
                counted(*count, "dead job"),
            );
            @let fields = [&picked[..], &[("which", &*which)]].concat();
            tr id=(row_id(&[queue, pattern])) {
                td.number { a.count.bad href=(visit.link("/jobs", &picked)) { (number(*count)) @if !exact { "+" } } }
                td.fill {
                    a.message href=(visit.link_to("jobs", last_job)) title="The latest such job" { (pattern) }
                    div.below { (name_link(visit, "queues", queue)) }
                }
                td.wide { (when(visit, *first_at)) }
                td.wide { (when(visit, *last_at)) }
                td { div.buttons {
                    (RETRY_JOBS.labelled(visit, &fields, "Retry"))
                    @if offers_deleting { (DELETE_JOBS.labelled(visit, &fields, "Delete")) }
                } }
            }
        }
    };
    table(&["#Jobs", "Error", "~First", "~Latest", ""], rows)
}
