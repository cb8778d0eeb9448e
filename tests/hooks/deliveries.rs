//! What becomes of a verified request: its repeats, its key, and its body.

use futures_util::future::join_all;
use rustix::process::Signal;

use super::*;

on_both_stores!(a_delivery_makes_one_job_however_often_and_late_it_comes);

async fn a_delivery_makes_one_job_however_often_and_late_it_comes(db: Db) {
    let site = Site::new(db).await;
    let (by_pointer, always) =
        (format!("{GITHUB}\ndelivery_id = {{ pointer = '/id' }}"), format!("{GITHUB}\ndelivery_id = 'none'"));
    let server =
        with_hooks(&site, &[("a", GITHUB), ("b", GITHUB), ("pointed", &by_pointer), ("always", &always)]).await;
    let deliver = async |server: &Server, hook: &str, id: &str, body: &str| {
        let request = signed_as_github(post(server, hook).header("x-github-delivery", id), SECRET, body);
        Reply::to(request).await.json(200)["id"].take()
    };

    // A forgery must not use up the id of the real delivery.
    assert_refused(&server, signed_as_github(post(&server, "a").header("x-github-delivery", "1"), "x", ""), "match")
        .await;
    let ids = join_all((0..16).map(|_| deliver(&server, "a", "1", "{}"))).await;
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_ne!(deliver(&server, "b", "1", "{}").await, ids[0]);
    let long = json!({"id": "\0é".repeat(1000)}).to_string();
    assert_eq!(deliver(&server, "pointed", "2", &long).await, deliver(&server, "pointed", "3", &long).await);
    assert_ne!(deliver(&server, "pointed", "4", "{}").await, deliver(&server, "pointed", "4", "{}").await);
    assert_ne!(deliver(&server, "always", "5", "{}").await, deliver(&server, "always", "5", "{}").await);
    assert_eq!(job_count(&server).await, 7);

    let purged = server.post("/v1/queues/probe/purge", &json!({})).await;
    assert_eq!(purged.json(200)["count"], 7);
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    assert_eq!(deliver(&server, "a", "1", "{}").await, ids[0]);
    assert_eq!(job_count(&server).await, 0);
}

#[tokio::test]
async fn either_of_two_secrets_will_do_and_a_new_value_needs_no_deploy() {
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("OLD", "the-old-secret").await;
    deploy(&server, &[("both", "verify = { scheme = 'github', secret = ['SECRET', 'OLD'] }")]).await;
    let signed_with = |secret| signed_as_github(post(&server, "both"), secret, "{}");
    for secret in [SECRET, "the-old-secret"] {
        Reply::to(signed_with(secret)).await.json(200);
    }
    server.set_secret("OLD", "the-next-secret").await;
    Reply::to(signed_with("the-next-secret")).await.json(200);
    assert_refused(&server, signed_with("the-old-secret"), "not match").await;
}

#[tokio::test]
async fn a_key_comes_from_a_header_or_a_pointer_and_an_odd_one_loses_no_delivery() {
    let hooks = [
        ("header", "verify = 'none'\nkey = { header = 'X-Shop' }"),
        ("pointer", "verify = 'none'\nkey = { pointer = '/repository/id' }"),
        ("field", "verify = 'none'\nkey = { pointer = '/From' }"),
    ];
    let server = with_hooks(&Site::new(Db::Sqlite).await, &hooks).await;
    let key_of = async |request| job_of(&server, request).await["key"].take();
    let with_id = |id: Value| post(&server, "pointer").json(&json!({"id": 0, "repository": {"id": id}}));
    let form = |hook, body| post(&server, hook).header("content-type", "application/x-www-form-urlencoded").body(body);

    assert_eq!(key_of(post(&server, "header").header("x-shop", "acme")).await, "acme");
    assert_eq!(key_of(with_id(json!("a/b"))).await, "a/b");
    assert_eq!(key_of(with_id(json!(u64::MAX))).await, "18446744073709551615");
    assert_eq!(key_of(form("pointer", "payload=%7B%22repository%22%3A%7B%22id%22%3A+7%7D%7D")).await, "7");
    assert_eq!(key_of(form("field", "To=1&From=%2B1555")).await, "+1555");
    for request in [post(&server, "header"), with_id(json!("")), with_id(json!([1])), form("pointer", "{oops")] {
        assert_eq!(key_of(request).await, Value::Null);
    }
    for unfit in [json!("a\nb"), json!("x".repeat(5000))] {
        let key = key_of(with_id(unfit.clone())).await;
        assert!(key.is_string() && key == key_of(with_id(unfit)).await, "{key}");
    }
}

#[tokio::test]
async fn a_guest_gets_a_25_mb_form_byte_for_byte() {
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("SECRET", SECRET).await;
    server.deploy("probe", "probe", &format!("[queues.raw]\n[hooks.push]\n{GITHUB}")).await;
    let body = format!("payload={}", "%7B+a".repeat(5 << 20));
    let request = post(&server, "push").header("content-type", "application/x-www-form-urlencoded");
    let id = Reply::to(signed_as_github(request, SECRET, &body)).await.json(200)["id"].take();
    server.until_count("raw", "done", 1).await;
    let result = server.send(Method::GET, &format!("/v1/jobs/{}/result", id.as_str().unwrap())).await;
    assert!(result.bytes == body, "{} bytes came back", result.bytes.len());
    Reply::to(post(&server, "push/below")).await.assert_problem(404, &["no such hook"]);
}
