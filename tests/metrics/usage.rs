//! Usage and activity.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;

use super::*;
use crate::support::{given_enough_time, postgres};

/// A test may run as a month ends.
const EVER: &str = "from=2000-01-01T00:00:00Z";

on_both_stores!(usage_is_exact_and_outlives_a_stop_and_a_crash);

/// The jobs, attempts, failures, bytes in and bytes out of a worker, or with null of outside workers.
async fn used(api: &Api, worker: Value) -> [u64; 5] {
    let report = api.get(&format!("/v1/usage?{EVER}")).await;
    let found = report["usage"][0]["workers"].as_array().and_then(|all| all.iter().find(|it| it["worker"] == worker));
    ["jobs", "attempts", "failures", "bytes_in", "bytes_out"]
        .map(|name| found.map_or(0, |it| it[name].as_u64().unwrap()))
}

async fn charted(api: &Api, query: &str, figure: &str) -> Vec<u64> {
    let series = api.get(&format!("/v1/activity?{query}")).await;
    series["points"].as_array().unwrap().iter().map(|point| point[figure].as_u64().unwrap()).collect()
}

async fn charted_sums(api: &Api, query: &str) -> [u64; 4] {
    let series = api.get(&format!("/v1/activity?{query}")).await;
    let points = series["points"].as_array().unwrap();
    ["added", "done", "failed", "dead"].map(|name| points.iter().map(|point| point[name].as_u64().unwrap()).sum())
}

async fn usage_is_exact_and_outlives_a_stop_and_a_crash(db: Db) {
    let site = Site::new(db).await;
    let server = site.start(&[]).await;
    server.deploy("hello", "hello", "").await;
    greet(&server, 3).await;
    kill_a_job(&server).await;
    server.declare("out").await;
    server.enqueue("out", "", &json!("four")).await;
    let lease = server.post("/v1/queues/out/leases", &json!({})).await.json(200)["leases"][0]["token"].take();
    let completed = server.post(&format!("/v1/leases/{}/complete", lease.as_str().unwrap()), &json!(12)).await;
    assert!(completed.status < 300, "{completed:?}");

    let (given, gave) = (r#"{"name":"Ada"}"#.len() as u64, r#"{"greeting":"Hello, Ada!"}"#.len() as u64);
    let assert_all_is_there = async |server: &Server| {
        assert_eq!(used(server, json!("hello")).await, [4, 4, 1, 3 * given + 1, 3 * gave]);
        assert_eq!(used(server, Value::Null).await, [1, 1, 0, 6, 2]);
        for over in ["1h", "24h", "7d"] {
            assert_eq!(charted_sums(server, &format!("over={over}")).await, [5, 4, 1, 1], "{over}");
        }
        assert_eq!(charted_sums(server, "worker=hello").await, [4, 3, 1, 1]);
        assert_eq!(charted_sums(server, "queue=out").await, [1, 1, 0, 0]);
    };
    // The dead job's run is counted just after its commit.
    eventually("all runs are counted", async || (used(&server, json!("hello")).await[1] == 4).then_some(())).await;
    assert_all_is_there(&server).await;
    assert!(server.stop(Signal::TERM).await.success());
    let mut server = Some(site.start(&[]).await);
    assert_all_is_there(server.as_ref().unwrap()).await;

    given_enough_time(Duration::from_secs(6), async |time| {
        let doomed = server.take().unwrap();
        let [jobs, ..] = used(&doomed, json!("hello")).await;
        greet(&doomed, 2).await;
        tokio::time::sleep(time).await;
        doomed.stop(Signal::KILL).await;
        let [after, ..] = used(server.insert(site.start(&[]).await), json!("hello")).await;
        assert!(after <= jobs + 2, "something was counted twice");
        (after == jobs + 2).then_some(())
    })
    .await;
}

#[tokio::test]
async fn nodes_add_up_their_work_but_not_the_backlog_that_both_see() {
    if !postgres::is_installed() {
        return;
    }
    let site = Site::new(Db::Postgres).await;
    let nodes = [site.start(&["--only-workers", "hello"]).await, site.start(&["--only-workers", "probe"]).await];
    let acme = nodes[0].namespace("acme", json!({})).await;
    acme.deploy("hello", "hello", "").await;
    acme.deploy("probe", "probe", "").await;
    acme.declare("out").await;
    acme.enqueue_all("out", [json!(1), json!(2), json!(3)]).await;
    // The second round is added to sums that have been saved already.
    for round in 1..=2 {
        greet(&acme, 2).await;
        acme.probe(json!([{"spin_ms": 20}])).await;
        for node in nodes.each_ref().map(|node| node.within("acme")) {
            let has_all = async || {
                let counts = [used(&node, json!("hello")).await[1], used(&node, json!("probe")).await[1]];
                assert!(counts[0] <= 2 * round && counts[1] <= round, "{counts:?}");
                (counts == [2 * round, round] && charted_sums(&node, "over=1h").await[1] == 3 * round).then_some(())
            };
            eventually("each node sees the other's work", has_all).await;
        }
    }
    assert_eq!(charted(&acme, "over=5m&queue=out", "backlog").await.into_iter().max(), Some(3));
    let usage = acme.get(&format!("/v1/usage?{EVER}")).await["usage"][0].take();
    assert!(usage["cpu_seconds"].as_f64().unwrap() > 0.0, "{usage}");
    let stored = acme.get("/v1/namespaces/acme").await["held"]["storage"].as_u64().unwrap();
    assert!((stored / 2..stored * 3 / 2).contains(&usage["peak_stored_bytes"].as_u64().unwrap()), "{stored}: {usage}");
}

#[tokio::test]
async fn a_deleted_namespaces_usage_is_the_operators_and_not_its_successors() {
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", json!({})).await;
    for api in [&*server, &acme] {
        api.deploy("hello", "hello", "").await;
    }
    greet(&server, 1).await;
    greet(&acme, 2).await;
    assert!(acme.delete("/v1/workers/hello").await.status < 300);
    assert_eq!(used(&reader(&acme).await, json!("hello")).await[0], 2);

    assert!(server.delete("/v1/namespaces/acme").await.status < 300);
    let is_gone = async || (server.send(Method::GET, "/v1/namespaces/acme").await.status == 404).then_some(());
    eventually("the namespace is gone", is_gone).await;
    let successor = reader(&server.namespace("acme", json!({})).await).await;
    assert_eq!(successor.get(&format!("/v1/usage?{EVER}")).await["usage"], json!([]));
    assert_eq!(charted_sums(&successor, "over=7d").await, [0; 4]);
    assert_eq!(successor.send(Method::GET, "/v1/usage/all").await.status, 403);

    let (status, csv) = command(&server, "usage --all --csv --from 2000-01-01").await;
    let rows = csv.lines().map(|line| Vec::from_iter(line.split(',')));
    assert!(status == 0 && rows.clone().all(|row| row.len() == 14), "{csv}");
    let rows =
        Vec::from_iter(rows.filter(|row| row[4] != "storage").map(|row| [row[0], row[2], row[5], row[6]].join(" ")));
    assert_eq!(rows, ["namespace deleted worker jobs", "acme true hello 2", "default false hello 1"]);
    assert_mentions(&json!(command(&server, "usage --all --from 2000-01-01").await.1), &["acme (deleted)", "hello"]);
}

#[tokio::test]
async fn a_reply_is_billed_as_a_job_only_if_it_is_given() {
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", json!({})).await;
    acme.deploy("probe", "probe", "[hooks.web]\nverify = 'none'\nreply = true").await;
    let writing = |key: &str| json!({"steps": [{"set": {"key": key, "value": 1}}]});
    for script in [json!({"steps": []}), writing("first")] {
        assert_eq!(acme.post("/hooks/probe/web", &script).await.status, 200);
    }
    let stored = acme.get("/v1/namespaces/acme").await["held"]["storage"].take();
    server.namespace("acme", json!({"storage": format!("{stored} B")})).await;
    assert_eq!(acme.post("/hooks/probe/web", &writing("second")).await.status, 429);
    assert_eq!(used(&acme, json!("probe")).await[..2], [2, 3]);
}

#[tokio::test]
async fn periods_that_meet_share_no_hour_and_an_idle_server_writes_nothing() {
    let site = Site::new(Db::Sqlite).await;
    let server = site.start(&[]).await;
    server.deploy("hello", "hello", "").await;
    greet(&server, 2).await;
    server.stop(Signal::TERM).await;
    let server = site.start(&[]).await;

    let jobs = async |query: String| -> u64 {
        let report = server.get(&format!("/v1/usage?{query}")).await;
        report["usage"].as_array().unwrap().iter().map(|part| part["jobs"].as_u64().unwrap()).sum()
    };
    for minutes in [-3_000, -61, -20, 0, 20, 61, 3_000] {
        let cut = Timestamp::now() + SignedDuration::from_mins(minutes);
        let end = "to=9000-01-01T00:00:00Z";
        assert_eq!(jobs(format!("{EVER}&to={cut}")).await + jobs(format!("from={cut}&{end}&by=day")).await, 2, "{cut}");
    }
    assert_eq!(jobs(format!("{EVER}&by=hour")).await, 2);
    let backwards = server.send(Method::GET, "/v1/usage?from=2031-01-01T00:00:00Z&to=2030-01-01T00:00:00Z").await;
    backwards.assert_problem(400, &["`from`", "after `to`"]);
    server.send(Method::GET, "/v1/activity?queue=helo").await.assert_problem(404, &["\"hello\""]);
    server.send(Method::GET, "/v1/activity?over=2h").await.assert_problem(400, &["`24h`"]);

    // Two turns of saving pass.
    tokio::time::sleep(Duration::from_secs(11)).await;
    assert_eq!(sample(&scrape(&server).await, "wharfie_commit_changes_total"), 0.0);
}
