//! A full disk, which a limit on the size of the server's files stands in for.

#![cfg(target_os = "linux")]

use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};

use super::*;
use crate::support::{Db, assert_mentions};

/// Starts a server whose writes past its limit on file size fail, instead of killing it.
async fn start(site: &Site) -> Server {
    site.start_after("trap '' XFSZ").await
}

fn limit_files(server: &Server, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, ..getrlimit(Resource::Fsize) };
    prlimit(Some(server.pid()), Resource::Fsize, limit).unwrap();
}

/// Enqueues until the server refuses, and gives the jobs that it accepted.
async fn fill(server: &Server) -> Vec<String> {
    limit_files(server, Some(4 << 20));
    let mut accepted = Vec::new();
    for length in [100_000, 10] {
        let payload =
            steps(json!([{"await_key": "go"}, {"add": {"key": "runs", "amount": 1}}, {"echo": "x".repeat(length)}]));
        loop {
            let reply = server.post("/v1/queues/probe/jobs", &payload).await;
            if reply.status != 202 {
                reply.assert_problem(507, &["no room"]);
                break;
            }
            accepted.push(id_of(&reply.json(202)));
            assert!(accepted.len() < 2_000, "the limit has no effect");
        }
    }
    assert!(!accepted.is_empty());
    accepted
}

async fn assert_each_ran_once(server: &Server, accepted: &[String]) {
    server.open_gate("go").await;
    assert_eq!(server.drained("probe").await["done"], accepted.len());
    assert_eq!(listed(server, "state=done").await, accepted);
    assert_eq!(server.state("probe", "runs").await, Some(json!(accepted.len())));
    server.probe(json!([])).await;
}

#[tokio::test]
async fn a_full_disk_refuses_new_work_loses_nothing_and_recovers() {
    let server = start(&Site::new(Db::Sqlite).await).await;
    server.deploy("probe", "probe", "").await;
    let accepted = fill(&server).await;
    // A listing is no snapshot, and can miss a job that changes its state.
    eventually("reads go on", async || (listed(&server, "").await == accepted).then_some(())).await;
    // Folding the log has made some room, and now there is to be none.
    limit_files(&server, Some(1));
    server.post("/v1/queues/probe/jobs", &steps(json!([]))).await.assert_problem(507, &["no room"]);
    let status_of = async |path| server.send(Method::GET, path).await.status;
    let probes = [status_of("/readyz").await, status_of("/readyz?ignore=room").await, status_of("/healthz").await];
    assert_eq!(probes, [503, 200, 200]);
    assert_mentions(&server.get("/v1/status").await["findings"][0]["detail"], &["no room left"]);
    limit_files(&server, getrlimit(Resource::Fsize).current);
    eventually("it is ready with no work sent", async || (status_of("/readyz").await == 200).then_some(())).await;
    assert_each_ran_once(&server, &accepted).await;
}

#[tokio::test]
async fn an_outcome_that_finds_the_disk_full_commits_once_there_is_room() {
    let server = start(&Site::new(Db::Sqlite).await).await;
    server.deploy("probe", "probe", "").await;
    let payload = steps(json!([{"sleep_ms": 500}, {"add": {"key": "runs", "amount": 1}}, {"result_bytes": 5 << 20}]));
    limit_files(&server, Some(4 << 20));
    let id = server.enqueue("probe", "", &payload).await;
    assert_eq!(server.get(&format!("/v1/jobs/{id}?wait=2s")).await["finished_at"], Value::Null);
    limit_files(&server, getrlimit(Resource::Fsize).current);
    assert_each_ran_once(&server, std::slice::from_ref(&id)).await;
    assert_eq!(outcomes(&server.job(&id).await), ["done"]);
}

#[tokio::test]
async fn a_crash_on_a_full_disk_loses_nothing() {
    let site = Site::new(Db::Sqlite).await;
    let server = start(&site).await;
    server.deploy("probe", "probe", "").await;
    let accepted = fill(&server).await;
    server.stop(Signal::KILL).await;
    assert_each_ran_once(&site.start(&[]).await, &accepted).await;
}
