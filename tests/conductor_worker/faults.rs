//! Tasks through a failing network, and through the loss of the node that has them.

use reqwest::StatusCode;
use rustix::process::Signal;
use serde_json::json;

use super::{Conductor, Fault, WORK, is_update, until_health};
use crate::support::{Db, Site, assert_mentions, eventually};

on_both_stores!(results_outlive_their_node_and_their_effects_happen_once);

#[tokio::test]
async fn every_task_completes_once_through_dropped_calls_lost_replies_and_nonsense() {
    let conductor = Conductor::start(&["work"]).await;
    // The first three tries of each distinct update fail, each in its own way.
    let (mut tries, mut polls) = (std::collections::HashMap::<_, usize>::new(), 0);
    conductor.misbehave(move |request| {
        if is_update(request) {
            let count = tries.entry(request.body().clone()).and_modify(|count| *count += 1).or_default();
            return *[Fault::Drop, Fault::Nonsense, Fault::LoseReply].get(*count).unwrap_or(&Fault::None);
        }
        polls += usize::from(request.uri().path().contains("/poll/"));
        if request.uri().path().contains("/poll/") {
            [Fault::None, Fault::Drop, Fault::Nonsense][polls % 3]
        } else {
            Fault::None
        }
    });
    let script =
        json!({"steps": [{"add": {"key": "runs", "amount": 1}}, {"again_until": {"count": 2, "delay_ms": 0}}]});
    conductor.server.enqueue_all("work", vec![script; 40]).await;
    let node = conductor.worker(Db::Sqlite, WORK).await;
    conductor.server.until_count("work", "done", 40).await;
    assert_eq!(node.state("probe", "runs").await, Some(json!(80)));
    until_health(&node, "results for default", None).await;
}

async fn results_outlive_their_node_and_their_effects_happen_once(db: Db) {
    let conductor = Conductor::start(&["work"]).await;
    conductor.misbehave(|request| if is_update(request) { Fault::Drop } else { Fault::None });
    let add = json!({"add": {"key": "runs", "amount": 1}});
    conductor.server.enqueue_all("work", vec![json!({"steps": [add]}); 5]).await;
    let later = conductor.add(json!({"steps": [add, {"again_until": {"count": 2, "delay_ms": 3_600_000}}]})).await;
    let unfinished = conductor.add(json!({"steps": [add, {"await_key": "gate"}]})).await;
    let node = conductor.worker(db, WORK).await;
    node.until_count("probe", "done", 6).await;
    eventually("the last is stored", async || conductor.updates(&unfinished, true).pop()).await;
    until_health(&node, "results for default", Some("Conductor server \"default\"")).await;

    let site = node.site.clone();
    // Where nodes share a database, one that is already running takes over.
    let peer = match db {
        Db::Postgres => Some(conductor.node(&Site::on(site.database.clone()).await).await),
        Db::Sqlite => None,
    };
    node.stop(Signal::KILL).await;
    conductor.misbehave(|_| Fault::None);
    let node = match peer {
        Some(peer) => peer,
        None => conductor.node(&site).await,
    };
    node.open_gate("gate").await;
    conductor.server.until_count("work", "done", 6).await;
    conductor.server.until_count("work", "scheduled", 1).await;
    let handed_back = conductor.updates(&later, false).pop().unwrap();
    assert!(handed_back["callbackAfterSeconds"].as_u64() > Some(3000), "{handed_back}");
    assert_eq!(handed_back["outputData"]["wharfieRound"], 1);
    assert_eq!(node.state("probe", "runs").await, Some(json!(7)));
}

#[tokio::test]
async fn a_result_outlasts_a_proxys_404_and_one_that_is_too_large_fails_its_task() {
    let (conductor, mut is_first) = (Conductor::start(&["work"]).await, true);
    conductor.misbehave(move |request| match String::from_utf8_lossy(request.body()) {
        body if !body.contains("COMPLETED") => Fault::None,
        _ if std::mem::take(&mut is_first) => Fault::Refuse(StatusCode::NOT_FOUND),
        _ => Fault::Refuse(StatusCode::PAYLOAD_TOO_LARGE),
    });
    let id = conductor.add(json!({})).await;
    let _node = conductor.worker(Db::Sqlite, WORK).await;
    let job = conductor.server.ended(&id).await;
    assert_eq!(job["state"], "dead");
    assert_mentions(&job["attempts"][0]["error"], &["result was not taken", "413"]);
}

#[tokio::test]
async fn polling_stops_while_too_many_results_wait_and_goes_on_afterwards() {
    let conductor = Conductor::start(&["work"]).await;
    conductor.misbehave(|request| if is_update(request) { Fault::Drop } else { Fault::None });
    let ids = conductor.server.enqueue_all("work", vec![json!({}); 10]).await;
    let node = conductor.worker(Db::Sqlite, "[bridges.conductor]\nconcurrency = 2\ntasks.work = {}").await;
    eventually("delivery keeps failing", async || (conductor.updates(&ids[3], false).len() >= 3).then_some(())).await;
    assert_eq!((node.count("probe", "done").await <= 4, conductor.server.count("work", "ready").await), (true, 6));
    conductor.misbehave(|_| Fault::None);
    conductor.server.until_count("work", "done", 10).await;
}
