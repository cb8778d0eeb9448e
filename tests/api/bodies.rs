//! Large request bodies: their limits, early refusals, and the memory that they share.

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use wharfie_model::limits;

use super::*;
use crate::support::TOKEN;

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
async fn large_jobs_that_are_waited_for_leave_room_for_other_large_bodies() {
    let server = server().await;
    let large = |query: &str| {
        let request = server.request(Method::POST, &format!("{JOBS}{query}")).header("content-type", "text/plain");
        Reply::to(request.body(vec![b' '; 28 << 20]))
    };
    // Together they are more than the budget and its overdraft hold.
    let cancel = async {
        server.until_count("idle", "ready", 6).await;
        server.send(Method::POST, "/v1/jobs/cancel?queue=idle").await.json(200)
    };
    let (replies, cancelled) = tokio::join!(join_all((0..6).map(|_| large("?wait=5m"))), cancel);
    assert_eq!(cancelled, json!({"count": 6}));
    assert!(replies.iter().all(|reply| reply.status == 200 && reply.bytes.len() > 28 << 20));
}
