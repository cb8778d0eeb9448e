//! Enqueueing: options, payloads and batches; and acting on many jobs.

use reqwest::header::HeaderValue;
use wharfie_model::limits;

use super::*;

on_both_stores!(
    an_action_on_many_jobs_needs_a_filter_or_a_confirmation,
    cancelling_by_state_spares_the_jobs_that_move_up,
);

#[tokio::test]
async fn what_cannot_be_honoured_adds_no_job() {
    let server = server().await;
    for option in [
        "key=",
        "key=a&key=b",
        "unique=%00",
        "tag=",
        "tag=a&tag=%0A",
        "replace=true",
        "replace=yes&unique=a",
        "connection=a@b",
        "wait=301s",
        "delay=5",
        "priority=high",
        "attempts=0",
    ] {
        let name = option.split('=').next().unwrap();
        server.send_body(Method::POST, &format!("{JOBS}?{option}"), "1").await.assert_problem(400, &[name]);
    }
    for (options, status, cause) in [
        ("key=%FF".to_owned(), 400, "UTF-8"),
        (format!("key={}", "k".repeat(limits::LABEL_BYTES + 1)), 413, "`key`"),
        (Vec::from_iter((0..=limits::TAGS).map(|tag| format!("tag={tag}"))).join("&"), 413, "33 tags"),
    ] {
        server.send_body(Method::POST, &format!("{JOBS}?{options}"), "1").await.assert_problem(status, &[cause]);
    }
    for path in [JOBS, BATCH] {
        let with = |name, value| server.request(Method::POST, path).header(name, value).body(r#"{"payload":1}"#);
        Reply::to(with("idempotency-key", "")).await.assert_problem(400, &["Idempotency-Key"]);
        Reply::to(with("idempotency-key", "a").header("idempotency-key", "b")).await.assert_problem(400, &["twice"]);
        Reply::to(with("content-encoding", "gzip")).await.assert_problem(415, &["gzip"]);
    }
    let broken = server.request(Method::POST, JOBS).header("content-type", "application/json").body("{\n\"a\": ]");
    Reply::to(broken).await.assert_problem(400, &["line 2, column 6"]);
    assert_eq!(server.all_jobs("").await, [Value::Null; 0]);
}

#[tokio::test]
async fn a_job_keeps_its_options_and_headers() {
    let server = server().await;
    let options = "tag=z&at=2090-01-01T01:00:00%2B01:00&priority=-3&key=a+b&tag=x%26y&unique=%C3%A9&wait=1ms";
    let request = server.request(Method::POST, &format!("{JOBS}?{options}"));
    let reply = Reply::to(
        request
            .header("Wharfie-Header-Tenant", HeaderValue::from_bytes("Zoë".as_bytes()).unwrap())
            .header("Other", "x"),
    )
    .await;
    let mut job = reply.json(202);
    assert_eq!(job.as_object_mut().unwrap().remove("duplicate"), Some(Value::Null));
    assert_eq!((&job["key"], &job["unique"], &job["tags"]), (&json!("a b"), &json!("é"), &json!(["x&y", "z"])));
    assert_eq!((&job["waiting_for"]["reason"], &job["waiting_for"]["until"]), (&json!("time"), &job["due_at"]));
    assert_eq!((&job["state"], &job["due_at"]), (&json!("scheduled"), &json!("2090-01-01T00:00:00.000000Z")));
    assert_eq!((&job["priority"], &job["headers"]), (&json!(-3), &json!({"tenant": "Zoë"})));
    let location = reply.headers["location"].to_str().unwrap();
    assert_eq!(server.get(location).await, job);
    server.send(Method::GET, &format!("{location}/result")).await.assert_problem(404, &["scheduled"]);
}

#[tokio::test]
async fn a_payload_is_typed_as_its_author_meant_and_comes_back_as_sent() {
    let server = server().await;
    for (label, sent, content_type, encoding, shown) in [
        (None, &b"{\"a\": 1}\n"[..], "application/json", "json", json!({"a": 1})),
        (Some(FORM), b"[1]", "application/json", "json", json!([1])),
        (Some(FORM), b"a=1&b=%20", FORM, "text", json!("a=1&b=%20")),
        (Some("text/html"), b"<script>", "text/html", "text", json!("<script>")),
        (None, b"\xff\x00", "application/octet-stream", "base64", json!("/wA=")),
        (None, b"", "application/octet-stream", "text", json!("")),
    ] {
        let request = server.request(Method::POST, JOBS).body(sent);
        let job = Reply::to(label.into_iter().fold(request, |all, label| all.header("content-type", label))).await;
        let job = job.json(202);
        assert_eq!((&job["payload"], &job["payload_encoding"]), (&shown, &json!(encoding)));
        let raw = server.send(Method::GET, &format!("/v1/jobs/{}/payload", job["id"].as_str().unwrap())).await;
        assert_eq!(raw.bytes, sent);
        let headers = ["content-type", "content-disposition", "x-content-type-options"].map(|name| &raw.headers[name]);
        assert_eq!(headers, [content_type, "attachment", "nosniff"]);
    }
    let job =
        server.send_body(Method::POST, "/v1/queues/hello/jobs?wait=2m", "\u{feff}{\"name\":\"Ada\"}").await.json(200);
    let result = server.get(&format!("/v1/jobs/{}/result", job["id"].as_str().unwrap())).await;
    assert_eq!(result, json!({"greeting": "Hello, Ada!"}));
}

#[tokio::test]
async fn a_batch_is_all_or_nothing_and_an_error_names_its_line() {
    let server = server().await;
    let post = async |text: &str| server.send_body(Method::POST, BATCH, text.to_owned()).await;
    post("{\"payload\":1}\n\n{\"payload\":2,\"tgs\":[]}").await.assert_problem(400, &["line 3", "`tgs`"]);
    post("{\"payload\":1}\n\n{\"payload\":2,\"attempts\":0}").await.assert_problem(400, &["line 3", "`attempts`"]);
    post("[{\"payload\":1},\n{}]").await.assert_problem(400, &["index 1, line 2", "`payload`"]);
    post(&"{\"payload\":1}\n".repeat(limits::BATCH_JOBS + 1)).await.assert_problem(413, &["10000 jobs"]);
    assert_eq!(post("").await.json(202), json!({"ids": [], "duplicates": []}));
    assert_eq!(server.count("idle", "ready").await, 0);

    let ids =
        post("\u{feff}{\"payload\":null}\r\n\r\n{\"payload\":\"b\",\"headers\":{\"a\":\"1\"},\"delay\":\"1h\"}\r\n");
    let ids = ids.await.json(202);
    let (first, second) = (ids["ids"][0].as_str().unwrap(), ids["ids"][1].as_str().unwrap());
    assert_eq!(server.send(Method::GET, &format!("/v1/jobs/{first}/payload")).await.bytes, "null");
    let second = server.job(second).await;
    assert_eq!((&second["state"], &second["headers"]), (&json!("scheduled"), &json!({"a": "1"})));

    post(&"{\"payload\":1}\n".repeat(limits::BATCH_JOBS)).await.json(202);
    assert_eq!(server.count("idle", "ready").await, 1 + limits::BATCH_JOBS as u64);
}

async fn an_action_on_many_jobs_needs_a_filter_or_a_confirmation(db: Db) {
    let server = server_on(db).await;
    let act = async |path: &str| server.send(Method::POST, &format!("/v1/jobs/{path}")).await;
    server.enqueue_all("idle", (0..3).map(Value::from)).await;
    server.enqueue("idle", "?tag=a", &json!(3)).await;
    assert_eq!(server.run("hello", &json!("no name")).await["state"], "dead");
    for action in ["cancel", "retry", "delete"] {
        for (query, status, cause) in [
            ("", 400, "all=true"),
            ("all=false", 400, "all=true"),
            ("error=", 400, "`error` is empty"),
            ("tag=", 400, "tag"),
            ("queue=", 404, "no queue"),
            ("qeue=idle", 400, "`qeue`"),
            ("limit=1&all=true", 400, "`limit`"),
        ] {
            act(&format!("{action}?{query}")).await.assert_problem(status, &[cause]);
        }
    }
    act("delete?state=ready").await.assert_problem(400, &["cancel it first"]);
    for (path, count) in [
        ("cancel?tag=a", 1),
        ("cancel?until=2001-01-01T00:00:00Z", 0),
        ("cancel?all=true", 3),
        ("retry?queue=idle", 0),
        ("retry?state=cancelled&tag=a", 1),
        ("delete?error=nothing+like+it", 0),
        ("delete?all=true", 1),
        ("delete?state=cancelled", 3),
    ] {
        assert_eq!(act(path).await.json(200), json!({"count": count}), "{path}");
    }
    assert_eq!(Vec::from_iter(server.all_jobs("").await.iter().map(|job| &job["payload"])), [3]);
}

async fn cancelling_by_state_spares_the_jobs_that_move_up(db: Db) {
    let server = server_on(db).await;
    for payload in 0..3 {
        server.enqueue("idle", "?key=a", &json!(payload)).await;
    }
    let cancelled = server.send(Method::POST, "/v1/jobs/cancel?queue=idle&state=ready").await;
    assert_eq!(cancelled.json(200), json!({"count": 1}));
    assert_eq!((server.count("idle", "ready").await, server.count("idle", "blocked").await), (1, 1));
}
