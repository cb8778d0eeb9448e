//! Signed links.

use rustix::process::Signal;

use super::*;

on_both_stores!(an_upload_link_works_once_and_can_be_tried_again_after_a_failure);

fn by_link(server: &Server, method: Method, path: &str) -> reqwest::RequestBuilder {
    server.client.request(method, format!("{}{path}", server.url))
}

async fn link(server: &Server, path: &str) -> Value {
    server.send(Method::POST, &format!("/v1/blobs/{path}")).await.json(201)
}

#[tokio::test]
async fn a_download_link_works_only_as_it_was_signed_and_until_it_expires() {
    let site = Site::bare(None);
    let server = site.start(&[]).await;
    let (id, other) = (upload(&server, "", "public").await, upload(&server, "", "private").await);
    let path = text(&link(&server, &format!("{id}/links")).await["path"]);
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;

    let reply = Reply::to(by_link(&server, Method::GET, &path).header("range", "bytes=3-")).await;
    assert_eq!((reply.status, &reply.bytes[..]), (206, &b"lic"[..]));
    assert_eq!(reply.headers["content-disposition"], "attachment");
    let preflight = Reply::to(by_link(&server, Method::OPTIONS, &path)).await;
    assert!(preflight.status == 204 && preflight.headers["access-control-allow-origin"] == "*");
    for (method, altered) in [
        (Method::GET, path.replace(&id, &other)),
        (Method::GET, path.replace("expires=", "expires=1")),
        (Method::GET, path[..path.len() - 2].to_owned()),
        (Method::GET, format!("/ns/other{path}")),
        (Method::PUT, path.clone()),
    ] {
        Reply::to(by_link(&server, method, &altered)).await.assert_problem(403, &["not valid"]);
    }

    let brief = text(&link(&server, &format!("{id}/links?expires_in=1ms")).await["path"]);
    let refusal =
        async || Some(Reply::to(by_link(&server, Method::GET, &brief)).await).filter(|reply| reply.status != 200);
    eventually("the link expires", refusal).await.assert_problem(403, &["expired"]);
    server.send(Method::POST, &format!("/v1/blobs/{id}/links?expires_in=8d")).await.assert_problem(400, &["at most"]);
    delete(&server, &id).await;
    assert_eq!(Reply::to(by_link(&server, Method::GET, &path)).await.status, 404);
}

async fn an_upload_link_works_once_and_can_be_tried_again_after_a_failure(db: Db) {
    const MOST: usize = 2 << 20;
    let server = Server::start(db).await;
    let link = link(&server, &format!("uploads?max_bytes={MOST}")).await;
    let (id, path) = (text(&link["id"]), text(&link["path"]));
    let put = |path: &str, size| by_link(&server, Method::PUT, path).body(pattern(0..size));
    for altered in [path.replace("max_bytes=", "max_bytes=1"), path.replace("ttl_ms=", "ttl_ms=1")] {
        Reply::to(put(&altered, 1)).await.assert_problem(403, &["not valid"]);
    }
    Reply::to(put(&path, MOST + 1)).await.assert_problem(413, &["2 MiB"]);
    let unsized_body =
        reqwest::Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok(pattern(0..MOST + 1))]));
    Reply::to(by_link(&server, Method::PUT, &path).body(unsized_body)).await.assert_problem(413, &["2 MiB"]);

    let sender = half_sent(&server, "PUT", &path, MOST / 2).await;
    until_files(&server.site, 1).await;
    Reply::to(put(&path, 1)).await.assert_problem(409, &["another upload"]);
    assert_eq!(download(&server, &id).await.status, 404);
    drop(sender);
    let retry = async || Some(Reply::to(put(&path, MOST)).await).filter(|reply| reply.status != 409);
    assert_eq!(eventually("the link is free", retry).await.json(201)["id"], id);

    Reply::to(put(&path, 1)).await.assert_problem(410, &["only once"]);
    Reply::to(by_link(&server, Method::GET, &path)).await.assert_problem(403, &["method"]);
    assert!(download(&server, &id).await.bytes == pattern(0..MOST));
    assert_eq!(delete(&server, &id).await.status, 204);
    Reply::to(put(&path, 1)).await.assert_problem(410, &["only once"]);
    assert!(files(&server.site).is_empty());
}

#[tokio::test]
async fn a_sender_that_hangs_up_after_its_last_byte_does_not_leave_the_link_in_use() {
    const HALF: usize = 1 << 20;
    let server = Server::start(Db::Sqlite).await;
    // When the server notices varies, so the senders leave at several moments.
    for (earlier, millis) in [0, 1, 3, 10].into_iter().enumerate() {
        let path = text(&link(&server, "uploads").await["path"]);
        let mut sender = half_sent(&server, "PUT", &path, HALF).await;
        until_files(&server.site, earlier + 1).await;
        sender.write_all(&pattern(HALF..2 * HALF)).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
        drop(sender);
        let retry = async || Some(Reply::to(by_link(&server, Method::PUT, &path).body("again")).await.status);
        let status = eventually("the link is used or free", async || retry().await.filter(|status| *status != 409));
        assert!(matches!(status.await, 201 | 410));
    }
}
