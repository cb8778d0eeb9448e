use axum::{http::StatusCode, response::IntoResponse};
use serde_json::json;

use super::{point, serve};
use crate::support::{
    assert_mentions,
    upstream::{MockUpstream, Received},
};

#[tokio::test]
async fn a_job_makes_its_call_and_an_error_status_fails_it() {
    let api = MockUpstream::start(async |request: Received| match request.uri().path() {
        "/v1/mirror" => ([("content-type", "application/json")], request.into_body()).into_response(),
        "/v1/down" => (StatusCode::BAD_GATEWAY, "back soon").into_response(),
        _ => (StatusCode::NOT_FOUND, "no such thing").into_response(),
    })
    .await;
    let server = serve("rest", &[]).await;
    point(&server, "rest", "api", &format!("{}/v1", api.url)).await;

    for length in [1, 1_000_000] {
        let body = json!({"text": "x".repeat(length)});
        let url = "http://api.upstream/mirror";
        let call = json!({"method": "POST", "url": url, "query": {"q": "a&b"}, "headers": {"X-A": "1"}, "body": body});
        let job = server.run("rest", &call).await;
        assert_eq!(job["result"]["status"], 200, "{}", job["error"]);
        assert!(job["result"]["body"] == body);

        let sent = api.requests().pop().unwrap();
        assert_eq!((sent.method().as_str(), sent.uri().query()), ("POST", Some("q=a%26b")));
        assert_eq!(sent.headers()["content-length"], body.to_string().len().to_string());
        assert!(sent.headers()["x-a"] == "1" && sent.headers().contains_key("idempotency-key"));
    }

    // Each gets one try, whose outcome says whether more would have followed.
    for (call, outcome, words) in [
        (json!({"url": "http://api.upstream/gone"}), "fatal", "404: no such thing"),
        (json!({"url": "http://api.upstream/down"}), "failed", "502: back soon"),
        (json!({"url": "http://other.upstream/", "body": "x".repeat(200_000)}), "failed", "[upstreams."),
        (json!({"url": "http://api.upstream/", "headers": {"X-A": "1\r\nX-B: 2"}}), "fatal", "\"x-a\""),
    ] {
        let job = server.ended(&server.enqueue("rest", "?attempts=1", &call).await).await;
        assert_mentions(&job["error"], &[words]);
        assert_eq!(job["attempts"][0]["outcome"], outcome, "{}", job["attempts"]);
        let failure = &job["attempts"][0]["failure"];
        assert_eq!(failure["code"].as_str(), words.split_once(": ").map(|(status, _)| status));
        assert_eq!(failure["details"]["response"]["headers"]["content-type"].is_string(), !failure.is_null());
    }
}
