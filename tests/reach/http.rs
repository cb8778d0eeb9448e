//! A tenant's HTTP upstreams, token endpoints and issuers of keys.

use std::sync::Arc;

use axum::{Json, http::StatusCode};
use base64::prelude::*;
use tokio::sync::Semaphore;

use super::*;
use crate::support::eventually;

fn get(url: &str) -> Value {
    json!({"http": {"url": url}})
}

#[tokio::test]
async fn a_url_past_the_ceilings_is_refused_wherever_it_is_given() {
    let (server, mock) = (Server::start(Db::Sqlite).await, MockUpstream::start(async |_| "").await);
    let (by_address, by_name) = (&mock.url, mock.url.replace("127.0.0.1", "localhost"));
    let acme = server.namespace("acme", json!({})).await;
    for url in [by_address, &by_name] {
        let refused = upload(&acme, &format!("[upstreams.api]\nurl = '{url}'")).await;
        refused.assert_problem(403, &["upstream \"api\"", url, "`private_addresses` of namespace \"acme\""]);
    }
    for bad in [json!({"hosts": [by_address]}), json!({"private_addresses": ["127.0.0.1/8"]})] {
        assert_mentions(&server.put("/v1/namespaces/acme", &bad).await.json(400)["detail"], &["is not a"]);
    }

    server.namespace("acme", json!({"hosts": ["localhost"], "private_addresses": ["127.0.0.1"]})).await;
    acme.set_secret("URL", &format!("{by_address}/hidden")).await;
    let consent = |[token, authorize, revoke]: [&str; 3]| {
        format!(
            "[upstreams.api]\nurl = '{by_name}'\noauth = {{ grant = 'authorization-code', client_id = 'c', \
             token_url = '{token}', authorize_url = '{authorize}', revoke_url = '{revoke}' }}"
        )
    };
    let jwt = format!("{{ scheme = 'jwt', jwks = '{by_address}', issuer = 'i', audience = 'a' }}");
    for (sections, place) in [
        ("[upstreams.api]\nurl = '*'".to_owned(), "`url`"),
        ("[upstreams.api]\nurl = '{{secrets.URL}}'".to_owned(), "{{secrets.URL}}"),
        (consent([by_address, &by_name, &by_name]), "`token_url`"),
        (consent([&by_name, by_address, &by_name]), "`authorize_url`"),
        (consent([&by_name, &by_name, by_address]), "`revoke_url`"),
        (format!("[hooks.in]\nqueue = 'probe'\nverify = {jwt}"), "`jwks`"),
    ] {
        let refused = upload(&acme, &sections).await;
        refused.assert_problem(403, &[place, "`hosts` of namespace \"acme\", which is [localhost]"]);
        assert!(!String::from_utf8_lossy(&refused.bytes).contains("hidden"));
    }

    acme.deploy("probe", "probe", &format!("[upstreams.api]\nurl = '{by_name}'")).await;
    acme.put("/v1/workers/probe/upstreams/api", &json!({"url": by_address})).await.assert_problem(403, &["`hosts`"]);
    for connection in [
        json!({"worker": "probe", "upstreams": {"api": by_address}}),
        json!({"worker": "probe", "upstreams": {"api": "{{secrets.OWN}}"}, "secrets": {"OWN": by_address}}),
    ] {
        acme.put("/v1/connections/one", &connection).await.assert_problem(403, &["`hosts`"]);
    }
    assert_eq!(mock.connections(), 0);
    assert_eq!(acme.probe(json!([get(&by_name)])).await[0]["status"], 200);

    // A secret can be changed with no deploy, so only the call can be judged.
    acme.set_secret("URL", &by_name).await;
    acme.deploy("probe", "probe", "[upstreams.api]\nurl = '{{secrets.URL}}'").await;
    acme.set_secret("URL", by_address).await;
    assert_mentions(&acme.probe_failure(get("http://api.upstream/")).await, &["`hosts`"]);
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn a_name_is_judged_by_what_it_resolves_to_and_a_wildcard_reaches_nothing_private() {
    let (server, mock) = (Server::start(Db::Sqlite).await, MockUpstream::start(async |_| "").await);
    let acme = server.namespace("acme", loopback()).await;
    acme.deploy("probe", "probe", "[upstreams.any]\nurl = '*'").await;
    let by_name = acme.probe_failure(get(&mock.url.replace("127.0.0.1", "localhost"))).await;
    assert_mentions(&by_name, &["does not resolve to a public address"]);
    assert!(!by_name.to_string().contains("127.0.0.1"), "{by_name}");
    assert_mentions(&acme.probe_failure(get(&mock.url)).await, &["not at a public address"]);
    assert_eq!(mock.connections(), 0);
}

#[tokio::test]
async fn no_connection_token_key_or_pause_is_shared_or_outlives_a_ceiling() {
    let mock = MockUpstream::start(async |request| match request.uri().path() {
        "/busy" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")], Json(json!({}))),
        _ => (StatusCode::OK, [("cache-control", "no-store")], Json(json!({"access_token": "t0ken", "keys": []}))),
    })
    .await;
    let asked_for = |path: &str| mock.requests().iter().filter(|request| request.uri().path() == path).count();
    let url = &mock.url;
    let sections = format!(
        "[upstreams.api]\nurl = '{url}'\noauth = {{ token_url = '{url}/token', client_id = 'c', client_secret = 'same' }}\n\
         [hooks.in]\nqueue = 'probe'\nverify = {{ scheme = 'jwt', jwks = '{url}/keys', issuer = 'i', audience = 'a' }}"
    );
    let server = Server::start(Db::Sqlite).await;
    let (acme, other) = (server.namespace("acme", loopback()).await, server.namespace("other", loopback()).await);
    let jwt = format!("{}.e30.AAAA", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"RS256"}"#));
    let deliver = async |tenant: &Api| {
        let hook = format!("{}{}/hooks/probe/in", tenant.url, tenant.prefix);
        Reply::to(tenant.client.post(hook).bearer_auth(&jwt)).await.status
    };
    let status =
        async |tenant: &Api, path| tenant.probe(json!([get(&format!("{url}{path}"))])).await[0]["status"].take();

    for tenant in [&acme, &other] {
        tenant.deploy("probe", "probe", &sections).await;
        assert_eq!([status(tenant, "/").await, status(tenant, "/").await], [200, 200]);
        assert_eq!(deliver(tenant).await, 401);
    }
    assert_eq!((asked_for("/token"), asked_for("/keys"), mock.connections()), (2, 2, 4));

    // Even under ceilings that still allow the host, all is judged and fetched anew.
    server.namespace("acme", json!({"hosts": ["127.0.0.1"], "private_addresses": ["127.0.0.1"]})).await;
    assert_eq!(status(&acme, "/busy").await, 429);
    assert_eq!((asked_for("/token"), mock.connections()), (3, 5));
    assert_eq!([status(&acme, "/").await, status(&other, "/").await], [429, 200]);

    server.namespace("acme", json!({})).await;
    let before = mock.requests().len();
    assert_mentions(&acme.probe_failure(get(url)).await, &["`private_addresses`"]);
    assert_eq!(deliver(&acme).await, 503);
    assert_eq!(mock.requests().len(), before);
}

#[tokio::test]
async fn a_tenant_keeps_only_its_own_share_of_unused_connections() {
    const CALLS: usize = 20;
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let mock = MockUpstream::start(move |_| {
        let gate = waiting.clone();
        async move { gate.acquire().await.unwrap().forget() }
    })
    .await;
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", json!({"private_addresses": ["127.0.0.1"], "concurrency": CALLS})).await;
    // No two workers share a connection, so three of them would keep 60.
    let round = async |worker: &str| {
        let before = mock.requests().len();
        acme.enqueue_all(worker, vec![json!({"steps": [get(&mock.url)]}); CALLS]).await;
        eventually("all are calling", async || (mock.requests().len() == before + CALLS).then_some(())).await;
        gate.add_permits(CALLS);
        acme.drained(worker).await;
        mock.connections()
    };
    for worker in ["a", "b", "c"] {
        acme.deploy(worker, "probe", &format!("[upstreams.api]\nurl = '{}'", mock.url)).await;
        round(worker).await;
    }
    assert_eq!([round("c").await, round("a").await], [4 * CALLS; 2]);
}
