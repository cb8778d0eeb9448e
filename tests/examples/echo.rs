use serde_json::json;

use super::serve;
use crate::support::Reply;

#[tokio::test]
async fn json_of_any_size_comes_back_and_other_text_is_a_bad_request() {
    let server = serve("echo", &[]).await;
    let post = || server.client.post(format!("{}/hooks/echo/echo", server.url));
    for length in [0, 4_096, 1_000_000] {
        let body = json!({"text": "x".repeat(length), "list": [1, "é", null]});
        let reply = Reply::to(post().json(&body)).await;
        assert!(reply.json(200) == body);
        assert_eq!(reply.headers["content-type"], "application/json");
    }
    let reply = Reply::to(post().body("{\"a\":")).await;
    assert_eq!(reply.status, 400);
    assert!(reply.bytes.starts_with(b"the body is not JSON"), "{reply:?}");
}
