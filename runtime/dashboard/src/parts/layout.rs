//! The frame around every page.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::widgets::snippet;
use crate::{
    api::Problem,
    assets::{ICON, SCRIPT, STYLE},
    cookies::Notice,
    guard::PROOF,
    links::{self, SIGN_OUT},
    shapes::{Namespace, Need},
    visit::Visit,
};

/// How many namespaces the switch lists.
const SWITCH_LENGTH: &str = "15";

/// An entry of the navigation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    None,
    Overview,
    Queues,
    Jobs,
    Errors,
    Workers,
    Hooks,
    Schedules,
    Connections,
    Bridges,
    State,
    Secrets,
    Usage,
    Tokens,
    Audit,
    Namespaces,
    Nodes,
}

/// A section, with its title, its path, what it takes to see it, and the strokes of its icon.
type Entry = (Section, &'static str, &'static str, Need, &'static str);

#[rustfmt::skip]
const NAVIGATION: [(&str, &[Entry]); 3] = [
    ("", &[
        (Section::Overview, "Overview", "", Need::Read, "M1.5 8h3l2-5 3 10 2-5h3"),
        (Section::Queues, "Queues", "/queues", Need::Read, "M2 4h12M2 8h12M2 12h7"),
        (Section::Jobs, "Jobs", "/jobs", Need::Read, "M8 1.5l6 3v7l-6 3-6-3v-7zM2 4.5l6 3 6-3M8 7.5v7"),
        (Section::Errors, "Dead letters", "/errors", Need::Read, "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1"),
    ]),
    ("Code", &[
        (Section::Workers, "Workers", "/workers", Need::Read, "M5 4L1.5 8 5 12M11 4l3.5 4-3.5 4M9 3l-2 10"),
        (Section::Hooks, "Hooks", "/hooks", Need::Read, "M9 1.5L3 9h4.5L7 14.5 13 7H8.5z"),
        (Section::Schedules, "Schedules", "/schedules", Need::Read, "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5"),
        (Section::Connections, "Connections", "/connections", Need::Read, "M6 1.5V5M10 1.5V5M4 5h8v2.5a4 4 0 01-8 0zM8 11.5v3"),
        (Section::Bridges, "Bridges", "/bridges", Need::Operator, "M2 5h11l-2.5-2.5M14 11H3l2.5 2.5"),
        (Section::State, "State", "/state", Need::Read, "M3 4c0-2.7 10-2.7 10 0S3 6.7 3 4v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0"),
        (Section::Secrets, "Secrets", "/secrets", Need::Read, "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 015 0V7"),
    ]),
    ("Administration", &[
        (Section::Usage, "Usage", "/usage", Need::WholeRead, "M3 14V9M8 14V2M13 14V6"),
        (Section::Tokens, "Tokens", "/tokens", Need::Admin, "M5 8a3 3 0 100 6 3 3 0 000-6zM7.2 8.8L14 2M11.5 4.5l2 2"),
        (Section::Audit, "Audit log", "/audit", Need::WholeAdmin, "M3.5 1.5h9v13h-9zM6 5h4M6 8h4M6 11h2"),
        (Section::Namespaces, "Namespaces", "/namespaces", Need::Operator, "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z"),
        (Section::Nodes, "Nodes", "/nodes", Need::Operator, "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.1M4.5 11.25h.1"),
    ]),
];

pub struct Page {
    section: Section,
    title: String,
    /// What follows the title, such as a state.
    mark: Markup,
    buttons: Markup,
    body: Markup,
    status: StatusCode,
    is_live: bool,
}

impl Page {
    pub fn new(section: Section, title: &str, body: Markup) -> Self {
        let (mark, buttons) = (html! {}, html! {});
        Self { section, title: title.into(), mark, buttons, body, status: StatusCode::OK, is_live: true }
    }

    pub fn marked(self, mark: Markup) -> Self {
        Self { mark, ..self }
    }

    pub fn with_buttons(self, buttons: Markup) -> Self {
        Self { buttons, ..self }
    }

    /// Keeps the script from asking for it again and again.
    pub fn still(self) -> Self {
        Self { is_live: false, ..self }
    }

    pub fn of_problem(problem: &Problem, back: &str) -> Self {
        let body = html! { pre.callout.bad role="alert" { (problem.detail) } p { a.button href=(back) { "Go back" } } };
        Self { status: problem.status, ..Self::new(Section::None, title_of(problem), body).still() }
    }
}

fn title_of(problem: &Problem) -> &'static str {
    match problem.status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => "Not just now",
        _ => "That did not work",
    }
}

fn document(status: StatusCode, title: &str, head: Markup, body: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Wharfie" }
                link rel="icon" href=(ICON.path);
                link rel="stylesheet" href=(STYLE.path);
                script type="module" src=(SCRIPT.path) integrity=(SCRIPT.integrity) {}
                (head)
            }
            body { (body) }
        }
    };
    (status, Html(document.into_string())).into_response()
}

fn brand(href: &str) -> Markup {
    html! { a.brand href=(href) { img src=(ICON.path) alt="" width="24" height="24"; "Wharfie" } }
}

/// A page for someone who is not known.
pub fn bare(status: StatusCode, title: &str, head: Markup, body: Markup) -> Response {
    document(status, title, head, html! { main.lobby { (brand("/")) div.card.padded.stack { (body) } } })
}

pub fn bare_problem(problem: &Problem) -> Response {
    let body = html! {
        h1 { (title_of(problem)) }
        p.callout.bad role="alert" { (problem.detail) }
        p { a.button href="/" { "Try again" } " " a.button href=(links::SIGN_IN) { "Sign in" } }
    };
    bare(problem.status, title_of(problem), html! {}, body)
}

pub async fn respond(visit: &Visit, page: Page) -> Response {
    // A refresh keeps the frame that it has, and leaves a notice to the page that it is meant for.
    if visit.is_refresh() {
        return document(page.status, &page.title, html! {}, main(visit, &page));
    }
    let notice: Option<Notice> = visit.jar.get();
    let namespaces = match visit.caller.operator && visit.doubt.is_none() {
        true => visit.api.list("/v1/namespaces", &[("limit", SWITCH_LENGTH)]).await.unwrap_or_default(),
        false => Vec::new(),
    };
    let body = html! {
        a.skip href="#page" { "Skip to the content" }
        (sidebar(visit, page.section, &namespaces))
        div.sheet {
            (top_bar(visit, page.is_live))
            div #notices role="status" { @if let Some(notice) = &notice { (show_notice(notice)) } }
            (main(visit, &page))
        }
        dialog #confirm aria-labelledby="question" {
            p #question {}
            form.buttons method="dialog" { button value="" autofocus { "Go back" } button #agree value="yes" {} }
        }
    };
    let mut response = document(page.status, &page.title, html! {}, body);
    if notice.is_some() {
        visit.jar.remove::<Notice>(&mut response);
    }
    response
}

fn main(visit: &Visit, page: &Page) -> Markup {
    let mut entries = NAVIGATION.iter().flat_map(|(_, entries)| *entries);
    let parent = entries.find(|(section, _, path, ..)| *section == page.section && !visit.is_at(path));
    html! {
        main #page tabindex="-1" data-live[page.is_live] {
            header.heading {
                div.title {
                    @if let Some((_, title, path, ..)) = parent { a.parent href=(visit.link(path, &[])) { (title) } }
                    h1 { (page.title) }
                    (page.mark)
                }
                div.buttons { (page.buttons) }
            }
            (page.body)
        }
    }
}

fn show_notice(Notice { text, value }: &Notice) -> Markup {
    html! {
        div.notice.good data-fleeting[value.is_none()] {
            div { p { (text) } @if let Some(value) = value { (snippet(value)) } }
            button.scripted type="button" data-dismiss { "Dismiss" }
        }
    }
}

fn sidebar(visit: &Visit, current: Section, namespaces: &[Namespace]) -> Markup {
    let entries = NAVIGATION.iter().flat_map(|(_, entries)| *entries);
    let same_section = entries.filter(|(section, ..)| *section == current).map(|(_, _, path, ..)| *path).next();
    let label = html! { span.faint { "Namespace" } span.name { (visit.namespace) } };
    html! {
        header.sidebar {
            (brand(&visit.link("", &[])))
            @if namespaces.len() > 1 {
                details.namespace {
                    summary { (label) }
                    div.menu {
                        @for Namespace { name, .. } in namespaces {
                            a.name href={ (links::of_namespace(name)) (same_section.unwrap_or_default()) }
                                aria-current=[(*name == visit.namespace).then_some("true")] { (name) }
                        }
                        a.more href=(visit.link("/namespaces", &[])) { "All namespaces" }
                    }
                }
            } @else {
                div.namespace { div { (label) } }
            }
            nav aria-label="Sections" {
                @for (group, entries) in NAVIGATION {
                    @let offered = Vec::from_iter(entries.iter().filter(|(.., need, _)| visit.caller.may(*need)));
                    @if !group.is_empty() && !offered.is_empty() { p { (group) } }
                    @for (section, title, path, _, icon) in offered {
                        a href=(visit.link(path, &[])) aria-current=[(*section == current).then_some("page")] {
                            svg viewBox="0 0 16 16" aria-hidden="true" { path d=(icon) {} }
                            (title)
                        }
                    }
                }
            }
        }
    }
}

fn top_bar(visit: &Visit, is_live: bool) -> Markup {
    html! {
        div.top-bar {
            form role="search" action=(visit.link("/find", &[])) {
                input #find type="search" name="q" placeholder="Job id or queue name" aria-label="Find a job or a queue"
                    aria-keyshortcuts="/" autocomplete="off" spellcheck="false";
            }
            @if is_live { button.scripted #live type="button" data-state="live" { "Live" } }
            span.who.name.wide title="The token that is signed in" { (visit.caller.name) }
            form method="post" action=(SIGN_OUT) data-plain {
                input type="hidden" name=(PROOF) value=(visit.proof);
                button { "Sign out" }
            }
        }
    }
}
