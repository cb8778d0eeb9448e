//! Turning the bridge on and off, its tokens, and lockouts.

use rustix::process::Signal;

use super::*;
use crate::support::{Ran, TOKEN};

async fn status_with(server: &Server, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request =
        headers.iter().fold(anonymous(server, Method::GET, path), |all, (name, text)| all.header(*name, *text));
    let reply = Reply::to(request).await;
    assert!(reply.status != 401 || reply.bytes.is_empty());
    reply.status
}

#[tokio::test]
async fn it_is_served_only_once_each_token_is_set_or_done_without() {
    let site = Site::new(Db::Sqlite).await;
    let off = site.start(&[]).await;
    assert_refused(&get(&off, "heartbeat").await, 404, "WHARFIE_DROPZONE_ACCESS_TOKEN");
    off.deploy("probe", "probe", "[bridges.dropzone]\nconsume = [{ zone = 'z' }]").await;
    assert_mentions(&trouble(&off, "workers").await, &["\"probe\"", "is off"]);
    off.stop(Signal::TERM).await;

    for (arguments, remedy) in [
        (&["--dropzone-access-token", "a"][..], "--dropzone-without-token admin"),
        (&["--dropzone-access-token", "", "--dropzone-admin-token", "b"], "WHARFIE_DROPZONE_ACCESS_TOKEN"),
        (&["--dropzone-access-token", "a", "--dropzone-without-token", "access,admin"], "drop one"),
    ] {
        Ran::of(site.serve_command().args(arguments)).await.assert_refuses(&[remedy]);
    }

    let settings = "[dropzone]\nadmin_token = \"b\\n\"\nwithout_token = ['access']";
    std::fs::write(site.home().join("settings.toml"), settings).unwrap();
    let open = site.start(&["--config", "settings.toml"]).await;
    assert_eq!(status_with(&open, "heartbeat", &[]).await, 200);
    assert_eq!(status_with(&open, "heartbeat", &[("AccessToken", "any")]).await, 401);
    assert_eq!(status_with(&open, "securityinfo", &[]).await, 401);
    assert_eq!(status_with(&open, "securityinfo", &[("AdminToken", "b")]).await, 200);
}

#[tokio::test]
async fn the_tokens_reach_zones_and_nothing_else() {
    let site = Site::new(Db::Sqlite).await;
    let server = start(&site, &["--dropzone-lockout", "0"]).await;
    server.deploy("probe", "probe", "").await;
    server.probe(json!([{"set": {"key": "kept", "value": 1}}])).await;
    for (path, header, others) in [("heartbeat", "AccessToken", ADMIN), ("reset", "AdminToken", ACCESS)] {
        let bearer = format!("Bearer {TOKEN}");
        for wrong in [(header, others), (header, TOKEN), ("Authorization", &bearer)] {
            assert_eq!(status_with(&server, path, &[wrong]).await, 401);
        }
        let request = server.client.get(format!("{}/v1/queues", server.url)).bearer_auth(others);
        assert_eq!(Reply::to(request.header("AccessToken", ACCESS).header("AdminToken", ADMIN)).await.status, 401);
    }
    assert_eq!(status_with(&server, "heartbeat", &[("AdminToken", ADMIN)]).await, 401);

    drop_off(&server, "probe", "wiped").await;
    assert_eq!(get(&server, "reset").await.status, 200);
    assert_eq!((server.count("probe", "done").await, server.state("probe", "kept").await), (1, Some(json!(1))));

    drop_off(&server, "probe", "kept").await;
    assert_says(&get(&server, "shutdown").await, 200, "Shutdown requested... bye");
    assert_refused(&get(&server, "payload/pickup/probe").await, 503, "restart the node");
    assert_mentions(&trouble(&server, "routes").await, &["shut down"]);
    assert_eq!(server.probe(json!([{"get": "kept"}])).await, json!([1]));
    assert!(server.stop(Signal::TERM).await.success());
    assert_eq!(pick_up_all(&start(&site, &[]).await, "probe").await, ["kept"]);
}

#[tokio::test]
async fn wrong_tokens_lock_out_an_address_that_only_a_known_proxy_may_name() {
    let from = async |server: &Server, hops: &str, token: &str| {
        status_with(server, "statistics/z", &[("X-Forwarded-For", hops), ("AccessToken", token)]).await
    };
    let direct = start(&Site::bare(None), &["--dropzone-lockout-after", "2"]).await;
    for (hops, token, status) in [("192.0.2.1", "no", 401), ("192.0.2.2", ACCESS, 200), ("192.0.2.3", "no", 401)] {
        assert_eq!(from(&direct, hops, token).await, status);
    }
    assert_eq!((from(&direct, "192.0.2.4", ACCESS).await, get(&direct, "reset").await.status), (401, 401));

    let proxied =
        start(&Site::bare(None), &["--dropzone-lockout-after", "2", "--dropzone-proxies", "127.0.0.0/8"]).await;
    for (hops, token) in [("192.0.2.1", "no"), ("192.0.2.9, 192.0.2.1:443, 127.0.0.2", "no"), ("192.0.2.1", ACCESS)] {
        assert_eq!(from(&proxied, hops, token).await, 401);
    }
    assert_eq!(from(&proxied, "192.0.2.9", ACCESS).await, 200);
    let caller = async |address: &str| {
        let all = get(&proxied, "securityinfo").await.json(200);
        let found = all.as_array().unwrap().iter().find(|caller| caller["IpAddress"] == address).unwrap();
        json!(
            ["AccessPoints", "AccessAttemptsTotalCount", "FailedAccessAttemptsCurrentCount"].map(|field| &found[field])
        )
    };
    assert_eq!(caller("127.0.0.1").await, json!([{"*global*": {"GetSecurityInfo": 1}}, 1, 0]));
    assert_eq!(caller("192.0.2.1").await, json!([{"z": {"GetStatistics": 3}}, 3, 2]));
    assert_eq!(get(&proxied, "clear/z").await.status, 200);
    assert_eq!(caller("192.0.2.1").await, json!([{}, 3, 2]));
    assert_eq!(get(&proxied, "reset").await.status, 200);
    assert_eq!(from(&proxied, "192.0.2.1", ACCESS).await, 200);
}
