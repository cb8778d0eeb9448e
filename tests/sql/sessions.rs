//! Transactions, time-outs, and what a pooled connection does not carry over.

use serde_json::json;

use super::{ONE_CONNECTION, Rig, query, transaction};
use crate::support::{assert_mentions, postgres::psql};

const ROWS: &str = "CREATE TABLE rows (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED)";

#[tokio::test]
async fn a_transaction_takes_effect_only_if_it_is_committed() {
    let Some(rig) = Rig::start(ROWS, ONE_CONNECTION).await else { return };
    let insert = |end| transaction("db", &["LOCK rows", "INSERT INTO rows VALUES (1)"], end);
    rig.server.probe(json!([insert("drop"), insert("leak")])).await;
    rig.server.deploy("brief", "probe", &format!("[limits]\ntimeout = \"2s\"\n{ONE_CONNECTION}")).await;
    for (queue, ending) in [("probe", json!({"panic": "now"})), ("brief", json!("sleep_forever"))] {
        let id = rig.server.enqueue(queue, "?attempts=1", &json!({"steps": [insert("leak"), ending]})).await;
        assert_eq!(rig.server.ended(&id).await["state"], "dead");
    }
    for (last, part) in
        [("SELECT 1 / 0", "22012"), ("INSERT INTO rows VALUES (1)", "23505"), ("COMMIT", "COMMIT cannot")]
    {
        let failing = transaction("db", &["INSERT INTO rows VALUES (1)", last], "commit");
        assert_mentions(&rig.server.probe_failure(failing).await, &[part]);
    }
    // This would wait for any lock that was left.
    assert_eq!(rig.rows("SELECT count(*) FROM rows", json!([])).await, json!([[0]]));

    rig.server.probe(json!([insert("commit")])).await;
    assert_eq!(psql(&rig.url, "SELECT id FROM rows"), "1");
}

#[tokio::test]
async fn nothing_of_one_statements_session_reaches_the_next() {
    let Some(rig) = Rig::start("", ONE_CONNECTION).await else { return };
    let session = "SELECT pg_backend_pid(), current_user, current_setting('TimeZone'), \
                   current_setting('statement_timeout'), to_regclass('scratch')::text, \
                   (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()), \
                   (SELECT count(*) FROM pg_cursors WHERE name = 'kept'), (SELECT count(*) FROM pg_listening_channels())";
    let fresh = rig.rows(session, json!([])).await;
    let changes = [
        "SET TimeZone = 'Asia/Tokyo'",
        "SET statement_timeout = 0",
        "CREATE TEMP TABLE scratch ()",
        "SELECT pg_advisory_lock(1)",
        "DECLARE kept CURSOR WITH HOLD FOR SELECT 1",
        "LISTEN news",
        "SET ROLE pg_monitor",
    ];
    rig.server.probe(json!([transaction("db", &changes, "commit")])).await;
    assert_eq!(rig.rows(session, json!([])).await, fresh);
    assert_mentions(&rig.failure("/* mine */ begin", json!([])).await, &["BEGIN cannot", "`transaction`"]);
}

#[tokio::test]
async fn a_statement_stops_on_the_server_when_its_time_or_its_job_ends() {
    let upstream =
        |name, timeout| format!("[upstreams.{name}]\npostgres = \"{{{{secrets.DB}}}}\"\ntimeout = \"{timeout}\"\n");
    let Some(rig) = Rig::start("", &(upstream("db", "1h") + &upstream("brief", "500ms"))).await else { return };
    let sleep = |upstream| query(upstream, "SELECT pg_sleep(3600)", json!([]));
    let sleeping = "wait_event = 'PgSleep'";
    assert_mentions(&rig.server.probe_failure(sleep("brief")).await, &["`timeout`", "500ms"]);
    rig.until_sessions(0, sleeping).await;

    let id = rig.server.enqueue("probe", "", &json!({"steps": [sleep("db")]})).await;
    rig.until_sessions(1, sleeping).await;
    assert!(rig.server.post(&format!("/v1/jobs/{id}/cancel"), &json!({})).await.status < 300);
    rig.until_sessions(0, sleeping).await;
}

#[tokio::test]
async fn jobs_share_no_more_connections_than_the_manifest_allows() {
    let sections = "[upstreams.db]\npostgres = \"{{secrets.DB}}\"\nconnections = 3\n\
                    [upstreams.one]\npostgres = \"{{secrets.DB}}\"\nconnections = 1\ntimeout = \"1s\"\n";
    let Some(rig) = Rig::start("CREATE TABLE seen (pid int)", sections).await else { return };
    let job = json!({"steps": [query("db", "INSERT INTO seen VALUES (pg_backend_pid())", json!([]))]});
    rig.server.enqueue_all("probe", vec![job; 100]).await;
    rig.server.until_count("probe", "done", 100).await;
    assert_eq!(psql(&rig.url, "SELECT count(*), count(DISTINCT pid) <= 3 FROM seen"), "100|t");

    let steps = json!([transaction("one", &[], "leak"), {"try": query("one", "SELECT 1", json!([]))}]);
    assert_mentions(&rig.server.probe(steps).await[1]["error"], &["1 connection(s)", "`connections`"]);
}
