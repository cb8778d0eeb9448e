//! Doing what a form asks. Each action is one call to the API, described in [`catalog`].

pub mod catalog;
mod upload;

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
    routing::post,
};
use maud::{Markup, html};
use serde_json::Value;

pub use self::upload::upload_form;
use crate::{
    Routes,
    api::{Problem, Result, json_of},
    cookies::Notice,
    guard::{Fields, PROOF},
    links,
    parts::{
        layout::{self, Page, Section},
        words::{cut, number},
    },
    shapes::Need,
    visit::Visit,
};

/// The field that names the page to go back to.
pub const BACK: &str = "back";
const CONFIRMED: &str = "confirmed";

/// Gives a request's content type and its body.
type MakeBody = fn(&Fields) -> (&'static str, String);

/// In its texts, `{name}` stands for that field of the form, and `{reply.name}` for one of the API's reply.
pub struct Action {
    name: &'static str,
    label: &'static str,
    need: Need,
    method: &'static str,
    path: &'static str,
    /// The fields that go into the query, unless they are empty.
    query: &'static [&'static str],
    body: Option<MakeBody>,
    /// What is asked first.
    question: Option<&'static str>,
    is_destructive: bool,
    done: &'static str,
    /// The field of the reply that is shown once, to be copied.
    reveals: Option<&'static str>,
}

pub fn routes() -> Routes {
    let mut routes = Routes::new();
    for (path, handler) in [("/do/{action}", post(act)), ("/deploy", post(upload::deploy))] {
        for path in links::in_any_namespace(path) {
            routes = routes.route(&path, handler.clone());
        }
    }
    routes
}

impl Action {
    /// Whether the token may do it to the things that `fields` name.
    pub fn is_offered(&self, visit: &Visit, fields: &[(&str, &str)]) -> bool {
        visit.caller.may(self.need) && fields.iter().all(|(kind, name)| visit.caller.reaches(kind, name))
    }

    /// A button that does it, if the token may.
    pub fn button(&self, visit: &Visit, fields: &[(&str, &str)]) -> Markup {
        self.labelled(visit, fields, self.label)
    }

    pub fn labelled(&self, visit: &Visit, fields: &[(&str, &str)], label: &str) -> Markup {
        self.wrap(visit, fields, "inline", html! { button.danger[self.is_destructive] { (label) } })
    }

    /// The button that a page is there for.
    pub fn main_button(&self, visit: &Visit, fields: &[(&str, &str)]) -> Markup {
        self.wrap(visit, fields, "inline", html! { button.primary { (self.label) } })
    }

    /// A form with `inputs` to fill in.
    pub fn form(&self, visit: &Visit, fields: &[(&str, &str)], inputs: Markup) -> Markup {
        self.wrap(visit, fields, "fields", html! { (inputs) button.primary { (self.label) } })
    }

    fn wrap(&self, visit: &Visit, fields: &[(&str, &str)], class: &str, content: Markup) -> Markup {
        if !self.is_offered(visit, fields) {
            return html! {};
        }
        let given = |name: &str| fields.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
        let question = self.question.map(|question| fill(question, given));
        html! {
            form class=(class) method="post" action=(visit.link_to("do", self.name)) data-confirm=[question] {
                input type="hidden" name=(PROOF) value=(visit.proof);
                @if given(BACK).is_none() { input type="hidden" name=(BACK) value=(visit.here(&[])); }
                @for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
                    input type="hidden" name=(name) value=(value);
                }
                (content)
            }
        }
    }

    /// What a browser with no script gets in place of a dialog.
    fn ask(&self, visit: &Visit, question: &str, fields: &Fields) -> Page {
        let body = html! {
            section.card { div.padded.stack {
                p { (fill(question, |name| Some(fields.get(name).to_owned()))) }
                form.buttons method="post" action=(visit.link_to("do", self.name)) {
                    @for (name, value) in &fields.0 { input type="hidden" name=(name) value=(value); }
                    input type="hidden" name=(CONFIRMED) value="yes";
                    button.primary.danger[self.is_destructive] { (self.label) }
                    a.button href=(links::own_page(fields.get(BACK))) { "Go back" }
                }
            } }
        };
        Page::new(Section::None, "Are you sure?", body).still()
    }

    async fn perform(&self, visit: &Visit, fields: &Fields) -> Result<Notice> {
        let path = fill(self.path, |name| Some(links::segment(fields.get(name)).to_string()));
        let target = links::with_query(&path, &Vec::from_iter(self.query.iter().map(|name| (*name, fields.get(name)))));
        let body = self.body.map(|make| make(fields)).map(|(content_type, text)| (content_type, Body::from(text)));
        let reply = visit.api.send(self.method, &target, body).await?;
        // A reply may hold a whole payload, so it is read only if it is quoted.
        let is_quoted = self.reveals.is_some() || self.done.contains("{reply.");
        let reply: Value = if is_quoted { json_of(reply).await? } else { Value::Null };
        let text = fill(self.done, |name| match name.strip_prefix("reply.").map(|name| &reply[name]) {
            Some(value) => value.as_u64().map(number).or_else(|| value.as_str().map(str::to_owned)),
            None => Some(cut(fields.get(name), 200)),
        });
        Ok(Notice { text, value: self.reveals.and_then(|name| reply[name].as_str()).map(str::to_owned) })
    }
}

/// Puts values in the places of `template`. What is put in is not searched for places again.
fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = template.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (name, rest) in parts.filter_map(|part| part.split_once('}')) {
        text.extend([&value(name).unwrap_or_default(), rest]);
    }
    text
}

async fn act(visit: Visit, body: Body) -> Response {
    let checked = Fields::read(body).await.and_then(|fields| {
        fields.check_proof(&visit.headers, &visit.proof)?;
        let action = catalog::ALL.iter().find(|action| action.name == visit.path.get("action"));
        Ok((action.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such action"))?, fields))
    });
    match checked {
        Err(problem) => conclude(&visit, "/", Err(problem)).await,
        Ok((action, fields)) => match action.question.filter(|_| fields.get(CONFIRMED).is_empty()) {
            Some(question) => layout::respond(&visit, action.ask(&visit, question, &fields)).await,
            None => conclude(&visit, fields.get(BACK), action.perform(&visit, &fields).await).await,
        },
    }
}

/// Sends the visitor on to `next` with the notice, or shows the problem. The script gets either as text,
/// so that it can leave the page as it is.
async fn conclude(visit: &Visit, next: &str, outcome: Result<Notice>) -> Response {
    let (next, is_scripted) = (links::own_page(next), visit.headers.contains_key("wharfie-script"));
    match outcome {
        Ok(notice) => {
            let mut response =
                if is_scripted { next.to_owned().into_response() } else { Redirect::to(next).into_response() };
            visit.jar.put(&mut response, &notice);
            response
        }
        Err(Problem { status, detail }) if is_scripted => (status, detail).into_response(),
        Err(problem) => layout::respond(visit, Page::of_problem(&problem, next)).await,
    }
}
