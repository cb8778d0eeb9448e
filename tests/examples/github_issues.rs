use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use super::{
    destination::{connect, take, until},
    point, serve,
};
use crate::support::upstream::MockUpstream;

fn issue(number: u32) -> Value {
    json!({"number": number, "title": "Leak", "body": number.to_string(), "updated_at": "2030-01-01T00:00:00Z"})
}

#[tokio::test]
async fn issues_of_every_repository_arrive_through_links_and_a_rate_limit() {
    let is_limited = Arc::new(AtomicBool::new(true));
    let github = MockUpstream::start(move |request| {
        let is_second = request.uri().query().is_some_and(|query| query.ends_with("page=2"));
        let next = [("link", r#"<http://127.0.0.1/list?page=2>; rel="next""#)];
        let response = match request.uri().path() {
            "/user/repos" if is_second => Json(json!([{"full_name": "acme/empty"}])).into_response(),
            "/user/repos" => (next, Json(json!([{"full_name": "acme/engine"}]))).into_response(),
            "/repos/acme/empty/issues" => Json(json!([])).into_response(),
            "/repos/acme/engine/issues" if is_limited.swap(false, Relaxed) => {
                (StatusCode::FORBIDDEN, [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1")]).into_response()
            }
            "/repos/acme/engine/issues" if is_second => Json(json!([issue(2)])).into_response(),
            "/repos/acme/engine/issues" => (next, Json(json!([issue(1)]))).into_response(),
            path => Json(issue(path.rsplit('/').next().unwrap().parse().unwrap())).into_response(),
        };
        async { response }
    })
    .await;
    let server = serve("github-issues", &[]).await;
    point(&server, "github-issues", "github", &github.url).await;
    // With no retry, the rate limit must count as a back-off.
    let (secrets, options) = (json!({"GITHUB_TOKEN": "token-0123456789"}), json!({"retry_on_failure": false}));
    connect(&server, json!({"worker": "github-issues", "secrets": secrets, "options": options})).await;

    let [one, two] = [1, 2].map(|number| format!("binary acme/engine#{number}: # Leak\n\n{number}"));
    assert_eq!(take(&server, 4).await, [&*one, &*two, "record acme/engine#1", "record acme/engine#2"]);
    until(&server, "/channel_count", 2).await;
    assert!(github.requests().iter().all(|call| call.headers()["authorization"] == "Bearer token-0123456789"));
}
