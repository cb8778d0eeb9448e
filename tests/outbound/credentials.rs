//! What the host adds to calls, and keeps from guests and logs.

use std::{
    fs,
    future::ready,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{Json, http::StatusCode};
use rustix::process::Signal;
use serde_json::json;

use super::{get, upstream};
use crate::support::{
    Db, Server, assert_mentions,
    upstream::{MockUpstream, Received},
};

const KEY: &str = "s3cret/key+Zq81vLm0";

/// Sends the request back, in a header and in the body.
async fn echo(request: Received) -> (StatusCode, [(&'static str, String); 1], String) {
    let seen = format!("{} {:?}", request.uri(), request.headers());
    let status = if request.uri().path() == "/refuse" { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
    (status, [("x-seen", seen.clone())], seen)
}

#[tokio::test]
async fn credentials_come_from_the_manifest_alone_and_rotate_without_a_deploy() {
    let (mock, server) = (MockUpstream::start(async |_| "").await, Server::start(Db::Sqlite).await);
    server.set_secret("KEY", KEY).await;
    let credentials = r#"
        headers = { X-Key = "key {{secrets.KEY}}" }
        query = { key = "{{secrets.KEY}}" }
        basic = { user = "me", password = "{{secrets.KEY}}" }"#;
    let sections = upstream("api", &format!("{}/v1", mock.url), credentials) + &upstream("open", &mock.url, "");
    server.deploy("probe", "probe", &sections).await;
    let call = |name: &str| {
        let headers = json!({"x-key": "mine", "x-own": "{{secrets.KEY}}", "accept-encoding": "gzip"});
        let url = format!("http://{name}.upstream/a?key=mine&own=%7B%7Bsecrets.KEY%7D%7D");
        json!({"http": {"url": url, "method": "POST", "headers": headers, "body": "{{secrets.KEY}}"}})
    };
    server.probe(json!([call("api"), call("open")])).await;
    server.set_secret("KEY", "rotated").await;
    server.probe(json!([call("api")])).await;

    let [first, open, rotated] = &mock.requests()[..] else { panic!("three calls were made") };
    assert_eq!(first.uri(), "/v1/a?own=%7B%7Bsecrets.KEY%7D%7D&key=s3cret%2Fkey%2BZq81vLm0");
    assert_eq!(Vec::from_iter(first.headers().get_all("x-key")), [&format!("key {KEY}")]);
    assert_eq!(first.headers()["authorization"], "Basic bWU6czNjcmV0L2tleStacTgxdkxtMA==");
    assert_eq!(first.headers()["accept-encoding"], "identity");
    assert_eq!([first.headers()["x-own"].as_bytes(), first.body()], [b"{{secrets.KEY}}"; 2]);
    assert_eq!([&open.headers()["x-key"], &open.headers()["accept-encoding"]], ["mine", "gzip"]);
    assert!(!open.headers().contains_key("authorization"));
    assert_eq!(rotated.headers()["x-key"], "key rotated");
}

#[tokio::test]
async fn a_secret_url_is_called_by_name_and_shown_nowhere() {
    let (mock, server) = (MockUpstream::start(echo).await, Server::start(Db::Sqlite).await);
    server.set_secret("URL", &format!("{}/services/T01/hidden-path?sig=hidden-signature", mock.url)).await;
    server.deploy("probe", "probe", &upstream("chat", "{{secrets.URL}}", "max_response = \"1 KiB\"")).await;

    let outputs = server.probe(json!([get("http://chat.upstream"), get("http://chat.upstream/more?a=1")])).await;
    let uris = Vec::from_iter(mock.requests().iter().map(|request| request.uri().to_string()));
    assert_eq!(uris[0], "/services/T01/hidden-path?sig=hidden-signature");
    assert_eq!(uris[1], "/services/T01/hidden-path/more?sig=hidden-signature&a=1");
    assert!(!outputs.to_string().contains("hidden"), "{outputs}");

    let too_large = server.probe_failure(get(&format!("http://chat.upstream/{}", "x".repeat(2000)))).await;
    server.set_secret("URL", &mock.url.replace("//", "//me:hidden@")).await;
    let unusable = server.probe_failure(get("http://chat.upstream")).await;
    assert_mentions(&unusable, &["upstream \"chat\"", "belong in `basic`"]);
    assert!(["hidden", "127.0.0.1"].iter().all(|part| !format!("{too_large}{unusable}").contains(part)));
}

#[tokio::test]
async fn an_oauth_token_is_shared_masked_and_dropped_on_a_401() {
    let issued = Arc::new(AtomicUsize::new(0));
    let issuer = MockUpstream::start(move |request: Received| {
        let form = String::from_utf8_lossy(request.body()).into_owned();
        ready(if form.contains("client_secret=right-secret") {
            let token = format!("issued-token-{}", issued.fetch_add(1, Relaxed));
            (StatusCode::OK, Json(json!({"access_token": token, "expires_in": "3600"})))
        } else {
            (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client", "error_description": form})))
        })
    })
    .await;
    let (mock, server) = (MockUpstream::start(echo).await, Server::start(Db::Sqlite).await);
    server.set_secret("SECRET", "right-secret").await;
    let oauth = format!("[upstreams.api.oauth]\ntoken_url = '{}'\nclient_id = 'me'\nscope = 'a b'\n", issuer.url);
    let sections = upstream("api", &mock.url, &(oauth + "client_secret = '{{secrets.SECRET}}'"));
    server.deploy("probe", "probe", &sections).await;

    server.enqueue_all("probe", vec![json!({"steps": [get(&mock.url)]}); 20]).await;
    assert_eq!(server.drained("probe").await["done"], 20);
    let [exchange] = &issuer.requests()[..] else { panic!("one token serves all") };
    assert_eq!(exchange.body(), "client_id=me&client_secret=right-secret&grant_type=client_credentials&scope=a+b");

    let outputs = server.probe(json!([get("http://api.upstream/refuse"), get(&mock.url)])).await;
    assert_eq!(outputs[0]["status"], 401);
    assert_mentions(&outputs[1]["body"], &["Bearer **************"]);
    assert!(!outputs.to_string().contains("issued-token"), "{outputs}");
    let bearers = Vec::from_iter(mock.requests().iter().map(|request| request.headers()["authorization"].clone()));
    assert_eq!(bearers[19..], ["Bearer issued-token-0", "Bearer issued-token-0", "Bearer issued-token-1"]);

    server.set_secret("SECRET", "wrong-secret").await;
    let refusal = server.probe_failure(get(&mock.url)).await;
    assert_mentions(&refusal, &["token endpoint of upstream \"api\"", "401", "invalid_client", "client_secret=****"]);
}

#[tokio::test]
async fn a_token_is_dropped_on_a_401_that_cannot_be_unpacked() {
    let issuer = MockUpstream::start(async |_| Json(json!({"access_token": "issued-token"}))).await;
    let mock = MockUpstream::start(async |_| (StatusCode::UNAUTHORIZED, [("content-encoding", "br")], "packed")).await;
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("SECRET", "right-secret").await;
    let oauth = format!("[upstreams.api.oauth]\ntoken_url = '{}'\nclient_id = 'me'\n", issuer.url);
    let sections = upstream("api", &mock.url, &(oauth + "client_secret = '{{secrets.SECRET}}'"));
    server.deploy("probe", "probe", &sections).await;

    for exchanges in [1, 2] {
        assert_mentions(&server.probe_failure(get(&mock.url)).await, &["cannot be masked"]);
        assert_eq!(issuer.requests().len(), exchanges);
    }
}

fn contents(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    paths.map(|path| if path.is_dir() { contents(&path) } else { read(&path) }).collect()
}

#[tokio::test]
async fn an_echoed_secret_that_the_guest_logs_is_in_no_log_error_reply_or_file() {
    let (mock, server) = (MockUpstream::start(echo).await, Server::start(Db::Sqlite).await);
    server.set_secret("KEY", KEY).await;
    let credentials = r#"
        headers = { X-Key = "{{secrets.KEY}}" }
        query = { key = "{{secrets.KEY}}" }
        basic = { user = "me", password = "{{secrets.KEY}}" }"#;
    server.deploy("probe", "probe", &upstream("api", &mock.url, credentials)).await;
    let logged = json!({"http": {"url": mock.url, "log": true}});
    let refused = json!({"http": {"url": "http://api.upstream/refuse", "require_success": true}});
    let done = server.run("probe", &json!({"steps": [logged]})).await;
    let dead = server.ended(&server.enqueue("probe", "?attempts=1", &json!({"steps": [logged, refused]})).await).await;

    let masked = format!("\"x-key\": \"{}\"", "*".repeat(KEY.len()));
    assert_mentions(&done["result"][0]["body"], &[&masked]);
    assert_mentions(&dead["attempts"][0]["logs"][1]["message"], &[&masked]);
    assert_mentions(&dead["error"], &["401"]);
    let replies = format!("{done}{dead}{}{}", server.get("/v1/logs").await, server.get("/v1/workers/probe").await);
    let (log, site) = (server.log(), server.site.clone());
    // Killed, so that the database's journal is searched too.
    server.stop(Signal::KILL).await;
    let files = contents(&site.data());
    assert!(files.contains(&"*".repeat(KEY.len())));
    for (place, text) in [("replies", replies), ("log", log), ("files", files)] {
        assert!(
            !text.contains("Zq81vLm0") && !text.contains("czNjcmV0L2tleStacTgxdkxtMA"),
            "a secret is in the {place}"
        );
    }
}

#[tokio::test]
async fn an_answer_that_is_compressed_unasked_is_unpacked_and_masked_or_else_refused() {
    let mock = MockUpstream::start(async |request: Received| {
        let path = request.uri().path();
        let text = if path == "/large" { " ".repeat(1 << 20) } else { format!("your key is {KEY}.") };
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        std::io::Write::write_all(&mut packer, text.as_bytes()).unwrap();
        let mut packed = packer.finish().unwrap();
        packed.truncate(packed.len() - if path == "/cut" { 10 } else { 0 });
        ([("content-encoding", if path == "/brotli" { "br" } else { "GZIP" })], packed)
    });
    let (mock, server) = (mock.await, Server::start(Db::Sqlite).await);
    server.set_secret("KEY", KEY).await;
    let settings = "headers = { X-Key = '{{secrets.KEY}}' }\nmax_response = '64 KiB'";
    server.deploy("probe", "probe", &upstream("api", &mock.url, settings)).await;

    let answer = server.probe(json!([get("http://api.upstream/")])).await[0].take();
    assert_eq!(answer["body"], format!("your key is {}.", "*".repeat(KEY.len())));
    assert!(!answer["headers"].to_string().contains("content-encoding"), "{answer}");
    for (path, cause) in [("large", "more than 64 KiB"), ("cut", "cut short"), ("brotli", "cannot be masked")] {
        assert_mentions(&server.probe_failure(get(&format!("http://api.upstream/{path}"))).await, &[cause]);
    }
}

#[tokio::test]
async fn an_empty_chunked_answer_that_is_said_to_be_gzip_is_empty() {
    let mock = MockUpstream::start(async |_| {
        let nothing = futures_util::stream::empty::<std::io::Result<Vec<u8>>>();
        ([("content-encoding", "gzip")], axum::body::Body::from_stream(nothing))
    });
    let (mock, server) = (mock.await, Server::start(Db::Sqlite).await);
    server.set_secret("KEY", KEY).await;
    server.deploy("probe", "probe", &upstream("api", &mock.url, "headers = { X-Key = '{{secrets.KEY}}' }")).await;
    assert_eq!(server.probe(json!([get("http://api.upstream/")])).await[0]["body"], "");
}
