//! The four charts of a namespace, a queue or a worker.

use maud::{Markup, html};

use crate::{
    api::{Result, optional},
    parts::{
        chart::Chart,
        widgets::choices,
        words::{compact, duration, number},
    },
    shapes::{Activity, Point},
    visit::Visit,
};

const WINDOWS: [&str; 4] = ["5m", "1h", "24h", "7d"];

/// `of` narrows them, as `("queue", name)` does.
pub async fn charts(visit: &Visit, of: (&str, &str)) -> Result<Markup> {
    let over = WINDOWS.into_iter().find(|window| *window == visit.query.get("over")).unwrap_or("1h");
    let activity = optional(visit.api.get("/v1/activity", &[("over", over), of]).await)?;
    Ok(activity.map(|activity| draw(visit, over, &activity)).unwrap_or_default())
}

fn draw(visit: &Visit, over: &str, Activity { step_seconds, points }: &Activity) -> Markup {
    let series = |value: &dyn Fn(&Point) -> f64| points.iter().map(|point| (point.at, value(point))).collect();
    // The last step is still filling, and would look like a fall. The one before stands in for what is missing.
    let rates = |count: fn(&Point) -> u64| {
        let mut before = 0.0;
        let rate = |point: &Point| {
            let missing = (1.0 - visit.now.duration_since(point.at).as_secs_f64() / step_seconds).clamp(0.0, 1.0);
            before = count(point) as f64 + before * missing;
            (point.at, before * 60.0 / step_seconds)
        };
        points.iter().map(rate).collect()
    };
    let sum = |count: fn(&Point) -> u64| points.iter().map(count).sum::<u64>();
    let per_minute = |rate: f64| format!("{}/min", compact(rate));
    let longest_wait = points.iter().filter_map(|point| point.wait_seconds).fold(0.0, f64::max);
    let charts = [
        Chart {
            title: "Throughput",
            headline: (number(sum(|point| point.done)), "done"),
            tone: "good",
            points: rates(|point| point.done),
            show: &per_minute,
        },
        Chart {
            title: "Failures",
            headline: (number(sum(|point| point.failed)), "attempts"),
            tone: "bad",
            points: rates(|point| point.failed),
            show: &per_minute,
        },
        Chart {
            title: "Backlog",
            headline: (number(points.iter().map(|point| point.backlog).max().unwrap_or(0)), "at its peak"),
            tone: "busy",
            points: series(&|point| point.backlog as f64),
            show: &compact,
        },
        Chart {
            title: "Mean wait",
            headline: (duration(longest_wait), "at its peak"),
            tone: "later",
            points: series(&|point| point.wait_seconds.unwrap_or(0.0)),
            show: &duration,
        },
    ];
    html! {
        section #activity {
            header.line { h2 { "Activity" } (choices(visit, "Length of time", "over", &WINDOWS, over)) }
            div.charts { @for chart in &charts { (chart.render(visit.now)) } }
        }
    }
}
