//! Crashes, back-pressure, lost leases and revoked tokens.

use rustix::process::Signal;

use super::*;

on_both_stores!(a_job_that_ended_before_a_kill_is_reported_and_not_run_again);

async fn a_job_that_ended_before_a_kill_is_reported_and_not_run_again(db: Db) {
    let cluster = Cluster::start().await;
    let node = cluster.worker(db, WORK).await;
    cluster.state().faults.extend([("completion", Fault::BackPressure), ("error", Fault::BackPressure)]);
    let done = cluster.add(
        "work",
        json!({"resultExpression": "={n: response[1]}"}),
        json!({"steps": [{"increment": "runs"}]}),
    );
    let failing = json!({"steps": [{"describe_failure": {"code": "GONE", "details": null}}], "then": {"fatal": "no"}});
    let thrown = cluster.add("work", json!({"errorExpression": "=bpmnError(error.code)"}), failing);
    tokio::join!(cluster.until_sent("/completion", 1), cluster.until_sent("/error", 1));
    node.until_health("camunda", RESULTS, is_troubled_by("RESOURCE_EXHAUSTED")).await;

    let site = node.site.clone();
    node.stop(Signal::KILL).await;
    cluster.state().faults.clear();
    let node = cluster.node(&site).await;
    assert_eq!(cluster.story(&done).await, json!([["completion", {"variables": {"n": 1}}]]));
    assert_eq!(cluster.story(&thrown).await[0][1]["errorCode"], "GONE");
    assert_eq!((node.state("probe", "runs").await, cluster.activations(&done)), (Some(json!(1)), 1));
}

#[tokio::test]
async fn activation_recovers_from_back_pressure_and_from_a_revoked_token() {
    let cluster = Cluster::start().await;
    cluster.state().faults.insert("activation", Fault::BackPressure);
    let node = cluster.worker(Db::Sqlite, WORK).await;
    node.until_health("camunda", "probe: work", is_troubled_by("RESOURCE_EXHAUSTED")).await;

    cluster.state().faults.clear();
    assert_eq!(cluster.run(json!({}), json!({})).await[0][0], "completion");
    node.until_health("camunda", "probe: work", |health| {
        health["healthy"] == true && health["counts"]["recovered"] == 1
    })
    .await;
    assert_eq!(cluster.sent("/token").len(), 1);

    cluster.state().token_number += 1;
    assert_eq!(cluster.run(json!({}), json!({})).await[0][0], "completion");
    assert_eq!(cluster.sent("/token").len(), 2);
}

#[tokio::test]
async fn the_result_of_a_lost_lease_is_dropped_and_the_next_holder_ends_the_job() {
    let cluster = Cluster::start().await;
    let node = cluster.worker(Db::Sqlite, &format!("{WORK}timeout = '1s'\nwith_lease = true")).await;
    let key = cluster.add("work", json!({}), json!({"steps": [{"await_key": "gate"}]}));
    cluster.until_sent(&key, 1).await;
    cluster.time_out(&key);
    node.until_health("camunda", RESULTS, |health| health["counts"]["lease lost"].is_u64()).await;
    eventually("the job is out again", async || (cluster.activations(&key) == 2).then_some(())).await;

    node.open_gate("gate").await;
    assert_eq!(cluster.story(&key).await, json!([["completion", {"variables": {}, "jobLeaseToken": "lease-2"}]]));
    let has_both = |health: &Value| health["counts"]["refused"] == 1 && health["counts"]["completed"] == 1;
    assert_eq!(node.until_health("camunda", RESULTS, has_both).await["healthy"], true);
}
