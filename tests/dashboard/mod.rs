//! The dashboard, over plain HTTP and in a browser.

mod actions;
mod browser;
mod errors;
mod pages;
mod sessions;

use std::collections::BTreeMap;

use reqwest::{Method, RequestBuilder, redirect::Policy};
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, Site, TOKEN, guests};

/// What would run, if it were not kept as text.
const MARKUP: &str = "<script>alert(1)</script>\"><img src=x onerror=alert(2)>";

/// A browser that runs no script and follows no redirect.
#[derive(Clone)]
struct Visitor {
    url: String,
    client: reqwest::Client,
    cookies: BTreeMap<String, String>,
}

impl Visitor {
    fn of(server: &Server) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
        Self { url: server.url.clone(), client: client.build().unwrap(), cookies: BTreeMap::new() }
    }

    async fn signed_in(server: &Server, token: &str) -> Self {
        let mut visitor = Self::of(server);
        assert_eq!(location(&visitor.sign_in(token, "").await), "/");
        visitor
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let cookies = Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}")));
        self.client.request(method, format!("{}{path}", self.url)).header("cookie", cookies.join("; "))
    }

    fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let mut encoder = reqwest::Url::parse(&self.url).unwrap();
        encoder.query_pairs_mut().extend_pairs(fields);
        self.request(Method::POST, path).body(encoder.query().unwrap_or_default().to_owned())
    }

    async fn send(&mut self, request: RequestBuilder) -> Reply {
        let reply = Reply::to(request).await;
        for cookie in reply.headers.get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        self.cookies.retain(|_, value| !value.is_empty());
        reply
    }

    async fn get(&mut self, path: &str) -> Reply {
        self.send(self.request(Method::GET, path)).await
    }

    /// A page that must be there.
    async fn page(&mut self, path: &str) -> String {
        let reply = self.get(path).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.text());
        reply.text()
    }

    /// The value that the forms of this page send to prove where they are from.
    async fn proof(&mut self, path: &str) -> String {
        between(&self.get(path).await.text(), "name=\"csrf\" value=\"", "\"").next().unwrap().to_owned()
    }

    async fn sign_in(&mut self, token: &str, next: &str) -> Reply {
        let proof = self.proof("/ui/sign-in").await;
        self.send(self.form("/ui/sign-in", &[("csrf", &proof), ("token", token), ("next", next)])).await
    }

    async fn post(&mut self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let proof = self.proof("/ui/nothing").await;
        self.send(self.form(path, &[fields, &[("csrf", &*proof)]].concat())).await
    }

    /// Sends the first form of `page` that does `action`, as it stands and with `typed` added.
    async fn submit(&mut self, page: &str, action: &str, typed: &[(&str, &str)]) -> Reply {
        let mut forms = between(page, "<form ", "</form>");
        let form = forms.find(|form| form.contains(&format!("/do/{action}\""))).unwrap_or_else(|| panic!("{page}"));
        let hidden = between(form, "type=\"hidden\" name=\"", "\">").map(|it| it.split_once("\" value=\"").unwrap());
        let hidden = Vec::from_iter(hidden.map(|(name, value)| (name, unescaped(value))));
        let fields = Vec::from_iter(hidden.iter().map(|(name, value)| (*name, &**value)).chain(typed.iter().copied()));
        self.send(self.form(between(form, "action=\"", "\"").next().unwrap(), &fields)).await
    }

    /// Does `action` from the page at `path`, agrees if it asks, and gives the page that follows.
    async fn act(&mut self, path: &str, action: &str, typed: &[(&str, &str)]) -> String {
        let page = self.page(path).await;
        let mut reply = self.submit(&page, action, typed).await;
        if reply.status == 200 {
            reply = self.submit(&reply.text(), action, &[]).await;
        }
        self.page(location(&reply)).await
    }
}

#[track_caller]
fn location(reply: &Reply) -> &str {
    assert_eq!(reply.status, 303, "{}", reply.text());
    reply.headers["location"].to_str().unwrap()
}

/// Each part of `text` that lies after a `start` and before the next `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

fn unescaped(html: &str) -> String {
    html.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

#[track_caller]
fn assert_shows(page: &str, parts: &[&str]) {
    let page = unescaped(page);
    for part in parts {
        assert!(page.contains(part), "{part:?} is not in {page}");
    }
}

/// Has a job of `probe` die of `error`, and gives its id.
async fn dead_job(api: &Api, error: &str) -> String {
    let job = api.run("probe", &json!({"steps": [{"log": error}], "then": {"fatal": error}})).await;
    assert_eq!(job["state"], "dead");
    job["id"].as_str().unwrap().to_owned()
}
