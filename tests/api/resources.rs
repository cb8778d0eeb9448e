//! State, queue overrides, uploads, and the pages of listings.

use reqwest::multipart::Form;
use wharfie_model::limits;

use super::*;
use crate::support::guests;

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
async fn state_is_written_read_listed_and_deleted_under_any_key() {
    let server = server().await;
    let state = "/v1/workers/hello/state";
    for key in ["a/b/c", "a%2Fd%20%26%3F+", "a/%C3%A9", "b?ttl=1h"] {
        assert_eq!(server.send_body(Method::PUT, &format!("{state}/{key}"), &b"\xff\0"[..]).await.status, 204);
    }
    assert_eq!(server.send(Method::GET, &format!("{state}/a%2Fb%2Fc")).await.bytes, &b"\xff\0"[..]);
    assert_eq!(all_pages(&server, &format!("{state}?prefix=a/&"), "keys").await, ["a/b/c", "a/d &?+", "a/é"]);
    for _ in 0..2 {
        assert_eq!(server.delete(&format!("{state}/b")).await.status, 204);
    }
    server.send(Method::GET, &format!("{state}/b")).await.assert_problem(404, &["no state key \"b\""]);
    server.send_body(Method::PUT, &format!("{state}/b?ttl=0"), "").await.assert_problem(400, &["`ttl`"]);
    let longest = format!("{state}/{}", "k".repeat(limits::STATE_KEY_BYTES));
    assert_eq!(server.send_body(Method::PUT, &longest, "").await.status, 204);
    server.send_body(Method::PUT, &format!("{longest}k"), "").await.assert_problem(413, &["state key"]);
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
    let put = async |body: &'static str| server.send_body(Method::PUT, "/v1/queues/hello", body).await;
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

    let tried = server.send_body(Method::PUT, "/v1/workers/w?dry_run=true", guests::component("hello")).await.json(200);
    assert_eq!([&tried["new_version"], &tried["dry_run"]], [true, true]);
    server.send(Method::GET, "/v1/workers/w").await.assert_problem(404, &["no worker"]);
    assert_eq!(server.get("/v1/workers/hello").await["hooks"][0]["path"], HOOK);
}
