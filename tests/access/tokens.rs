//! A token's life, on one node and on several, and what wrong ones come to.

use std::{fs, time::Duration};

use rustix::process::Signal;

use super::*;
use crate::support::{given_enough_time, postgres};

on_both_stores!(a_token_is_shown_once_and_holds_across_a_crash_until_it_is_revoked);

async fn status_of(api: &Api) -> u16 {
    send(api, "GET /v1/caller", "").await.status
}

async fn a_token_is_shown_once_and_holds_across_a_crash_until_it_is_revoked(db: Db) {
    let server = Server::start(db).await;
    let acme = server.namespace("acme", json!({})).await;
    let ci = acme.mint("ci", json!({"actions": ["admin"], "queues": ["mail-*"]})).await;
    let caller = json!({
        "name": "ci", "namespace": "acme", "operator": false, "actions": ["admin"],
        "queues": ["mail-*"], "workers": null, "secrets": null, "expires_at": null,
    });
    assert_eq!(ci.get("/v1/caller").await, caller);
    assert_eq!(ci.within("acme").get("/v1/caller").await, caller);
    let listed = acme.get("/v1/tokens").await;
    assert_eq!(column(&listed["tokens"], "created_by"), ["operator"]);
    assert_eq!(server.get("/v1/tokens").await["tokens"], json!([]));
    acme.post("/v1/tokens", &json!({"name": "ci", "actions": ["read"]})).await.assert_problem(409, &["already"]);

    let (site, secret) = (server.site.clone(), &ci.token["wharfie_".len()..]);
    assert!(!format!("{listed}{}{}", acme.get("/v1/audit").await, server.log()).contains(secret));
    server.stop(Signal::KILL).await;
    for file in fs::read_dir(site.data()).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok()) {
        assert!(!String::from_utf8_lossy(&file).contains(secret));
    }
    let server = site.start(&[]).await;
    let ci = Api { url: server.url.clone(), ..ci };
    assert_eq!(send(&ci, "DELETE /v1/tokens/ci", "").await.status, 204);
    assert_eq!(status_of(&ci).await, 401);
    server.within("acme").mint("ci", json!({"actions": ["read"]})).await;
    assert_eq!(status_of(&ci).await, 401);
}

#[tokio::test]
async fn a_token_cannot_make_see_or_revoke_a_wider_one() {
    let server = Server::start(Db::Sqlite).await;
    server.mint("wide", json!({"actions": ["read"]})).await;
    let lead = server.mint("lead", json!({"actions": ["admin"], "queues": ["eu-*"], "expires_in": "1h"})).await;
    for (field, value, status, cause) in [
        ("queues", Value::Null, 403, "every queue"),
        ("queues", json!(["eu-a", "e*"]), 403, "queue \"e*\""),
        ("expires_in", Value::Null, 403, "outlive"),
        ("expires_in", json!("2h"), 403, "outlive"),
        ("expires_in", json!("0"), 400, "expired already"),
        ("expires_at", json!("2030-01-01T00:00:00Z"), 400, "keep one"),
        ("actions", json!([]), 400, "empty"),
        ("actions", json!(["write"]), 400, "`enqueue`"),
        ("workers", json!(["a*b"]), 400, "billing-*"),
        ("workers", (0..101).map(|number| format!("w{number}")).collect(), 400, "100"),
        ("namespace", json!("other"), 400, "unknown field"),
    ] {
        let mut wish = json!({"name": "new", "actions": ["read"], "queues": ["eu-west-*"], "expires_in": "1m"});
        wish[field] = value;
        lead.post("/v1/tokens", &wish).await.assert_problem(status, &[cause]);
    }
    lead.mint("new", json!({"actions": ["read"], "queues": ["eu-west-*"], "expires_in": "1m"})).await;
    assert_eq!(column(&lead.get("/v1/tokens").await["tokens"], "name"), ["lead", "new"]);
    assert_eq!(send(&lead, "DELETE /v1/tokens/wide", "").await.status, 404);
    assert!(!send(&lead, "DELETE /v1/tokens/wid", "").await.text().contains("\"wide"));
}

#[tokio::test]
async fn an_expired_token_is_refused_and_gives_up_its_name() {
    let server = Server::start(Db::Sqlite).await;
    let brief = given_enough_time(Duration::from_millis(200), async |life| {
        let grant = json!({"actions": ["enqueue"], "expires_in": format!("{}ms", life.as_millis())});
        let brief = server.mint("brief", grant).await;
        let link = send(&brief, "POST /v1/blobs/uploads?expires_in=7d", "").await;
        (link.status == 201).then_some((brief, link))
    });
    let (brief, link) = brief.await;
    eventually("it has expired", async || (status_of(&brief).await == 401).then_some(())).await;
    send(&brief, "GET /v1/caller", "").await.assert_problem(401, &["expired at"]);
    assert_eq!(server.get("/v1/tokens").await["tokens"][0]["expired"], true);
    assert_eq!(server.get("/v1/sign-in-failures").await["failures"][0]["expired_token"], "default/brief");
    let link_ends: jiff::Timestamp = link.json(201)["expires_at"].as_str().unwrap().parse().unwrap();
    assert!(link_ends < jiff::Timestamp::now() + Duration::from_secs(60), "the link outlasts its token");
    assert_eq!(status_of(&server.mint("brief", json!({"actions": ["read"]})).await).await, 200);
}

#[tokio::test]
async fn another_node_takes_a_new_token_at_once_and_ends_its_long_poll_when_it_is_revoked() {
    if !postgres::is_installed() {
        return;
    }
    let site = Site::new(Db::Postgres).await;
    let (first, second) = (site.start(&[]).await, site.start(&[]).await);
    done(&first, "PUT /v1/queues/out", "{}").await;
    let there =
        async |name: &str| Api { url: second.url.clone(), ..first.mint(name, json!({"actions": ["consume"]})).await };
    for number in 0..10 {
        assert_eq!(status_of(&there(&format!("new-{number}")).await).await, 200);
    }
    let worker = there("worker").await;
    let revoke = async {
        assert_eq!(status_of(&worker).await, 200);
        done(&first, "DELETE /v1/tokens/worker", "").await;
    };
    let (polled, ()) = tokio::join!(send(&worker, "POST /v1/queues/out/leases?wait=5m", ""), revoke);
    assert_eq!((polled.status, status_of(&worker).await), (401, 401));
}

#[tokio::test]
async fn a_request_in_progress_gets_nothing_more_once_its_token_is_revoked() {
    let server = Server::start(Db::Sqlite).await;
    done(&server, "PUT /v1/queues/out", "{}").await;
    let id = server.enqueue("out", "", &json!(1)).await;
    // Far more than the sockets between the two can hold.
    let blob = done(&server, "POST /v1/blobs", &"x".repeat(48 << 20)).await.json(201);
    let reader = server.mint("reader", json!({"actions": ["read"]})).await;
    let download = reader.request(Method::GET, &format!("/v1/blobs/{}", blob["id"].as_str().unwrap())).send();
    let (download, wait) = (download.await.unwrap(), format!("GET /v1/jobs/{id}?wait=5m"));
    assert_eq!(download.status(), 200);
    let finish = async {
        assert_eq!(status_of(&reader).await, 200);
        done(&server, "DELETE /v1/tokens/reader", "").await;
        done(&server, &format!("POST /v1/leases/{}/complete", lease(&server, "out").await), "2").await;
    };
    assert_eq!(tokio::join!(send(&reader, &wait, ""), finish).0.status, 401);
    assert!(download.bytes().await.is_err());
}

#[tokio::test]
async fn wrong_tokens_are_throttled_and_shown_while_valid_ones_from_the_same_address_work() {
    let server = Server::start(Db::Sqlite).await;
    let wrong = |number: u32| Api { token: format!("wharfie_{number:064x}"), ..Api::clone(&server) };
    for number in 0..10 {
        assert_eq!(status_of(&wrong(number)).await, 401);
    }
    let throttled = send(&wrong(10), "GET /v1/caller", "").await;
    throttled.assert_problem(429, &["too many wrong tokens"]);
    assert!(throttled.headers.contains_key("retry-after"));
    assert_eq!(send(&wrong(11), "GET /conductor/api/tasks/queue/all", "").await.status, 429);
    assert_eq!(status_of(&wrong(0)).await, 401, "a repeat is no guess");

    assert_eq!(status_of(&server.mint("new", json!({"actions": ["read"]})).await).await, 200);
    let failures = server.get("/v1/sign-in-failures").await["failures"].take();
    assert_eq!((column(&failures, "address"), &failures[0]["count"]), (vec!["127.0.0.1"], &json!(13)));
    assert!(failures[0]["throttled_until"].is_string());
}

#[tokio::test]
async fn a_hooks_guest_sees_no_stored_token_in_any_header() {
    let server = Server::with_probe(Db::Sqlite, "[hooks.web]\nverify = 'none'\nreply = true").await;
    let acme = server.namespace("acme", json!({})).await;
    let token = acme.mint("theirs", json!({"actions": ["read"]})).await.token;
    let request = server.client.post(format!("{}/hooks/probe/web", server.url)).json(&json!({})).bearer_auth(&token);
    let request =
        request.header("x-authorization", &token).header("x-copy", format!("a={token};")).header("x-own", "1");
    let seen = Reply::to(request).await.json(200);
    assert!(seen["headers"]["x-own"] == "1" && !seen.to_string().contains(&token), "{seen}");
}
