//! The small pieces that many pages share.

use jiff::Timestamp;
use maud::{Markup, html};

use super::words::{cut, number, relative};
use crate::{shapes::LogLine, visit::Visit};

/// How many of a log's last lines are shown.
const LOG_LINES: usize = 500;

/// The colour of a state, an outcome or a severity. Its word is always there too.
pub fn tone(word: &str) -> &'static str {
    match word {
        "done" | "healthy" | "enabled" | "active" | "up" | "again" | "accepted" => "good",
        "dead" | "failed" | "fatal" | "down" | "unhealthy" | "error" | "critical" | "undelivered" | "expired" => "bad",
        "paused" | "blocked" | "retrying" | "throttled" | "backlogged" | "needs-consent" | "suspended" | "refused"
        | "interrupted" | "conflict" | "timed_out" | "warning" | "warn" | "stderr" | "deleting" | "unverified" => {
            "warn"
        }
        "running" | "ready" | "starting" | "rollout" => "busy",
        "waiting" | "scheduled" | "snoozed" | "parked" => "later",
        _ => "quiet",
    }
}

pub fn badge(word: &str) -> Markup {
    html! { span class={ "badge " (tone(word)) } { (word.replace(['-', '_'], " ")) } }
}

pub fn nothing() -> Markup {
    html! { span.faint { "–" } }
}

pub fn or_nothing(content: Option<impl maud::Render>) -> Markup {
    content.map_or_else(nothing, |content| content.render())
}

pub fn exact_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub fn when(visit: &Visit, time: impl Into<Option<Timestamp>>) -> Markup {
    let Some(time) = time.into() else { return nothing() };
    html! { time datetime=(format!("{time:.3}")) title=(exact_time(time)) { (relative(time, visit.now)) } }
}

/// A link to the page of a queue, a worker, a connection or a job.
pub fn name_link(visit: &Visit, kind: &str, name: &str) -> Markup {
    html! {
        a.name.mono[kind == "jobs"] href=(visit.link_to(kind, name)) title=[(name.len() > 24).then_some(name)] { (name) }
    }
}

/// The first few of `names`, as links.
pub fn name_links(visit: &Visit, kind: &str, names: &[String], most: usize) -> Markup {
    html! {
        span.names {
            @for name in names.iter().take(most) { (name_link(visit, kind, name)) }
            @if names.len() > most { span.faint { "and " (names.len() - most) " more" } }
            @if names.is_empty() { (nothing()) }
        }
    }
}

pub fn chips(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Markup {
    let texts = Vec::from_iter(texts);
    html! {
        span.names {
            @for text in &texts { code.chip { (cut(text.as_ref(), 200)) } }
            @if texts.is_empty() { (nothing()) }
        }
    }
}

/// A count that leads to what it counts. Zero stays in the background.
pub fn count_link(count: u64, href: &str, is_bad: bool) -> Markup {
    html! { @if count == 0 { span.faint { "0" } } @else { a.count.bad[is_bad] href=(href) { (number(count)) } } }
}

pub fn card(title: &str, aside: Markup, content: Markup) -> Markup {
    let id = title.to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    html! {
        section.card id={ "card-" (id) } {
            header { h2 { (title) } div.aside { (aside) } }
            (content)
        }
    }
}

/// A heading may start with `#` for a column of numbers, and then with `~` for one that phones leave out.
/// Its cells take the classes `number` and `wide`. An empty heading is that of the buttons.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll { table {
            thead { tr {
                @for heading in headings {
                    th.number[heading.starts_with('#')].wide[heading.contains('~')] scope="col" {
                        @if heading.trim_start_matches('~').is_empty() { span.unseen { "Actions" } }
                        (heading.trim_start_matches(['#', '~']))
                    }
                }
            } }
            tbody { (rows) }
        } }
    }
}

/// Names and values. Those with no value are left out.
pub fn facts<'a>(entries: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in entries { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
        }
    }
}

pub fn text(content: impl maud::Render) -> Option<Markup> {
    Some(content.render())
}

/// What stands in an empty list's place: what would be here, and how to make the first.
pub fn teach(title: &str, explanation: &str, example: &str) -> Markup {
    html! { section.card.empty { h2 { (title) } p { (explanation) } (snippet(example)) } }
}

pub fn snippet(text: &str) -> Markup {
    html! { div.snippet { pre tabindex="0" { (text) } button.scripted type="button" data-copy { "Copy" } } }
}

/// A command as it is typed for the namespace that is being looked at.
pub fn command(visit: &Visit, arguments: &str) -> String {
    let is_own = visit.namespace == visit.caller.namespace;
    if is_own { format!("wharfie {arguments}") } else { format!("wharfie --namespace {} {arguments}", visit.namespace) }
}

pub fn remark(text: &str) -> Markup {
    html! { p.remark { (text) } }
}

/// Links to the first page and the next, of a list that pages by the parameter `cursor`.
pub fn pager(visit: &Visit, next: Option<&str>) -> Markup {
    let is_first = visit.query.get("cursor").is_empty();
    html! {
        @if !is_first || next.is_some() {
            nav.pager aria-label="Pages" {
                @if !is_first { a.button href=(visit.here(&[("cursor", "")])) { "First page" } }
                @if let Some(next) = next { a.button rel="next" href=(visit.here(&[("cursor", next)])) { "Next page" } }
            }
        }
    }
}

/// Links that each give one parameter another value.
pub fn choices(visit: &Visit, label: &str, parameter: &str, values: &[&str], chosen: &str) -> Markup {
    html! {
        nav.choices aria-label=(label) {
            @for value in values {
                a href=(visit.here(&[(parameter, value)])) aria-current=[(*value == chosen).then_some("true")] { (value) }
            }
        }
    }
}

/// A field of a form that filters this page.
pub fn filter(visit: &Visit, label: &str, parameter: &str) -> Markup {
    html! {
        label {
            (label) input name=(parameter) value=(visit.query.get(parameter)) autocomplete="off" spellcheck="false";
        }
    }
}

pub fn log(lines: &[LogLine]) -> Markup {
    let skipped = lines.len().saturating_sub(LOG_LINES);
    html! {
        div.log tabindex="0" role="group" aria-label="Log" {
            @if skipped > 0 { p.faint { (skipped) " earlier lines are left out." } }
            @for line in &lines[skipped..] {
                div {
                    time title=(exact_time(line.at)) { (line.at.strftime("%H:%M:%S%.3f").to_string()) }
                    span class={ "level " (tone(&line.level)) } { (line.level) }
                    span { (line.message) }
                }
            }
        }
    }
}
