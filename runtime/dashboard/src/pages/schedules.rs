//! Schedules, with their last and next ticks.

use maud::html;

use super::paging;
use crate::{
    actions::catalog::RUN_SCHEDULE,
    api::Result,
    parts::{
        layout::{Page, Section},
        widgets::{count_link, name_link, pager, table, teach, when},
    },
    shapes::{Listing, Schedule},
    visit::Visit,
};

const EXAMPLE: &str =
    "[schedules.nightly]\ncron = \"30 2 * * *\"\ntimezone = \"America/New_York\"\nqueue = \"reports\"";

pub async fn list(visit: &Visit) -> Result<Page> {
    let Listing::<Schedule> { items, next } = visit.api.get("/v1/schedules", &paging(visit)).await?;
    if items.is_empty() {
        let explanation =
            "A schedule is a clock that feeds a queue. Add one to a worker’s wharfie.toml, and deploy it.";
        return Ok(Page::new(Section::Schedules, "Schedules", teach("No schedules yet", explanation, EXAMPLE)));
    }
    let rows = html! {
        @for it in &items {
            @let jobs = visit.link("/jobs", &[("queue", &it.queue), ("tag", &format!("schedule:{}", it.name))]);
            tr id={ "schedule-" (it.worker) "/" (it.name) } {
                td.fill {
                    a.name href=(jobs) { (it.name) }
                    p.gist {
                        @if let Some(cron) = &it.cron {
                            code { (cron) } " " (it.timezone.as_deref().unwrap_or_default())
                        }
                        @if let Some(every) = &it.every { "every " (every) }
                        @if it.per_connection { ", for each connection" }
                    }
                }
                td.wide { (name_link(visit, "workers", &it.worker)) }
                td.wide { (name_link(visit, "queues", &it.queue)) }
                td.wide {
                    @if let (Some(job), Some(tick)) = (&it.last_job, it.last_tick) {
                        a href=(visit.link_to("jobs", job)) { (when(visit, tick)) }
                    }
                    @else { (when(visit, it.last_tick)) }
                }
                td { (when(visit, it.next_ticks.first().copied())) }
                td.number.wide { (count_link(it.skipped, &jobs, false)) }
                td { div.buttons { @if !it.per_connection {
                    (RUN_SCHEDULE.button(
                        visit,
                        &[("worker", &it.worker), ("queue", &it.queue), ("schedule", &it.name)],
                    ))
                } } }
            }
        }
    };
    let body = html! {
        section.card { (table(&["Schedule", "~Worker", "~Queue", "~Last", "Next", "#~Skipped", ""], rows)) }
        (pager(visit, next.as_deref()))
    };
    Ok(Page::new(Section::Schedules, "Schedules", body))
}
