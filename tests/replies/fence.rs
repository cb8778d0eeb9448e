//! What keeps a guest apart from the server whose origin it answers on.

use super::*;
use crate::support::TOKEN;

#[tokio::test]
async fn a_guest_sees_none_of_wharfies_credentials_nor_its_hooks() {
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("KEY", "the-hooks-token").await;
    let guarded = "[hooks.guarded]\nverify = { scheme = 'token', secret = 'KEY' }\nreply = true";
    let graph = "[hooks.graph]\nverify = { scheme = 'graph', secret = 'KEY' }\nreply = true";
    server.deploy("probe", "probe", &format!("{WEB}{guarded}\n{graph}")).await;
    let seen = async |request| Reply::to(request).await.json(200);
    let open = || call(&server, Method::GET, "", &json!({}));

    let cookies = "wharfie_session=1; a=2;__Host-Wharfie=3; b=wharfie";
    let headers = seen(open().bearer_auth(TOKEN).header("cookie", cookies)).await["headers"].take();
    assert_eq!((&headers["authorization"], &headers["cookie"]), (&Value::Null, &json!("a=2; b=wharfie")));
    assert!(!seen(open().header("x-authorization", TOKEN)).await.to_string().contains(TOKEN));
    assert_eq!(seen(open().bearer_auth("own")).await["headers"]["authorization"], "Bearer own");

    let guarded = |query: &str| server.client.get(format!("{}/hooks/probe/guarded/page{query}", server.url));
    assert_eq!(Reply::to(guarded("").bearer_auth(TOKEN)).await.status, 401);
    for request in [guarded("?a=1").bearer_auth("the-hooks-token"), guarded("?access_token=the-hooks-token&a=1")] {
        let seen = seen(request).await;
        assert_eq!(
            [&seen["path"], &seen["query"], &seen["headers"]["x-forwarded-prefix"]],
            ["/page", "a=1", "/hooks/probe/guarded"]
        );
        assert!(!seen.to_string().contains("the-hooks-token"), "{seen}");
    }

    let notice = server.client.post(format!("{}/hooks/probe/graph", server.url));
    let headers = seen(notice.body(r#"{"value":[{"clientState":"the-hooks-token"}]}"#)).await["headers"].take();
    assert_eq!(headers["content-length"], r#"{"value":[{"clientState":null}]}"#.len().to_string());
}

#[tokio::test]
async fn a_response_cannot_act_for_the_servers_origin() {
    let server = Server::with_probe(Db::Sqlite, WEB).await;
    let dropped = json!({
        "set-cookie": "__Host-wharfie=1",
        "service-worker-allowed": "/",
        "clear-site-data": "\"*\"",
        "strict-transport-security": "max-age=0",
        "alt-svc": "h2=\"other.test:443\"",
        "x-accel-redirect": "/private",
    });
    let reply = follow(&server, json!({"headers": dropped})).await;
    assert_eq!(reply.status, 200);
    assert!(dropped.as_object().unwrap().keys().all(|name| !reply.headers.contains_key(name)), "{:?}", reply.headers);

    let loose = "sandbox allow-scripts allow-same-origin";
    let own = json!({"set-cookie": "a=1", "content-security-policy": loose, "x-content-type-options": "no"});
    let headers = follow(&server, json!({"headers": own})).await.headers;
    assert_eq!([&headers["set-cookie"], &headers["x-content-type-options"]], ["a=1", "nosniff"]);
    assert_eq!(
        Vec::from_iter(headers.get_all("content-security-policy")),
        [loose, "sandbox allow-scripts allow-forms"]
    );
}
