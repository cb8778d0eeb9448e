//! The forms, with no script to help them.

use reqwest::multipart::{Form, Part};

use super::*;

#[tokio::test]
async fn what_cannot_be_undone_is_asked_about_first_and_is_audited_as_the_visitors_deed() {
    let server = Server::start(Db::Sqlite).await;
    server.declare("mail").await;
    let token = server.mint("ada", json!({"actions": ["admin"]})).await.token;
    let mut visitor = Visitor::signed_in(&server, &token).await;
    let page = visitor.act("/ui/queues/mail", "enqueue", &[("payload", r#"{"to": "a&b"}"#)]).await;
    assert_shows(&page, &["is in mail"]);
    assert_eq!(server.all_jobs("").await[0]["payload"], json!({"to": "a&b"}));
    assert!(!visitor.page("/ui/queues/mail").await.contains("is in mail"));
    let refused = visitor.submit(&page, "enqueue", &[("payload", "{oops")]).await;
    assert_eq!(refused.status, 400);
    assert_shows(&refused.text(), &["line 1"]);

    let question = visitor.submit(&page, "purge-queue", &[]).await.text();
    assert_shows(&question, &["Remove every unfinished job of mail"]);
    assert_eq!(server.count("mail", "ready").await, 1);
    assert_eq!(location(&visitor.submit(&question, "purge-queue", &[]).await), "/ui/queues/mail");
    assert_eq!(server.count("mail", "ready").await, 0);
    let entry = server.get("/v1/audit?action=jobs.purge").await["entries"][0].take();
    assert_eq!((&entry["actor"], &entry["address"]), (&json!("token:ada"), &json!("127.0.0.1")));
}

#[tokio::test]
async fn each_form_does_what_it_says() {
    let server = Server::with_probe(Db::Sqlite, "[schedules.nightly]\ncron = '0 0 1 1 *'\npayload = {}").await;
    let mut visitor = Visitor::signed_in(&server, TOKEN).await;

    server.put("/v1/queues/probe", &json!({"hold_key": true, "rate": "5/s"})).await.json(200);
    visitor.act("/ui/queues/probe", "override-queue", &[("concurrency", "3"), ("rate", "")]).await;
    assert_eq!(server.get("/v1/queues/probe").await["overrides"], json!({"hold_key": true, "concurrency": 3}));

    visitor.act("/ui/queues", "pause-queue", &[]).await;
    visitor.act("/ui/schedules", "run-schedule", &[]).await;
    let id = server.all_jobs("tag=schedule:nightly").await[0]["id"].as_str().unwrap().to_owned();
    let job = format!("/ui/jobs/{id}");
    assert_shows(&visitor.act(&job, "cancel-job", &[]).await, &["is cancelled"]);
    visitor.act("/ui/jobs?state=cancelled", "retry-jobs", &[]).await;
    visitor.act(&job, "resume-queue", &[]).await;
    assert_eq!(server.ended(&id).await["state"], "done");
    visitor.act(&job, "delete-job", &[]).await;
    assert_eq!(visitor.get(&job).await.status, 404);

    server.probe(json!([{"set": {"key": "a/../b?c#d e", "value": 1}}])).await;
    visitor.act("/ui/state", "delete-state", &[]).await;
    assert_eq!(server.get("/v1/workers/probe/state").await["keys"], json!([]));

    let page = visitor.act("/ui/secrets", "set-secret", &[("secret", "PEPPER"), ("value", "hush-hush")]).await;
    assert!(page.contains("secret-PEPPER") && !page.contains("hush-hush"));
    visitor.act("/ui/secrets", "delete-secret", &[]).await;
    assert_eq!(server.get("/v1/secrets").await["secrets"], json!([]));

    let typed = [("token", "ci"), ("may", "read"), ("may", "deploy"), ("queues", "a, b-*"), ("expires_in", "1d")];
    let page = visitor.act("/ui/tokens", "create-token", &typed).await;
    let made =
        Api { token: format!("wharfie_{}", between(&page, ">wharfie_", "<").next().unwrap()), ..Api::clone(&server) };
    let caller = made.get("/v1/caller").await;
    assert_eq!((&caller["actions"], &caller["queues"]), (&json!(["read", "deploy"]), &json!(["a", "b-*"])));
    assert!(!visitor.page("/ui/tokens").await.contains(&made.token));
    visitor.act("/ui/tokens", "revoke-token", &[]).await;
    assert_eq!(made.send(Method::GET, "/v1/caller").await.status, 401);

    let connection = server.request(Method::PUT, "/v1/connections/globex").json(&json!({"worker": "probe"}));
    assert!(Reply::to(connection).await.status < 300);
    server.namespace("acme", json!({})).await;
    for (page, action, path, status) in [
        ("/ui/connections", "disable-connection", "/v1/connections/globex", "disabled"),
        ("/ui/connections/globex", "enable-connection", "/v1/connections/globex", "enabled"),
        ("/ui/namespaces", "suspend-namespace", "/v1/namespaces/acme", "suspended"),
        ("/ui/namespaces", "resume-namespace", "/v1/namespaces/acme", "active"),
    ] {
        visitor.act(page, action, &[]).await;
        assert_eq!(server.get(path).await["status"], status);
    }
}

#[tokio::test]
async fn an_upload_can_take_a_share_of_the_jobs_and_a_bad_one_says_why() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let mut visitor = Visitor::signed_in(&server, TOKEN).await;
    let proof = visitor.proof("/").await;
    let upload = async |manifest: String, share: &'static str, component: Vec<u8>| {
        let form = Form::new().text("csrf", proof.clone()).text("worker", "probe").text("rollout", share);
        let form = form.text("manifest", manifest).part("component", Part::bytes(component));
        Reply::to(visitor.request(Method::POST, "/ui/deploy").multipart(form)).await
    };
    for (manifest, cause) in [("name = 'probe'".into(), "WebAssembly"), ("#".repeat(3 << 20), "up to 1 MiB")] {
        let refused = upload(manifest, "", b"not a component".to_vec()).await;
        assert_eq!(refused.status, 400);
        assert_shows(&refused.text(), &[cause]);
    }
    let accepted = upload("name = 'probe'\n[config]\nnew = true".into(), "10", guests::component("probe")).await;
    let path = location(&accepted);
    assert_shows(&visitor.page(path).await, &["v2 at 10%", "90%", "Peak memory"]);
    assert_shows(&visitor.act(path, "share-rollout", &[("share", "50")]).await, &["v2 at 50%"]);
    assert_shows(&visitor.act(path, "promote-rollout", &[]).await, &["Version 2 of probe is active"]);
    visitor.act(path, "delete-worker", &[]).await;
    assert_eq!(server.get("/v1/workers").await["workers"], json!([]));
}
