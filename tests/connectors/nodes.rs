//! How connections are started: after a crash, by several nodes, and when their worker becomes a connector.

use rustix::process::Signal;

use super::*;
use crate::support::postgres::psql;

#[tokio::test]
async fn a_connection_starts_after_a_crash_between_its_definition_and_its_first_job() {
    if !postgres::is_installed() {
        return;
    }
    let mut rig = Rig::start(Db::Postgres).await;
    let site = rig.server.site.clone();
    let url = site.database.as_deref().unwrap();
    rig.answer("acme sync default", json!({"items": [record("a", "1")], "cursor": "1"}));
    psql(url, "ALTER TABLE jobs ADD CONSTRAINT no_jobs CHECK (false) NOT VALID");
    rig.connect("acme", json!({})).await;
    rig.server.stop(Signal::KILL).await;
    assert_eq!(psql(url, "SELECT count(*) FROM jobs WHERE connection = 'acme'"), "0");
    psql(url, "ALTER TABLE jobs DROP CONSTRAINT no_jobs");

    rig.server = site.start(&[]).await;
    assert_eq!(rig.take(1).await, ["record a 1"]);
    rig.assert_delivered(1).await;
}

#[tokio::test]
async fn two_nodes_deliver_each_version_once_and_in_order_and_one_goes_on_alone() {
    const CHANNELS: [&str; 3] = ["x", "y", "z"];
    const PAGES: usize = 6;
    if !postgres::is_installed() {
        return;
    }
    let mut rig = Rig::start(Db::Postgres).await;
    let mut beside = site(Db::Sqlite).await;
    beside.database = rig.server.site.database.clone();
    let blobs = rig.server.site.home().join("blobs");
    let second = beside.start_with(beside.serve_command().env("WHARFIE_BLOBS", blobs)).await;

    rig.answer("acme discover", json!({"channels": CHANNELS}));
    for (channel, page) in CHANNELS.into_iter().flat_map(|channel| (1..=PAGES).map(move |page| (channel, page))) {
        let (cursor, version) = (if page == 1 { String::new() } else { format!(" {}", page - 1) }, page.to_string());
        let item = if page == PAGES { with_binary(channel, &version) } else { record(channel, &version) };
        let answer = json!({"items": [item], "cursor": version, "more": page < PAGES});
        rig.answer(&format!("acme sync {channel}{cursor}"), answer);
    }
    rig.connect("acme", json!({})).await;
    let mut arrived = Vec::new();
    for _ in 0..=PAGES {
        for node in [&rig.server, &second] {
            node.post("/v1/connections/acme/sync", &json!({})).await.json(202);
        }
        arrived.extend(rig.take(CHANNELS.len()).await);
    }
    for channel in CHANNELS {
        let expected = (1..=PAGES).map(|page| format!("record {channel} {page}"));
        let expected = Vec::from_iter(expected.chain([format!("binary {channel} {PAGES}")]));
        let of_channel = arrived.iter().filter(|name| name.split(' ').nth(1) == Some(channel));
        assert_eq!(Vec::from_iter(of_channel.cloned()), expected);
    }

    std::mem::replace(&mut rig.server, second).stop(Signal::TERM).await;
    rig.answer(&format!("acme sync x {PAGES}"), json!({"items": [record("x", "last")], "cursor": "end"}));
    rig.sync("acme").await;
    assert_eq!(rig.take(1).await, ["record x last"]);
    rig.assert_delivered(arrived.len() as u64 + 1).await;
}

#[tokio::test]
async fn a_worker_that_becomes_a_connector_starts_the_connections_that_it_has() {
    let rig = Rig::start(Db::Sqlite).await;
    rig.server.deploy("late", "probe", "[config]\nrecords = 1\n[queues.late]").await;
    rig.connect("early", json!({"worker": "late"})).await;
    // By the time that a later connection is read, the first has been passed over.
    rig.connect("acme", json!({})).await;
    rig.until_asked("acme sync default", 1).await;
    rig.server.deploy("late", "scripted", "[config]\nrecords = 1\n[connector]").await;
    assert_eq!(rig.take(1).await, ["record record-000000000 1"]);
}

#[tokio::test]
async fn a_connection_that_a_quota_has_no_room_for_holds_up_no_other_and_starts_once_there_is() {
    let rig = Rig::start(Db::Sqlite).await;
    let acme = rig.server.namespace("acme", json!({"backlog": 1})).await;
    acme.deploy("source", "scripted", "[connector]").await;
    let put = |path: &str, body: Value| Reply::to(acme.request(Method::PUT, path).json(&body));
    put("/v1/queues/items", json!({})).await.json(200);
    let blocker = acme.enqueue("items", "", &json!(1)).await;
    put("/v1/connections/late", json!({"worker": "source", "destination": {"queue": "items"}})).await.json(200);
    rig.connect("own", json!({})).await;
    rig.until_asked("own sync default", 1).await;

    let has_jobs = async || !acme.all_jobs("connection=late").await.is_empty();
    assert!(!has_jobs().await);
    acme.post(&format!("/v1/jobs/{blocker}/cancel"), &json!({})).await.json(200);
    eventually("it starts", async || has_jobs().await.then_some(())).await;
}
