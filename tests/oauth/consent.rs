//! Asking for consent, losing it and giving it up.

use std::fs;

use super::*;
use crate::support::{Db, Port, Site, assert_mentions};

on_both_stores!(work_waits_for_consent_and_spends_no_attempt_when_it_is_lost);

async fn work_waits_for_consent_and_spends_no_attempt_when_it_is_lost(db: Db) {
    let (server, provider) = (Server::start(db).await, Provider::start().await);
    deploy(&server, &provider, "").await;
    for name in ["acme", "other"] {
        connect(&server, name, json!({})).await;
        assert_eq!(status(&server, name).await, "needs-consent");
    }
    let first = call(&server, "acme", 1).await;
    assert_mentions(&json!(server.until_state(&first, "waiting").await["waiting_for"].to_string()), &["acme"]);
    authorize(&server, &provider, "acme", "ada").await;
    assert_eq!(user_of(&server, &first).await, "ada");
    assert_eq!(status(&server, "other").await, "needs-consent");

    // The first call is refused, and the second finds that the refresh token is too.
    provider.books().withdraw("ada");
    let finder = call(&server, "acme", 2).await;
    server.until_state(&finder, "waiting").await;
    let shown = server.get("/v1/connections/acme").await;
    assert_eq!(shown["status"], "needs-consent");
    assert!(shown.to_string().contains("invalid_grant") && !shown.to_string().contains("t0ken"), "{shown}");
    authorize(&server, &provider, "acme", "bob").await;
    assert_eq!(user_of(&server, &finder).await, "bob");

    authorize(&server, &provider, "acme", "cy").await;
    assert_eq!(user_of(&server, &call(&server, "acme", 1).await).await, "cy");
    assert!(!server.log().contains("t0ken"));
    for file in fs::read_dir(server.site.data()).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok()) {
        assert!(memchr::memmem::find(&file, b"t0ken").is_none());
    }
}

#[tokio::test]
async fn a_link_works_once_until_it_expires_and_only_for_its_own_connection() {
    let (public, provider) = (Port::reserve(), Provider::start().await);
    let (address, url) = (public.address.to_string(), format!("http://{}", public.address));
    let server = Site::new(Db::Sqlite).await.start(&["--public-listen", &address, "--public-url", &url]).await;
    deploy(&server, &provider, "").await;
    connect(&server, "acme", json!({})).await;
    let refused = async |query: &str, status: u16, words: &str| {
        let page = callback(&server, query).await;
        assert!(page.0 == status && page.1.contains(words), "{page:?}");
    };
    let answer = async |query| provider.consent(&link(&server, "acme", query).await, "ada");
    let state_of = |answer: &str| answer.split('&').next().unwrap().to_owned();

    refused("", 400, "lacks the `state`").await;
    refused("state=guess&error=strangers", 400, "has been used").await;
    let declined = answer("").await;
    let error = format!("{}&error=access_denied&error_description=%3Cb%3ENo%0Athanks", state_of(&declined));
    refused(&error, 400, "access_denied: <b>No thanks").await;
    refused(&declined, 400, "has been used").await;
    let (one, another) = (answer("").await, answer("").await);
    refused(&another.replace(&state_of(&another), &state_of(&one)), 502, "invalid_grant").await;

    let brief = link(&server, "acme", "?expires_in=1ms").await;
    let end = brief["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let end = end.max(server.now().await) + jiff::SignedDuration::from_millis(2);
    eventually("the link has expired", async || (server.now().await > end).then_some(())).await;
    refused(&provider.consent(&brief, "ada"), 400, "expired").await;
    for (query, words) in [("expires_in=200h", "at most"), ("upstream=apo", "use one of: api")] {
        server.post(&format!("/v1/connections/acme/authorize?{query}"), &json!({})).await.assert_problem(400, &[words]);
    }
    assert_eq!(status(&server, "acme").await, "needs-consent");

    let good = link(&server, "acme", "").await;
    assert_eq!(good["redirect_uri"], format!("{url}/oauth/callback"));
    let (good, late) = (provider.consent(&good, "ada"), answer("").await);
    assert_eq!(Reply::to(server.client.get(format!("{url}/oauth/callback?{good}"))).await.status, 200);
    refused(&good, 400, "has been used").await;
    assert_eq!(user_of(&server, &call(&server, "acme", 1).await).await, "ada");

    assert!(server.delete("/v1/connections/acme").await.status < 300);
    connect(&server, "acme", json!({})).await;
    refused(&late, 400, "connection is gone").await;
    assert_eq!(status(&server, "acme").await, "needs-consent");
}

#[tokio::test]
async fn an_outage_fails_the_call_but_keeps_the_consent() {
    let (server, provider) = (Server::start(Db::Sqlite).await, Provider::start().await);
    deploy(&server, &provider, "").await;
    connect(&server, "acme", json!({})).await;
    import(&server, "acme", &provider.issue("ada")).await;
    provider.books().is_down = true;
    let job = server.ended(&call(&server, "acme", 1).await).await;
    assert_mentions(&job["error"], &["token endpoint", "503"]);
    assert_ne!(status(&server, "acme").await, "needs-consent");
    provider.books().is_down = false;
    let is_done = async || (server.ended(&call(&server, "acme", 1).await).await["state"] == "done").then_some(());
    eventually("the provider has had its rest", is_done).await;
    assert_eq!(user_of(&server, &call(&server, "acme", 1).await).await, "ada");

    let output = server.probe(json!([{"try": {"http": {"url": "http://api.upstream/"}}}])).await;
    assert_mentions(&output[0]["error"], &["runs as no connection"]);
}

#[tokio::test]
async fn consent_follows_deploys_and_a_token_that_cannot_be_renewed_serves_until_it_is_refused() {
    let (server, provider) = (Server::with_probe(Db::Sqlite, "").await, Provider::start().await);
    provider.books().gives_no_refresh_token = true;
    connect(&server, "acme", json!({})).await;
    server.post("/v1/connections/acme/authorize", &json!({})).await.assert_problem(400, &["no upstream that takes"]);
    deploy(&server, &provider, "").await;
    let first = call(&server, "acme", 1).await;
    server.until_state(&first, "waiting").await;
    authorize(&server, &provider, "acme", "ada").await;
    assert_eq!(user_of(&server, &first).await, "ada");

    provider.books().withdraw("ada");
    let second = call(&server, "acme", 2).await;
    server.until_state(&second, "waiting").await;
    server.deploy("probe", "probe", "[config]\nhas_upstream = false").await;
    assert_mentions(&server.ended(&second).await["error"], &["no HTTP upstream"]);
}

#[tokio::test]
async fn the_commands_authorize_import_and_revoke() {
    let (server, provider) = (Server::start(Db::Sqlite).await, Provider::start().await);
    deploy(&server, &provider, &provider.upstream("second").replace("/api", "/api2")).await;
    connect(&server, "acme", json!({})).await;
    let run = async |line: &str, status: i32| {
        let ran = server.cli(&format!("connections {line}")).await;
        ran.assert(status, &[]);
        [ran.stdout, ran.stderr].map(|text| json!(text.trim()))
    };
    assert_mentions(&run("authorize acme", 1).await[1], &["api, second"]);
    let [url, remarks] = run("authorize acme --upstream second --expires-in 2h", 0).await;
    let redirect_uri = format!("{}/oauth/callback", server.url);
    assert_mentions(&remarks, &[&redirect_uri]);
    let answer = provider.consent(&json!({"url": url, "redirect_uri": redirect_uri}), "bob");
    assert_eq!(callback(&server, &answer).await.0, 200);
    assert_eq!(status(&server, "acme").await, "needs-consent");

    // The second import is of a token that has been spent.
    fs::write(server.site.home().join("token"), format!("\u{feff}{}\r\n", provider.issue("ada"))).unwrap();
    for _ in 0..2 {
        run("import-token acme --upstream api --file token", 0).await;
        assert_eq!(user_of(&server, &call(&server, "acme", 1).await).await, "ada");
    }
    assert_eq!(provider.books().refreshes, 1);

    assert_mentions(&run("revoke acme --upstream api", 0).await[1], &["the provider has revoked"]);
    assert!(!provider.books().has_consent("ada"));
    server.until_state(&call(&server, "acme", 1).await, "waiting").await;
    provider.books().is_down = true;
    assert_mentions(&run("revoke acme --upstream second", 1).await[1], &["Deleted", "503"]);
}

#[tokio::test]
async fn a_tenant_s_consent_comes_back_to_its_own_namespace() {
    let (server, provider) = (Server::start(Db::Sqlite).await, Provider::start().await);
    let tenant = server.namespace("tenant", json!({"private_addresses": ["127.0.0.1/32"]})).await;
    deploy(&tenant, &provider, "").await;
    connect(&tenant, "acme", json!({})).await;
    authorize(&tenant, &provider, "acme", "ada").await;
    assert_eq!(user_of(&tenant, &call(&tenant, "acme", 1).await).await, "ada");
}
