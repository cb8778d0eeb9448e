//! The HTTP API's own promises: tokens, problems, limits, payloads, batches, hooks and paging.

use futures_util::future::join_all;
use reqwest::{Body, Method, RequestBuilder, header::HeaderValue, multipart::Form};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use wharfie_model::limits;

use crate::support::{Db, Reply, Server, TOKEN, guests};

on_both_stores!(
    a_repeat_gives_the_first_job_even_after_a_crash,
    repeats_that_race_make_one_job,
    a_key_that_is_reused_for_another_request_is_refused,
    a_repeated_batch_gives_the_first_ids,
    a_twin_stands_for_a_new_job_and_the_reply_says_so,
    an_action_on_many_jobs_needs_a_filter_or_a_confirmation,
);

const JOBS: &str = "/v1/queues/idle/jobs";
const BATCH: &str = "/v1/queues/idle/jobs/batch";
const HOOK: &str = "/hooks/hello/signups";
const FORM: &str = "application/x-www-form-urlencoded";

/// A server with the worker `hello`, its hook, and a queue `idle` that nothing consumes.
async fn server() -> Server {
    server_on(Db::Sqlite).await
}

async fn server_on(db: Db) -> Server {
    let server = Server::start(db).await;
    server.deploy("hello", "hello", "[hooks.signups]\nverify = \"none\"").await;
    send(&server, Method::PUT, "/v1/queues/idle", "{}").await.json(200);
    server
}

async fn send(server: &Server, method: Method, path: &str, body: impl Into<Body>) -> Reply {
    Reply::to(server.request(method, path).body(body)).await
}

async fn get(server: &Server, path: &str) -> Reply {
    Reply::to(server.request(Method::GET, path)).await
}

async fn send_once(server: &Server, key: &str, path: &str, body: &'static str) -> Reply {
    Reply::to(server.request(Method::POST, path).header("Idempotency-Key", key).body(body)).await
}

fn anonymous(server: &Server, method: Method, path: &str) -> RequestBuilder {
    server.client.request(method, format!("{}{path}", server.url))
}

/// Every `/v1` operation in the OpenAPI file, with a path that fits it.
async fn v1_operations(server: &Server) -> Vec<(Method, String, Value)> {
    let spec = Reply::to(anonymous(server, Method::GET, "/openapi.json")).await.json(200);
    let mut all = Vec::new();
    for (path, item) in spec["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/")) {
        let path = path.replace("{id}", "job_0000000000000001").replace(['{', '}'], "");
        for (method, operation) in item.as_object().unwrap() {
            all.push((method.to_uppercase().parse().unwrap(), path.clone(), operation.clone()));
        }
    }
    assert!(all.len() >= 37, "only {} operations", all.len());
    all
}

/// The entries under `list` of every page, two at a time.
async fn all_pages(server: &Server, path: &str, list: &str) -> Vec<Value> {
    let (mut entries, mut cursor) = (Vec::new(), String::new());
    loop {
        let mut page = server.get(&format!("{path}limit=2{cursor}")).await;
        assert!(matches!(page[list].as_array().unwrap().len(), 1..=2), "{page}");
        entries.append(page[list].as_array_mut().unwrap());
        let Some(next) = page["next"].as_str() else { return entries };
        cursor = format!("&cursor={next}");
    }
}

#[tokio::test]
async fn every_v1_route_needs_the_token_and_says_so() {
    let server = server().await;
    for (method, path, operation) in v1_operations(&server).await {
        assert_eq!(operation["security"], json!([{"token": []}]), "{method} {path}");
        assert!(operation["responses"]["401"]["content"]["application/problem+json"].is_object());
        for path in [format!("/ns/default{path}"), path] {
            let request = || anonymous(&server, method.clone(), &path);
            for request in [request(), request().bearer_auth(&TOKEN[1..]), request().basic_auth(TOKEN, Some(TOKEN))] {
                let reply = Reply::to(request).await;
                reply.assert_problem(401, &["WHARFIE_ADMIN_TOKEN", "admin-token"]);
                assert!(reply.headers["www-authenticate"].as_bytes().starts_with(b"Bearer"));
            }
        }
    }
}

#[tokio::test]
async fn every_v1_route_refuses_a_query_parameter_that_it_does_not_know() {
    let server = server().await;
    for (method, path, _) in v1_operations(&server).await {
        send(&server, method, &format!("{path}?colour=red"), "").await.assert_problem(400, &["unknown", "`colour`"]);
    }
}

#[tokio::test]
async fn the_probes_and_the_manual_are_public_and_the_manual_is_whole() {
    let server = server().await;
    for path in ["/healthz", "/readyz", "/", "/docs", "/docs/swagger-ui-bundle.js"] {
        assert_eq!(Reply::to(anonymous(&server, Method::GET, path)).await.status, 200, "{path}");
    }
    let spec = server.get("/openapi.json").await;
    for reference in spec.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(spec.pointer(pointer).is_some(), "{pointer} is not defined");
    }
}

#[tokio::test]
async fn every_refusal_is_a_problem_that_names_its_cause() {
    let server = server().await;
    for (path, status, cause) in [
        ("/v1/nothing", 404, "/docs"),
        ("/docs/nothing.js", 404, "/docs"),
        ("/v1/queues/idel", 404, "did you mean \"idle\""),
        ("/v1/jobs/job_0000000000000001", 404, "no job"),
        ("/v1/jobs/17", 400, "not a job id"),
        ("/v1/workers/%ff", 400, "UTF-8"),
        ("/v1/jobs?state=finished", 400, "`done`"),
        ("/v1/jobs?limit=0", 400, "1 to 1000"),
        ("/v1/jobs?limit=1001", 400, "1 to 1000"),
        ("/v1/jobs?limit=1&limit=2", 400, "twice"),
        ("/v1/jobs?cursor=x", 400, "`next`"),
        ("/v1/logs?cursor=x", 400, "`next`"),
        ("/v1/workers/hello/state?cursor=*", 400, "`next`"),
        (JOBS, 405, "GET"),
        ("/ns/default/v1/queues/idle/jobs", 405, "GET"),
    ] {
        get(&server, path).await.assert_problem(status, &[cause]);
    }
    let reply = get(&server, JOBS).await;
    let problem = reply.json(405);
    assert_eq!((&problem["type"], &problem["status"]), (&json!("about:blank"), &json!(405)));
    assert_eq!(problem["title"], "Method Not Allowed");
    assert_eq!(reply.headers["allow"], "POST");
}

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
        "connection=a",
        "wait=301s",
        "delay=5",
        "priority=high",
        "attempts=0",
    ] {
        let name = option.split('=').next().unwrap();
        send(&server, Method::POST, &format!("{JOBS}?{option}"), "1").await.assert_problem(400, &[name]);
    }
    for (options, status, cause) in [
        ("key=%FF".to_owned(), 400, "UTF-8"),
        (format!("key={}", "k".repeat(limits::LABEL_BYTES + 1)), 413, "`key`"),
        (Vec::from_iter((0..=limits::TAGS).map(|tag| format!("tag={tag}"))).join("&"), 413, "33 tags"),
    ] {
        send(&server, Method::POST, &format!("{JOBS}?{options}"), "1").await.assert_problem(status, &[cause]);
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
    get(&server, &format!("{location}/result")).await.assert_problem(404, &["scheduled"]);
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
        let raw = get(&server, &format!("/v1/jobs/{}/payload", job["id"].as_str().unwrap())).await;
        assert_eq!(raw.bytes, sent);
        let headers = ["content-type", "content-disposition", "x-content-type-options"].map(|name| &raw.headers[name]);
        assert_eq!(headers, [content_type, "attachment", "nosniff"]);
    }
    let job =
        send(&server, Method::POST, "/v1/queues/hello/jobs?wait=2m", "\u{feff}{\"name\":\"Ada\"}").await.json(200);
    let result = server.get(&format!("/v1/jobs/{}/result", job["id"].as_str().unwrap())).await;
    assert_eq!(result, json!({"greeting": "Hello, Ada!"}));
}

#[tokio::test]
async fn a_body_at_its_limit_is_taken_and_one_byte_more_is_refused() {
    let server = server().await;
    for (method, path, limit, status, named) in [
        (Method::POST, JOBS, limits::PAYLOAD_BYTES, 202, "32 MiB"),
        (Method::POST, HOOK, limits::PAYLOAD_BYTES, 200, "32 MiB"),
        (Method::POST, BATCH, limits::BATCH_BYTES, 202, "64 MiB"),
        (Method::PUT, "/v1/workers/hello/state/big", limits::STATE_VALUE_BYTES, 204, "8 MiB"),
    ] {
        let spaces = |size| vec![b' '; size];
        let request = || server.request(method.clone(), path).header("content-type", "text/plain");
        assert_eq!(Reply::to(request().body(spaces(limit))).await.status, status, "{path}");
        Reply::to(request().body(spaces(limit + 1))).await.assert_problem(413, &[named]);
        let unsized_body = Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok(spaces(limit + 1))]));
        Reply::to(request().body(unsized_body)).await.assert_problem(413, &[named]);
    }
    let listed = server.all_jobs("queue=idle").await;
    assert_eq!((listed.len(), &listed[0]["payload_encoding"]), (1, &json!("omitted")));
    assert_eq!(listed[0].get("attempts"), None);
}

#[tokio::test]
async fn an_early_refusal_reaches_a_client_that_is_still_sending_or_has_yet_to() {
    let server = server().await;
    let exchange = async |head: String, body: &[u8]| {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(format!("{head}\r\nHost: x\r\n\r\n").as_bytes()).await.unwrap();
        stream.write_all(body).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    };
    let body = vec![0; 16 << 20];
    for (path, status) in [(JOBS, 401), ("/hooks/no/such", 404)] {
        let answer = exchange(format!("POST {path} HTTP/1.1\r\nContent-Length: {}", body.len()), &body).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
    let head = format!(
        "PUT /v1/workers/big HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\nExpect: 100-continue\r\nContent-Length: {}",
        limits::COMPONENT_BYTES + 1
    );
    let answer = exchange(head, b"").await;
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("256 MiB"), "{answer}");
}

#[tokio::test]
async fn a_batch_is_all_or_nothing_and_an_error_names_its_line() {
    let server = server().await;
    let post = async |text: &str| send(&server, Method::POST, BATCH, text.to_owned()).await;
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
    assert_eq!(get(&server, &format!("/v1/jobs/{first}/payload")).await.bytes, "null");
    let second = server.job(second).await;
    assert_eq!((&second["state"], &second["headers"]), (&json!("scheduled"), &json!({"a": "1"})));

    post(&"{\"payload\":1}\n".repeat(limits::BATCH_JOBS)).await.json(202);
    assert_eq!(server.count("idle", "ready").await, 1 + limits::BATCH_JOBS as u64);
}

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

#[tokio::test]
async fn the_prefix_picks_the_namespace() {
    let server = server().await;
    let job = send(&server, Method::POST, &format!("/ns/default{JOBS}?priority=4"), "1").await.json(202);
    assert_eq!(job["priority"], 4);
    let path = format!("/v1/jobs/{}", job["id"].as_str().unwrap());
    assert_eq!(server.get(&format!("/ns/default{path}")).await, server.get(&path).await);
    for path in [
        &path,
        "/v1/jobs",
        "/v1/logs",
        "/v1/nodes",
        "/v1/schedules",
        "/v1/workers",
        "/v1/queues/idle",
        "/v1/workers/hello/state",
    ] {
        get(&server, &format!("/ns/other{path}")).await.assert_problem(404, &["namespace"]);
    }
    get(&server, "/ns/a@b/v1/jobs").await.assert_problem(400, &["namespace", "not a valid name"]);
    for path in ["/ns/default", "/ns/default/healthz", "/ns/default/ns/default/v1/jobs"] {
        get(&server, path).await.assert_problem(404, &["no route"]);
    }
}

#[tokio::test]
async fn state_is_written_read_listed_and_deleted_under_any_key() {
    let server = server().await;
    let state = "/v1/workers/hello/state";
    for key in ["a/b/c", "a%2Fd%20%26%3F+", "a/%C3%A9", "b?ttl=1h"] {
        assert_eq!(send(&server, Method::PUT, &format!("{state}/{key}"), &b"\xff\0"[..]).await.status, 204);
    }
    assert_eq!(get(&server, &format!("{state}/a%2Fb%2Fc")).await.bytes, &b"\xff\0"[..]);
    assert_eq!(all_pages(&server, &format!("{state}?prefix=a/&"), "keys").await, ["a/b/c", "a/d &?+", "a/é"]);
    for _ in 0..2 {
        assert_eq!(send(&server, Method::DELETE, &format!("{state}/b"), "").await.status, 204);
    }
    get(&server, &format!("{state}/b")).await.assert_problem(404, &["no state key \"b\""]);
    send(&server, Method::PUT, &format!("{state}/b?ttl=0"), "").await.assert_problem(400, &["`ttl`"]);
    let longest = format!("{state}/{}", "k".repeat(limits::STATE_KEY_BYTES));
    assert_eq!(send(&server, Method::PUT, &longest, "").await.status, 204);
    send(&server, Method::PUT, &format!("{longest}k"), "").await.assert_problem(413, &["state key"]);
}

#[tokio::test]
async fn pages_hold_every_entry_once_and_in_order() {
    let server = server().await;
    for name in ["b", "a"] {
        server.deploy(name, "hello", "").await;
    }
    let field = |entries: Vec<Value>, name| Vec::from_iter(entries.into_iter().map(|mut entry| entry[name].take()));
    assert_eq!(field(all_pages(&server, "/v1/workers?", "workers").await, "name"), ["a", "b", "hello"]);
    assert_eq!(field(all_pages(&server, "/v1/queues?", "queues").await, "name"), ["a", "b", "hello", "idle"]);
    let ids = server.enqueue_all("idle", (0..5).map(Value::from)).await;
    assert_eq!(field(all_pages(&server, "/v1/jobs?state=ready&", "jobs").await, "id"), ids);

    assert_eq!(server.get("/v1/logs").await, json!({"attempts": [], "next": "0"}));
    let dead = server.run("hello", &json!("no name")).await;
    let logs = server.get("/v1/logs?cursor=0").await;
    assert_eq!((&logs["attempts"][0]["job"], &logs["attempts"][0]["outcome"]), (&dead["id"], &json!("fatal")));
    let later = server.get(&format!("/v1/logs?cursor={}", logs["next"].as_str().unwrap())).await;
    assert_eq!(later, json!({"attempts": [], "next": logs["next"]}));
}

#[tokio::test]
async fn overrides_outlive_a_deploy_until_they_are_replaced() {
    let server = server().await;
    let put = async |body: &'static str| send(&server, Method::PUT, "/v1/queues/hello", body).await;
    put("\u{feff}{\"concurrency\": 3}\r\n").await.json(200);
    put(r#"{"retry": {"delay": 5}}"#).await.assert_problem(400, &["`retry.delay`"]);
    put(r#"{"concurency": 1}"#).await.assert_problem(400, &["`concurency`", "`concurrency`"]);
    put("[]").await.assert_problem(400, &["object"]);
    put("").await.assert_problem(400, &["{}"]);

    server.deploy("hello", "hello", "[queues.hello]\nconcurrency = 9\nretry = { attempts = 2 }").await;
    let queue = server.get("/v1/queues/hello").await;
    assert_eq!((&queue["worker"], &queue["overrides"]), (&json!("hello"), &json!({"concurrency": 3})));
    assert_eq!([&queue["policy"]["concurrency"], &queue["policy"]["retry"]["attempts"]], [3, 2]);
    assert_eq!(put("{}").await.json(200)["policy"]["concurrency"], 9);
}

#[tokio::test]
async fn an_upload_form_holds_a_component_and_nothing_unknown() {
    let server = server().await;
    let upload = async |form| Reply::to(server.request(Method::PUT, "/v1/workers/w").multipart(form)).await;
    upload(Form::new().text("manifest", "")).await.assert_problem(400, &["no component"]);
    upload(Form::new().text("file", "")).await.assert_problem(400, &["\"file\"", "`component`"]);

    let tried = send(&server, Method::PUT, "/v1/workers/w?dry_run=true", guests::component("hello")).await.json(200);
    assert_eq!([&tried["new_version"], &tried["dry_run"]], [true, true]);
    get(&server, "/v1/workers/w").await.assert_problem(404, &["no worker"]);
    assert_eq!(server.get("/v1/workers/hello").await["hooks"][0]["path"], HOOK);
}

#[tokio::test]
async fn large_jobs_that_are_waited_for_leave_room_for_other_large_bodies() {
    let server = server().await;
    let large = |query: &str| {
        let request = server.request(Method::POST, &format!("{JOBS}{query}")).header("content-type", "text/plain");
        Reply::to(request.body(vec![b' '; 28 << 20]))
    };
    // Together they are more than the budget and its overdraft hold.
    let cancel = async {
        server.until_count("idle", "ready", 6).await;
        send(&server, Method::POST, "/v1/jobs/cancel?queue=idle", "").await.json(200)
    };
    let (replies, cancelled) = tokio::join!(join_all((0..6).map(|_| large("?wait=5m"))), cancel);
    assert_eq!(cancelled, json!({"count": 6}));
    assert!(replies.iter().all(|reply| reply.status == 200 && reply.bytes.len() > 28 << 20));
}

async fn a_repeat_gives_the_first_job_even_after_a_crash(db: Db) {
    let server = server_on(db).await;
    let (path, ada) = ("/v1/queues/hello/jobs", r#"{"name":"Ada"}"#);
    let first = send_once(&server, "k", &format!("{path}?tag=a&priority=1&wait=2m"), ada).await.json(200);
    assert_eq!(first["duplicate"], Value::Null);
    let site = server.site.clone();
    server.stop(Signal::KILL).await;

    let server = site.start(&[]).await;
    let repeat = async || send_once(&server, "k", &format!("{path}?priority=1&tag=a"), ada).await;
    let again = repeat().await.json(200);
    assert_eq!(
        (&again["id"], &again["result"], &again["duplicate"]),
        (&first["id"], &first["result"], &json!("repeat"))
    );

    let id = first["id"].as_str().unwrap();
    assert_eq!(send(&server, Method::DELETE, &format!("/v1/jobs/{id}"), "").await.status, 204);
    repeat().await.assert_problem(410, &[id, "deleted"]);
    assert_eq!(server.all_jobs("").await, [Value::Null; 0]);
}

async fn repeats_that_race_make_one_job(db: Db) {
    let server = server_on(db).await;
    let replies = join_all((0..32).map(|_| send_once(&server, "k", JOBS, "1"))).await;
    let jobs = Vec::from_iter(replies.iter().map(|reply| reply.json(202)));
    assert!(jobs.iter().all(|job| job["id"] == jobs[0]["id"]), "{jobs:?}");
    assert_eq!(jobs.iter().filter(|job| job["duplicate"] == "repeat").count(), 31);
    assert_eq!(server.all_jobs("").await.len(), 1);
}

async fn a_key_that_is_reused_for_another_request_is_refused(db: Db) {
    let server = server_on(db).await;
    let body = r#"{"payload":1}"#;
    send_once(&server, "k", &format!("{JOBS}?attempts=0"), body).await.assert_problem(400, &["`attempts`"]);
    send_once(&server, "k", JOBS, body).await.json(202);
    for (path, body) in [(JOBS, "2"), (&format!("{JOBS}?delay=1s"), body), (BATCH, body)] {
        send_once(&server, "k", path, body).await.assert_problem(422, &["Idempotency-Key", "new key"]);
    }
    for (name, value) in [("Wharfie-Header-Tenant", "acme"), ("Content-Type", "text/plain")] {
        let request = server.request(Method::POST, JOBS).header("Idempotency-Key", "k").header(name, value);
        Reply::to(request.body(body)).await.assert_problem(422, &["Idempotency-Key"]);
    }
    assert_eq!(server.count("idle", "ready").await, 1);
    let elsewhere = send_once(&server, "k", "/v1/queues/hello/jobs", "2").await.json(202);
    assert_eq!(elsewhere["duplicate"], Value::Null, "each queue has its own keys");
}

async fn a_repeated_batch_gives_the_first_ids(db: Db) {
    let server = server_on(db).await;
    let batch = r#"[{"payload":1,"unique":"u","tag":"b","tags":["a"]}, {"payload":2}, {"payload":3,"unique":"u"}]"#;
    let first = send_once(&server, "k", BATCH, batch).await.json(202);
    assert_eq!((&first["ids"][2], &first["duplicates"]), (&first["ids"][0], &json!([2])));
    assert_eq!(
        send_once(&server, "k", BATCH, batch).await.json(202),
        json!({"ids": first["ids"], "duplicates": [0, 1, 2]})
    );
    send_once(&server, "k", BATCH, "[]").await.assert_problem(422, &["Idempotency-Key"]);
    assert_eq!(server.count("idle", "ready").await, 2);
    assert_eq!(server.job(first["ids"][0].as_str().unwrap()).await["tags"], json!(["a", "b"]));
}

async fn a_twin_stands_for_a_new_job_and_the_reply_says_so(db: Db) {
    let server = server_on(db).await;
    let id = server.enqueue("idle", "?unique=u", &json!(1)).await;
    for (options, duplicate, payload) in [("unique=u", "twin", 1), ("unique=u&replace=true", "replaced", 2)] {
        let job = server.post(&format!("{JOBS}?{options}"), &json!(2)).await.json(202);
        assert_eq!(json!([job["id"], job["duplicate"], job["payload"]]), json!([id, duplicate, payload]));
    }
}

async fn an_action_on_many_jobs_needs_a_filter_or_a_confirmation(db: Db) {
    let server = server_on(db).await;
    let act = async |path: &str| send(&server, Method::POST, &format!("/v1/jobs/{path}"), "").await;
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
