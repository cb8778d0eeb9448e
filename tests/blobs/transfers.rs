//! Uploads and downloads through the API.

use tokio::io::AsyncReadExt;

use super::*;

#[tokio::test]
async fn a_blob_comes_back_whole_or_by_range_and_never_as_a_page() {
    let server = Site::bare(None).start(&[]).await;
    let (size, post) = (600_000, || server.request(Method::POST, "/v1/blobs"));
    let blob = Reply::to(post().header("content-type", "text/html").body(pattern(0..size))).await.json(201);
    assert_eq!((&blob["size"], &blob["content_type"]), (&json!(size), &json!("text/html")));
    let (id, path) = (text(&blob["id"]), format!("/v1/blobs/{}", text(&blob["id"])));
    for (method, bytes) in [(Method::GET, pattern(0..size)), (Method::HEAD, Vec::new())] {
        let reply = server.send(method, &path).await;
        assert!(reply.status == 200 && reply.bytes == bytes);
        for (name, value) in [
            ("content-type", "text/html"),
            ("content-length", "600000"),
            ("content-disposition", "attachment"),
            ("x-content-type-options", "nosniff"),
            ("content-security-policy", "sandbox; default-src 'none'"),
        ] {
            assert_eq!(reply.headers[name], value);
        }
    }

    let ranged = |range: &str| server.request(Method::GET, &path).header("range", format!("bytes={range}"));
    for (range, part) in [
        ("0-0", 0..1),
        ("5-300000", 5..300_001),
        ("599990-", 599_990..size),
        ("-7", size - 7..size),
        ("9-999999", 9..size),
    ] {
        let reply = Reply::to(ranged(range)).await;
        assert_eq!(reply.headers["content-range"], format!("bytes {}-{}/{size}", part.start, part.end - 1));
        assert!(reply.status == 206 && reply.bytes == pattern(part), "{range}");
    }
    for request in [ranged("0-1,5-6"), ranged("9-2"), ranged("x"), ranged("0-1").header("if-range", "\"other\"")] {
        let reply = Reply::to(request).await;
        assert_eq!((reply.status, reply.bytes.len()), (200, size));
    }
    Reply::to(ranged("600000-")).await.assert_problem(416, &["600000 bytes"]);

    let empty = download(&server, &upload(&server, "", "").await).await;
    assert_eq!((empty.status, empty.bytes.len()), (200, 0));
    for method in [Method::GET, Method::DELETE] {
        server.send(method, &format!("/ns/other{path}")).await.assert_problem(404, &["other"]);
    }
    fs::write(server.site.data().join("blobs/default").join(&id), "cut short").unwrap();
    download(&server, &id).await.assert_problem(503, &["blob store", "log"]);
    assert!(server.log().contains("has 9 bytes"));
    assert_eq!(delete(&server, &id).await.status, 204);
    assert!(!files(&server.site).contains(&id));
    download(&server, &id).await.assert_problem(404, &[&id]);
}

#[tokio::test]
async fn a_refused_or_broken_upload_leaves_nothing() {
    let server = Site::bare(None).start(&[]).await;
    let post = |path: &str| server.request(Method::POST, path).body("bytes");
    for (request, status, cause) in [
        (post("/v1/blobs?ttl=0s"), 400, "`ttl`"),
        (post("/ns/other/v1/blobs"), 404, "other"),
        (post("/v1/blobs").header("content-encoding", "gzip"), 415, "gzip"),
        (post("/v1/blobs").header("content-type", "multipart/form-data; boundary=x"), 400, "curl -T"),
        (post("/v1/blobs").header("content-type", "text/".repeat(300)), 413, "content type"),
        (server.request(Method::GET, "/v1/blobs/blob_17"), 400, "32 hex digits"),
    ] {
        Reply::to(request).await.assert_problem(status, &[cause]);
    }

    let mut huge = TcpStream::connect(&server.url["http://".len()..]).await.unwrap();
    let head =
        format!("POST /v1/blobs HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 70000000000\r\n\r\n");
    huge.write_all(head.as_bytes()).await.unwrap();
    let mut answer = String::new();
    huge.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("64 GiB"), "{answer}");

    let sender = half_sent(&server, "POST", "/v1/blobs", 1 << 20).await;
    until_files(&server.site, 1).await;
    drop(sender);
    until_files(&server.site, 0).await;
}
