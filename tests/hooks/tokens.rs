//! Hooks whose callers show a token, which no job may keep.

use std::sync::{Arc, Mutex};

use axum::{Json, http::StatusCode};

use super::*;
use crate::support::{clients, upstream::MockUpstream};

#[tokio::test]
async fn a_shared_token_is_checked_in_its_place_and_never_stored() {
    let hooks = [
        ("bearer", "verify = { scheme = 'token', secret = 'SECRET' }"),
        ("gitlab", "verify = { scheme = 'token', secret = 'SECRET', header = 'X-Gitlab-Token' }"),
        ("grid", "verify = { scheme = 'token', secret = 'SECRET', query = 'code' }"),
        ("graph", "verify = { scheme = 'graph', secret = 'SECRET' }"),
    ];
    let server = with_hooks(&Site::new(Db::Sqlite).await, &hooks).await;
    let requests = |token: &str| {
        let target = format!("grid?a=1&code={token}&b=%20");
        [
            post(&server, "bearer").bearer_auth(token),
            post(&server, &format!("bearer?access_token={token}")),
            post(&server, "gitlab").header("x-gitlab-token", token),
            post(&server, &target).header("x-original-url", &target),
            post(&server, "graph").json(&json!({"value": [{"clientState": SECRET}, {"clientState": token}]})),
        ]
    };
    for request in requests(&SECRET[1..]).into_iter().chain(requests(&format!("{SECRET}0"))) {
        assert_refused(&server, request, "not the hook's secret").await;
    }
    assert_refused(&server, post(&server, "gitlab").bearer_auth(SECRET), "no x-gitlab-token header").await;
    assert_eq!(job_count(&server).await, 0);

    let mut queries = Vec::new();
    for request in requests(SECRET) {
        let mut job = job_of(&server, request).await;
        assert!(!job.to_string().contains(SECRET), "{job}");
        queries.push(job["headers"][":query"].take());
    }
    assert_eq!(json!(queries), json!([null, null, null, "a=1&b=%20", null]));
}

#[tokio::test]
async fn a_hook_whose_hmac_the_manifest_describes_checks_it() {
    let verify = "verify = { scheme = 'hmac', secret = 'SECRET', header = 'X-Sig', algorithm = 'sha512', \
                  prefix = 'v2=', timestamp = 'X-Time', tolerance = '2h' }";
    let server = with_hooks(&Site::new(Db::Sqlite).await, &[("custom", verify)]).await;
    let sent = |hours_ago: i64, body: &'static str| {
        let time = jiff::Timestamp::now().as_second() - 3600 * hours_ago;
        let mac = Hmac::<sha2::Sha512>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(format!("{time}.hi"));
        let signature = format!("v2={}", hex::encode(mac.finalize().into_bytes()));
        post(&server, "custom").header("x-time", time).header("x-sig", signature).body(body)
    };
    assert!(job_of(&server, sent(1, "hi")).await["headers"]["x-sig"].is_null());
    assert_refused(&server, sent(1, "ho"), "not match").await;
    assert_refused(&server, sent(3, "hi"), "tolerance of 2h").await;
}

#[tokio::test]
async fn a_jwt_is_checked_against_cached_keys_that_follow_its_issuer() {
    let signed = clients::run("sign-jwts", &[]).await;
    let keys = Arc::new(Mutex::new(signed["keys"].as_array().unwrap().clone()));
    let published = keys.clone();
    let issuer = MockUpstream::start(move |request| {
        let status = if request.uri() == "/keys" { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
        std::future::ready((status, Json(json!({"keys": *published.lock().unwrap()}))))
    })
    .await;
    let [up, down] = ["keys", "down"].map(|path| {
        let rule = "issuer = 'https://issuer.test', audience = 'wharfie', claims = { roles = 'send' }";
        format!("verify = {{ scheme = 'jwt', jwks = '{}/{path}', {rule} }}", issuer.url)
    });
    let server = with_hooks(&Site::new(Db::Sqlite).await, &[("up", &up), ("down", &down)]).await;
    let bearing = |hook, token: &Value| post(&server, hook).bearer_auth(token.as_str().unwrap());

    for token in signed["good"].as_array().unwrap() {
        assert!(job_of(&server, bearing("up", token)).await["headers"]["authorization"].is_null());
    }
    assert_eq!(issuer.requests().len(), 1);
    for (reason, token) in signed["bad"].as_object().unwrap() {
        assert_refused(&server, bearing("up", token), reason).await;
    }
    assert_eq!(job_count(&server).await, 3);

    Reply::to(bearing("down", &signed["good"][0])).await.assert_problem(503, &["try again"]);
    assert_mentions(&server.get("/v1/workers/probe/hooks/down/events").await["events"][0]["reason"], &["/down", "502"]);

    keys.lock().unwrap().push(signed["next"]["key"].clone());
    let is_taken = async || (Reply::to(bearing("up", &signed["next"]["token"])).await.status == 200).then_some(());
    eventually("the new key is fetched", is_taken).await;
}
