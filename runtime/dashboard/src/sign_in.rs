//! Trading a token for a session, and ending one.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use cookie::time::Duration;
use maud::html;

use crate::{
    Routes, Site,
    api::{Client, Problem, Result},
    cookies::{Jar, Notice, random_proof},
    guard::{self, Fields, PROOF},
    links::{self, SIGN_IN, SIGN_OUT},
    parts::layout,
    sessions::Session,
    shapes::Caller,
};

/// Holds the proof of the sign-in form, so that no other site can sign a visitor in as someone else.
const PROOF_COOKIE: &str = "wharfie_sign_in";
/// A longer one would not fit in a cookie.
const TOKEN_BYTES: usize = 2048;

pub fn routes() -> Routes {
    Routes::new().route(SIGN_IN, get(ask).post(sign_in)).route(SIGN_OUT, post(sign_out))
}

async fn ask(State(site): State<Arc<Site>>, head: Parts) -> Response {
    let query = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
    let next = links::own_page(query.get("next"));
    if head.headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site") {
        // A link in an alert comes with no strict cookie. A step from this page does, if there is one.
        let onward = html! { meta http-equiv="refresh" content={ "0; url=" (next) }; };
        return layout::bare(StatusCode::OK, "Opening", onward, html! { p { a href=(next) { "Open the dashboard" } } });
    }
    form(&Jar::of(&site, &head), next, None)
}

fn form(jar: &Jar, next: &str, problem: Option<&Problem>) -> Response {
    // Another tab may be showing the form too.
    let known = jar.plain(PROOF_COOKIE).find(|proof| !proof.is_empty());
    let proof = known.map_or_else(random_proof, str::to_owned);
    let body = html! {
        h1 { "Sign in" }
        @if let Some(problem) = problem { p.callout.bad #refusal role="alert" { (problem.detail) } }
        form.stack method="post" action=(SIGN_IN) data-plain {
            input type="hidden" name=(PROOF) value=(proof);
            input type="hidden" name="next" value=(next);
            label {
                "Token"
                input type="password" name="token" required autofocus autocomplete="current-password"
                    aria-describedby=[problem.map(|_| "refusal")];
            }
            button.primary { "Sign in" }
        }
        p.hint {
            "The admin token is the server’s " code { "WHARFIE_ADMIN_TOKEN" } ", or else is in the file "
            code { "admin-token" } " in its data folder. A token from " code { "wharfie tokens create" }
            " sees and does only what its scope allows."
        }
    };
    let mut response =
        layout::bare(problem.map_or(StatusCode::OK, |problem| problem.status), "Sign in", html! {}, body);
    jar.put_plain(&mut response, PROOF_COOKIE, proof, Duration::days(1));
    response
}

async fn sign_in(State(site): State<Arc<Site>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let jar = Jar::of(&site, &head);
    let fields = match Fields::read(body).await {
        Ok(fields) => fields,
        Err(problem) => return form(&jar, "/", Some(&problem)),
    };
    let (token, next) = (fields.get("token").trim(), links::own_page(fields.get("next")));
    let proof = jar.plain(PROOF_COOKIE).next().unwrap_or_default();
    if let Err(problem) = fields.check_proof(&head.headers, proof) {
        // Another site's form comes with no cookie, and must not replace the one that there is.
        return if guard::is_from_elsewhere(&head.headers) {
            layout::bare_problem(&problem)
        } else {
            form(&jar, next, Some(&problem))
        };
    }
    if let Err(mut problem) = judge(&site, &head, token).await {
        if problem.status == StatusCode::UNAUTHORIZED {
            problem.detail = "That token is not valid on this server. It may have expired or been revoked.".into();
        }
        return form(&jar, next, Some(&problem));
    }
    let mut response = Redirect::to(next).into_response();
    jar.put(&mut response, &Session::begin(token));
    response
}

async fn judge(site: &Site, head: &Parts, token: &str) -> Result<Caller> {
    if token.len() > TOKEN_BYTES {
        return Err(Problem::invalid("That token is over 2 KiB, which is too long to sign in with."));
    }
    Client::new(site, head, token)?.get("/v1/caller", &[]).await
}

/// The browser loses its cookie even while the API is refusing or the database is away.
async fn sign_out(State(site): State<Arc<Site>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let jar = Jar::of(&site, &head);
    let mut response = Redirect::to(SIGN_IN).into_response();
    let Some(session) = jar.get::<Session>() else { return response };
    if let Err(problem) = Fields::read(body).await.and_then(|fields| fields.check_proof(&head.headers, &session.proof))
    {
        return layout::bare_problem(&problem);
    }
    if let Err(problem) = session.end(&site).await {
        response = layout::bare_problem(&problem);
    }
    jar.remove::<Session>(&mut response);
    jar.remove::<Notice>(&mut response);
    response
}
