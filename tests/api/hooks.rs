//! What a hook stores, and what it tells a stranger.

use super::*;

#[tokio::test]
async fn a_hook_stores_whatever_it_is_sent_less_credentials() {
    let server = server().await;
    let mut request = anonymous(&server, Method::PUT, &format!("/ns/default{HOOK}?a=%20&a=2")).body("{oops");
    for (name, value) in [
        ("Content-Type", "application/json"),
        ("X-Event", "a"),
        ("X-Event", "b"),
        ("Authorization", "Bearer secret"),
        ("Cookie", "secret"),
        ("Connection", "X-Hop"),
        ("X-Hop", "secret"),
    ] {
        request = request.header(name, value);
    }
    let id = Reply::to(request).await.json(200)["id"].take();
    let job = server.all_jobs("worker=hello").await.remove(0);
    assert_eq!((&job["id"], &job["payload"], &job["payload_encoding"]), (&id, &json!("{oops"), &json!("text")));
    assert_eq!([":method", ":query", "x-event"].map(|name| &job["headers"][name]), ["PUT", "a=%20&a=2", "a, b"]);
    assert!(!job["headers"].to_string().contains("secret"), "{job}");
}

#[tokio::test]
async fn a_stranger_cannot_tell_which_part_of_a_hooks_path_is_wrong() {
    let server = server().await;
    let mut details = Vec::new();
    for path in ["/hooks/helo/signups", "/hooks/hello/signup", "/ns/defaul/hooks/hello/signups"] {
        details.push(Reply::to(anonymous(&server, Method::POST, path)).await.json(404)["detail"].to_string());
    }
    details.dedup();
    assert_eq!(details.len(), 1);
    assert!(["hello", "signups", "default"].iter().all(|name| !details[0].contains(name)), "{details:?}");
}
