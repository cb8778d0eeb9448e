//! Upstreams that hang or never end, and guests that stop half-way.

use std::{convert::Infallible, future::pending};

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpListener};

use super::{get, upstream};
use crate::support::{
    Db, Server, assert_mentions,
    upstream::{MockUpstream, Received},
};

async fn misbehave(request: Received) -> Body {
    let pieces = stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&[b'x'; 8192])));
    match request.uri().path() {
        "/hang" => pending().await,
        "/stall" => Body::from_stream(pieces.take(1).chain(stream::pending())),
        "/endless" => Body::from_stream(pieces),
        "/over" => vec![0; (1 << 20) + 1].into(),
        _ => vec![0; 1 << 20].into(),
    }
}

#[tokio::test]
async fn an_upstream_that_hangs_or_never_ends_is_cut_off_with_the_setting_s_name() {
    let mock = MockUpstream::start(misbehave).await;
    let sections =
        upstream("slow", &mock.url, "timeout = \"300ms\"") + &upstream("big", &mock.url, "max_response = \"1 MiB\"");
    let server = Server::with_probe(Db::Sqlite, &sections).await;
    for step in [get("http://slow.upstream/hang"), json!({"download": "http://slow.upstream/stall"})] {
        assert_mentions(
            &server.probe_failure(step).await,
            &["upstream \"slow\"", "silent", "300ms", "`timeout` in [upstreams.slow]"],
        );
    }
    for path in ["endless", "over"] {
        let refusal = server.probe_failure(json!({"download": format!("http://big.upstream/{path}")})).await;
        assert_mentions(&refusal, &["more than 1 MiB", "`max_response` in [upstreams.big]"]);
    }
    assert_eq!(server.probe(json!([{"download": "http://big.upstream/full"}])).await[0], 1 << 20);
}

#[tokio::test]
async fn a_guest_that_is_stopped_in_an_upload_leaves_a_cut_body_and_a_closed_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = Server::with_probe(Db::Sqlite, &upstream("api", &url, "")).await;
    let length = 1_u64 << 30;
    let id = server
        .enqueue("probe", "", &json!({"steps": [{"http": {"url": url, "method": "PUT", "body_bytes": length}}]}))
        .await;
    let (mut socket, _) = listener.accept().await.unwrap();
    socket.read_exact(&mut [0; 4096]).await.unwrap();
    assert!(server.post(&format!("/v1/jobs/{id}/cancel"), &json!({})).await.status < 300);

    assert_eq!(server.ended(&id).await["state"], "cancelled");
    assert!(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.unwrap() < length / 2);
}
