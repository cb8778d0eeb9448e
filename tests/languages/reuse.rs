//! Which jobs may share an instance. The sandbox's own tests cover memory and handles.

use serde_json::json;

use crate::support::Site;

const REUSING: &str = "[connector]\npoll_delay = '1h'\n[queues.count]\n[limits]\njobs_per_instance = 100\n";

#[tokio::test]
async fn an_instance_stays_with_its_connection_version_and_secrets() {
    let server = Site::bare(None).with_guest("polyglot").await.start(&[]).await;
    server.set_secret("TOKEN", "the first one").await;
    server.deploy("polyglot", "polyglot", REUSING).await;
    server.declare("items").await;
    for name in ["acme", "zenith"] {
        let connection = json!({"worker": "polyglot", "destination": {"queue": "items"}});
        server.put(&format!("/v1/connections/{name}"), &connection).await.json(200);
    }
    let count = async |query| server.ended(&server.enqueue("count", query, &json!({})).await).await["result"].take();

    for expected in [1, 2] {
        for query in ["", "?connection=acme", "?connection=zenith"] {
            assert_eq!(count(query).await, expected, "{query}");
        }
    }
    server.deploy("polyglot", "polyglot", &format!("{REUSING}[allow]\nsecrets = ['TOKEN']")).await;
    assert_eq!([count("").await, count("").await], [1, 2]);
    server.set_secret("TOKEN", "another one").await;
    assert_eq!(count("").await, 1);
}
