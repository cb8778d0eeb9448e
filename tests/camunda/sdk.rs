//! The official SDK, as it is published, against the stand-in that the other tests rely on.

use std::process::Stdio;

use super::*;
use crate::support::clients;

#[tokio::test]
async fn the_official_sdks_worker_passes_against_the_stand_in() {
    let (cluster, home) = (Cluster::start().await, tempfile::tempdir().unwrap());
    let steps = ["complete", "throw", "fail", "extend", "publish", "start"];
    let keys = steps.map(|step| cluster.add("chore", json!({"colour": "red"}), json!({"step": step, "unasked": 1})));
    let mut worker = clients::python("camunda_worker").await;
    worker.env_clear().envs(cluster.environment()).env("HOME", home.path()).current_dir(home.path());
    worker.env("LOGURU_LEVEL", "WARNING");
    let mut worker = worker.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let _input = worker.stdin.take();
    let stories = tokio::select! {
        stories = futures_util::future::join_all(keys.iter().map(|key| cluster.story(key))) => stories,
        status = worker.wait() => panic!("the worker has stopped: {status:?}"),
    };
    let completed = |variables| json!([["completion", {"variables": variables, "jobLeaseToken": "lease-1"}]]);

    assert_eq!(stories[0], completed(json!({"headers": {"colour": "red"}, "variables": {"step": "complete"}})));
    assert_eq!(json!([stories[1][0][0], stories[1][0][1]["errorCode"]]), json!(["error", "BUSY"]));
    let failures = [0, 1].map(|index| ["retries", "retryBackOff"].map(|field| &stories[2][index][1][field]));
    assert_eq!(json!(failures), json!([[1, 30_000], [0, 30_000]]));
    assert_eq!(stories[3], completed(json!({"extended": true})));
    assert_eq!(cluster.sent(&keys[3])[0]["changeset"], json!({"timeout": 60_000}));
    assert_eq!(stories[4], completed(json!({"key": "1"})));
    assert_eq!(stories[5], completed(json!({"key": "1"})));
}
