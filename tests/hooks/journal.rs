//! What the operator learns of refused requests.

use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;

on_both_stores!(refusals_are_counted_and_explained_by_a_node_that_did_not_see_them);

async fn refusals_are_counted_and_explained_by_a_node_that_did_not_see_them(db: Db) {
    let site = Site::new(db).await;
    let first = with_hooks(&site, &[("push", GITHUB), ("quiet", GITHUB)]).await;
    for _ in 0..120 {
        assert_eq!(Reply::to(signed_as_github(post(&first, "push"), "guess", "{}")).await.status, 401);
    }
    // The refusal comes though the body never does.
    let mut stream = TcpStream::connect(first.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(b"POST /hooks/probe/push HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n").await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 401");
    let warnings = first.log().matches("wharfie hooks events probe push").count();
    assert!((1..60).contains(&warnings), "{warnings}");

    let other = match db {
        Db::Postgres => Site::on(site.database.clone()).await,
        Db::Sqlite => {
            drop(stream);
            first.stop(Signal::TERM).await;
            site
        }
    };
    let other = other.start(&[]).await;
    let counted =
        async || Some(other.get("/v1/workers/probe/hooks").await).filter(|page| page["hooks"][0]["refused"] == 121);
    assert_eq!(
        eventually("the journal is saved", counted).await["hooks"][1],
        json!({"name": "quiet", "path": "/hooks/probe/quiet", "url": null, "verify": "github", "queue": "probe", "refused": 0, "failed": 0})
    );
    let events = other.get("/v1/workers/probe/hooks/push/events?limit=1000").await;
    assert_eq!(events["events"].as_array().unwrap().len(), 100);
    assert!(!events.to_string().contains("sha256="));

    let printed = async |line: &str| other.cli(line).await.rows().join(" ");
    assert_mentions(&json!(printed("hooks list probe").await), &["push github probe 121 0 http://"]);
    let latest = printed("hooks events probe push --limit 2").await;
    assert!(latest.contains("401 refused the signature does not match") && latest.ends_with("header"), "{latest}");
}
