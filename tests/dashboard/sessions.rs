//! Signing in, and what keeps a session to its owner.

use super::*;
use crate::support::postgres::{self, psql};

on_both_stores!(a_session_is_good_on_every_node_until_its_token_is_revoked);

async fn a_session_is_good_on_every_node_until_its_token_is_revoked(db: Db) {
    let server = Server::start(db).await;
    let token = server.mint("night-shift", json!({"actions": ["read"]})).await.token;
    let mut visitor = Visitor::signed_in(&server, &token).await;
    let other = match db {
        Db::Sqlite => None,
        Db::Postgres => Some(Site::on(server.site.database.clone()).await.start(&[]).await),
    };
    if let Some(other) = &other {
        assert_shows(&Visitor { url: other.url.clone(), ..visitor.clone() }.page("/").await, &["night-shift"]);
    }
    assert_shows(&visitor.page("/").await, &["night-shift"]);

    assert_eq!(server.delete("/v1/tokens/night-shift").await.status, 204);
    assert_eq!(location(&visitor.get("/ui/jobs?state=dead").await), "/ui/sign-in?next=%2Fui%2Fjobs%3Fstate%3Ddead");
    assert!(!visitor.cookies.contains_key("wharfie_session"));
}

#[tokio::test]
async fn the_cookie_hides_the_token_and_opens_nothing_but_the_dashboard() {
    let server = Server::with_probe(Db::Sqlite, "[hooks.in]\nverify = 'none'\nkey = { header = 'cookie' }").await;
    let mut visitor = Visitor::of(&server);
    assert_eq!(location(&visitor.get("/").await), "/ui/sign-in");
    let refused = visitor.sign_in("wrong", "").await;
    assert_eq!(refused.status, 401);
    assert_shows(&refused.text(), &["not valid", "WHARFIE_ADMIN_TOKEN"]);
    // The throttle goes by this address, so it has to be the visitor's.
    assert_eq!(server.get("/v1/sign-in-failures").await["failures"][0]["address"], "127.0.0.1");

    let accepted = visitor.sign_in(&format!(" {TOKEN}\n"), "").await;
    let cookie = accepted.headers["set-cookie"].to_str().unwrap();
    assert_shows(cookie, &["wharfie_session=", "HttpOnly", "SameSite=Strict", "Max-Age=43200"]);
    assert!(!cookie.contains("Secure") && !cookie.contains(TOKEN), "{cookie}");
    assert!(!visitor.page("/").await.contains(TOKEN));
    assert_eq!(visitor.get("/v1/queues").await.status, 401);
    let session = visitor.cookies["wharfie_session"].clone();
    assert_eq!(Reply::to(visitor.request(Method::GET, "/v1/queues").bearer_auth(&session)).await.status, 401);
    Reply::to(visitor.request(Method::POST, "/hooks/probe/in").json(&json!({}))).await.json(200);
    let jobs = server.get("/v1/jobs").await;
    assert!(!jobs.to_string().contains(&session) && jobs["jobs"][0]["key"].is_null(), "{jobs}");

    let mut forger = visitor.clone();
    forger.cookies.insert("wharfie_session".into(), format!("AAAA{}", &session[4..]));
    assert_eq!(location(&forger.get("/").await), "/ui/sign-in");
    let behind_tls = Reply::to(visitor.request(Method::GET, "/ui/sign-in").header("x-forwarded-proto", "https")).await;
    assert_shows(behind_tls.headers["set-cookie"].to_str().unwrap(), &["__Host-wharfie_", "; Secure"]);

    let mut copy = visitor.clone();
    copy.page("/").await;
    assert_eq!(location(&visitor.post("/ui/sign-out", &[]).await), "/ui/sign-in");
    assert_eq!(location(&visitor.get("/").await), "/ui/sign-in");
    assert_eq!(location(&copy.get("/").await), "/ui/sign-in");
    Visitor::signed_in(&server, TOKEN).await.page("/").await;
}

#[tokio::test]
async fn a_session_that_cannot_be_checked_sees_only_what_is_wrong() {
    if !postgres::is_installed() {
        return;
    }
    let server = Server::start(Db::Postgres).await;
    server.declare("payroll").await;
    let mut visitor = Visitor::signed_in(&server, TOKEN).await;
    let mut copy = visitor.clone();
    assert_shows(&copy.page("/").await, &["payroll"]);
    visitor.post("/ui/sign-out", &[]).await;

    // The sign-out can no longer be read, and all else can.
    psql(server.site.database.as_ref().unwrap(), "UPDATE state SET value = 'damaged'");
    let first = copy.page("/").await;
    assert_shows(&first, &["id=\"health\"", "cannot be checked now"]);
    assert!(!first.contains("payroll"), "{first}");
    assert_eq!(copy.get("/ui/queues").await.status, 503);
}

#[tokio::test]
async fn no_other_site_can_send_a_form_frame_a_page_or_be_redirected_to() {
    let server = Server::start(Db::Sqlite).await;
    server.declare("mail").await;
    let mut visitor = Visitor::signed_in(&server, TOKEN).await;
    let own = visitor.proof("/").await;
    let anothers = Visitor::signed_in(&server, TOKEN).await.proof("/").await;
    for (proof, site) in [("", "same-origin"), (&*anothers, "same-origin"), (&*own, "cross-site"), (&*own, "same-site")]
    {
        let upload =
            reqwest::multipart::Form::new().text("csrf", proof.to_owned()).text("worker", "w").text("component", "x");
        let forms = ["/ui/do/pause-queue", "/ui/sign-out", "/ui/sign-in"]
            .map(|path| visitor.form(path, &[("csrf", proof), ("queue", "mail"), ("token", TOKEN)]));
        for request in forms.into_iter().chain([visitor.request(Method::POST, "/ui/deploy").multipart(upload)]) {
            assert_eq!(Reply::to(request.header("sec-fetch-site", site)).await.status, 403, "{proof:?} from {site}");
        }
    }
    let stranger = Visitor::of(&server);
    assert_eq!(Reply::to(stranger.form("/ui/sign-in", &[("csrf", ""), ("token", TOKEN)])).await.status, 403);
    assert_eq!(location(&Reply::to(stranger.form("/ui/do/pause-queue", &[("queue", "mail")])).await), "/ui/sign-in");
    assert_ne!(visitor.get(&format!("/ui/do/pause-queue?queue=mail&csrf={own}")).await.status, 303);
    assert_eq!(server.get("/v1/queues/mail").await["paused"], false);

    for away in [
        "//example.com",
        "https://example.com",
        "/\\example.com",
        "/hooks/a/b",
        "/ui/../hooks/a/b",
        "/ui/%2E./x",
        "/uix",
    ] {
        assert_eq!(location(&visitor.post("/ui/do/pause-queue", &[("queue", "mail"), ("back", away)]).await), "/");
        assert_eq!(location(&Visitor::of(&server).sign_in(TOKEN, away).await), "/");
    }
    assert_eq!(location(&Visitor::of(&server).sign_in(TOKEN, "/ui/jobs?state=dead").await), "/ui/jobs?state=dead");

    for path in ["/", "/ui/sign-in", "/ui/queues/mail", "/ui/queues/none", "/ui/nothing"] {
        let reply = visitor.get(path).await;
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert_shows(
            policy,
            &["default-src 'none'", "script-src 'sha256-", "frame-ancestors 'none'", "form-action 'self'"],
        );
        assert!(!policy.contains("unsafe"), "{policy}");
        assert_eq!(
            [&reply.headers["cache-control"], &reply.headers["x-content-type-options"]],
            ["no-store", "nosniff"]
        );
    }
}
