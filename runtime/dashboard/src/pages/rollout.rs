//! A rollout's two versions, side by side.

use maud::{Markup, html};

use super::api_path;
use crate::{
    actions::catalog::{DROP_ROLLOUT, PROMOTE_ROLLOUT, SHARE_ROLLOUT},
    api::{Result, optional},
    parts::{
        widgets::{badge, card, or_nothing, table, when},
        words::{bytes, duration, number},
    },
    shapes::{Contender, Rollout, Worker},
    visit::Visit,
};

pub async fn comparison(visit: &Visit, worker: &Worker) -> Result<Markup> {
    if worker.rollout.is_none() {
        return Ok(html! {});
    }
    let rollout = optional(visit.api.get(&format!("{}/rollout", api_path("workers", &worker.name)), &[]).await)?;
    let Some(Rollout { share, started_at, active, candidate }) = rollout else { return Ok(html! {}) };
    let fields = [("worker", &*worker.name)];
    let aside = html! {
        span.faint { "began " (when(visit, started_at)) }
        (DROP_ROLLOUT.button(visit, &fields))
        (PROMOTE_ROLLOUT.main_button(visit, &fields))
    };
    let rows = html! { (row(&active, "active", 100.0 - share)) (row(&candidate, "rollout", share)) };
    let input = html! {
        label { "Share, in percent" input type="number" name="share" value=(share) min="0" max="100" required; }
    };
    let headings = ["Version", "#Share", "#~Attempts", "#Failed", "#~Median", "#p95", "#~p99", "#~Peak memory"];
    Ok(card("Rollout", aside, html! { (table(&headings, rows)) (SHARE_ROLLOUT.form(visit, &fields, input)) }))
}

fn row(Contender { version, figures }: &Contender, role: &str, share: f64) -> Markup {
    let measured =
        |value: Option<f64>, show: fn(f64) -> String| or_nothing(value.filter(|_| figures.attempts > 0).map(show));
    let failed = figures.failures as f64 * 100.0 / figures.attempts.max(1) as f64;
    html! {
        tr {
            td { span.names { strong { "v" (version) } (badge(role)) } }
            td.number { (share) "%" }
            td.number.wide { (number(figures.attempts)) }
            td.number.bad[figures.failures > 0] { (measured(Some(failed), |percent| format!("{percent:.1}%"))) }
            td.number.wide { (measured(figures.p50_seconds, duration)) }
            td.number { (measured(figures.p95_seconds, duration)) }
            td.number.wide { (measured(figures.p99_seconds, duration)) }
            td.number.wide { (measured(figures.peak_memory_bytes, bytes)) }
        }
    }
}
