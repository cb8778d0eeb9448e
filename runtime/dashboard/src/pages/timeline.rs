//! A job's attempts, steps and children, in the order in which they happened.

use jiff::Timestamp;
use maud::{Markup, html};

use super::api_path;
use crate::{
    api::Result,
    parts::{
        body,
        chart::span,
        widgets::{badge, exact_time, log, name_link, pager, tone},
        words::{cut, duration, number, seconds_between},
    },
    shapes::{Attempt, Child, Job, Listing, Step},
    visit::Visit,
};

/// How many of the last attempts come with their logs. An earlier one's is a link away.
const LOGGED_ATTEMPTS: usize = 3;
const STEPS: &str = "50";
/// How many steps list their children, and how many each lists.
const STEPS_WITH_CHILDREN: usize = 5;
const CHILDREN: &str = "20";

struct Event {
    id: String,
    title: Markup,
    /// Its outcome or state.
    word: String,
    from: Timestamp,
    to: Timestamp,
    content: Markup,
}

pub async fn of(visit: &Visit, job: &Job) -> Result<Markup> {
    let path = format!("{}/steps", api_path("jobs", &job.id));
    let steps: Listing<Step> = match job.flow {
        Some(_) => visit.api.get(&path, &[("limit", STEPS), ("cursor", visit.query.get("cursor"))]).await?,
        None => Listing { items: Vec::new(), next: None },
    };
    let end = job.finished_at.unwrap_or(visit.now);
    let moment = |id: &str, title: &str, word: &str, at| Event {
        id: id.into(),
        title: html! { (title) },
        word: word.into(),
        from: at,
        to: at,
        content: html! {},
    };
    let mut events = vec![moment("enqueued", "Enqueued", "", job.created_at)];
    for (index, attempt) in job.attempts.iter().enumerate() {
        events.push(of_attempt(visit, attempt, job.attempts.len() - index));
    }
    let mut listings_left = STEPS_WITH_CHILDREN;
    for (index, step) in steps.items.iter().enumerate() {
        let mut children = Vec::new();
        if step.kind == "children" && listings_left > 0 {
            listings_left -= 1;
            children = visit.api.list(&format!("{path}/{}/children", step.number), &[("limit", CHILDREN)]).await?;
        }
        // The end of a wait is not on record, but it came before the next step.
        let next = steps.items.get(index + 1).map_or(end, |next| next.at);
        events.push(of_step(visit, step, step.until.map_or(next, |until| until.min(next)), &children));
    }
    events[1..].sort_by_key(|event| event.from);
    events.extend(job.finished_at.map(|at| moment("ended", "Ended", &job.state, at)));
    Ok(html! { (draw(&events, job.created_at, end)) (pager(visit, steps.next.as_deref())) })
}

fn draw(events: &[Event], start: Timestamp, end: Timestamp) -> Markup {
    let whole = seconds_between(start, end).max(1e-6);
    html! {
        ol.timeline {
            @for Event { id, title, word, from, to, content } in events {
                @let (begins, ends) = (seconds_between(start, *from).max(0.0), seconds_between(start, *to));
                li id=(id) class=(tone(word)) {
                    div.event {
                        div.names {
                            strong { (title) }
                            @if !word.is_empty() { (badge(word)) }
                            @if to > from { span.faint { (duration(ends - begins)) } }
                        }
                        (span(begins / whole, ends / whole, tone(word)))
                        time title=(exact_time(*from)) { "+" (duration(begins)) }
                    }
                    (content)
                }
            }
        }
    }
}

/// `from_last` is 1 for the latest attempt.
fn of_attempt(visit: &Visit, attempt: &Attempt, from_last: usize) -> Event {
    let number = attempt.number.to_string();
    let is_chosen = visit.query.get("attempt") == number;
    let is_whole = is_chosen || from_last <= LOGGED_ATTEMPTS;
    let has_more = !attempt.logs.is_empty()
        || attempt.failure.is_some()
        || attempt.error.as_ref().is_some_and(|it| it.len() > 300);
    let content = html! {
        @if let Some(error) = &attempt.error { pre.reason { (cut(error, if is_whole { usize::MAX } else { 300 })) } }
        @if is_whole {
            @if let Some(failure) = &attempt.failure {
                details { summary { "Code and details" } (body::json(failure.get())) }
            }
            @if !attempt.logs.is_empty() {
                details open[is_chosen || from_last == 1] {
                    summary { "Log (" (attempt.logs.len()) ")" } (log(&attempt.logs))
                }
            }
        } @else if has_more {
            a href={ (visit.here(&[("attempt", &number)])) "#attempt-" (number) } { "Show all of it" }
        }
    };
    Event {
        id: format!("attempt-{number}"),
        title: html! { "Attempt " (number) @if let Some(version) = attempt.version { span.faint { " v" (version) } } },
        word: attempt.outcome.clone(),
        from: attempt.started_at,
        to: attempt.finished_at,
        content,
    }
}

fn of_step(visit: &Visit, step: &Step, wait_end: Timestamp, children: &[Child]) -> Event {
    let kind = match &*step.kind {
        "run" => "Step",
        "sleep" => "Sleep",
        "signal" => "Signal",
        _ => "Children",
    };
    let counts = step.counts.iter().flatten().filter(|(_, count)| **count > 0);
    let counts = Vec::from_iter(counts.map(|(name, count)| format!("{} {name}", number(*count))));
    let content = html! {
        @if !counts.is_empty() { p.faint { (counts.join(", ")) } }
        @if !children.is_empty() {
            ul.children { @for Child { id, state, error } in children {
                li {
                    (name_link(visit, "jobs", id))
                    (badge(state.as_deref().unwrap_or("unfinished")))
                    @if let Some(error) = error { span.gist.bad { (cut(error, 200)) } }
                }
            } }
        }
        @if let Some(encoding) = &step.value_encoding {
            details open[step.state == "failed"] {
                summary { "Value" } (body::encoded(step.value.as_deref(), encoding))
            }
        }
    };
    Event {
        id: format!("step-{}", step.number),
        title: html! { (kind) " " code { (cut(&step.name, 120)) } },
        word: step.state.clone(),
        from: step.at,
        to: if step.kind == "run" { step.at } else { wait_end },
        content,
    }
}
