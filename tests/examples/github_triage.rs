use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{point, serve, signature};
use crate::support::{Reply, Server, upstream::MockUpstream};

const SECRET: &str = "hook-secret-0123456789";

/// Delivers a signed event, and gives its job's result.
async fn deliver(server: &Server, id: &str, event: &str, content_type: &str, body: String) -> Value {
    let request = (server.client.post(format!("{}/hooks/github-triage/issues", server.url)))
        .header("x-github-delivery", id)
        .header("x-github-event", event)
        .header("x-hub-signature-256", format!("sha256={}", signature(SECRET, &body)))
        .header("content-type", content_type);
    let receipt = Reply::to(request.body(body)).await.json(200);
    let mut job = server.ended(receipt["id"].as_str().unwrap()).await;
    assert_eq!(job["state"], "done", "{job}");
    job["result"].take()
}

fn opened(number: u32) -> String {
    let repository = json!({"name": "engine", "owner": {"login": "acme"}});
    json!({"action": "opened", "issue": {"number": number, "user": {"login": "ada"}}, "repository": repository})
        .to_string()
}

#[tokio::test]
async fn new_issues_are_labelled_with_a_token_that_the_host_adds() {
    let github = MockUpstream::start(async |_| "[]").await;
    let server =
        serve("github-triage", &[("GITHUB_TOKEN", "token-0123456789"), ("GITHUB_WEBHOOK_SECRET", SECRET)]).await;
    point(&server, "github-triage", "github", &github.url).await;

    assert_eq!(deliver(&server, "1", "ping", "application/json", "{}".into()).await, json!([]));
    let first = deliver(&server, "2", "issues", "application/json", opened(7)).await;
    assert_eq!(first, json!(["needs-triage", "first-issue"]));
    let form = format!("payload={}", utf8_percent_encode(&opened(8), NON_ALPHANUMERIC));
    let second = deliver(&server, "3", "issues", "application/x-www-form-urlencoded", form).await;
    assert_eq!(second, json!(["needs-triage"]));

    let calls = github.requests();
    assert_eq!(calls.len(), 2);
    assert_eq!(calls[1].uri(), "/repos/acme/engine/issues/8/labels");
    assert_eq!(calls[1].headers()["authorization"], "Bearer token-0123456789");
    assert_eq!(calls[1].body(), r#"{"labels":["needs-triage"]}"#);
}
