//! Cancelling stops a guest and commits nothing.

use super::*;
use crate::support::Db;

on_both_stores!(
    a_spinning_or_sleeping_guest_is_stopped_and_commits_nothing,
    a_waiting_job_is_cancelled_without_running_and_can_be_retried,
    a_job_is_either_cancelled_or_commits_never_both,
    a_filter_cancels_only_what_it_matches,
);

/// With memory for one large guest, the next can run only once the first has truly stopped.
const ROOM_FOR_ONE: [&str; 2] = ["--memory-budget", "200MiB"];
const SECTIONS: &str = "[limits]\ntimeout = '1h'\n[queues.probe]\n[queues.raw]";

async fn check_guests_are_stopped(api: &Server) {
    for endless in ["spin", "sleep_forever"] {
        let payload = steps(json!([
            {"set": {"key": "written", "value": 1}},
            {"enqueue": {"queue": "raw", "payload": 1}},
            {"allocate_mib": 120},
            {"progress": {"fraction": 0.5, "message": ""}},
            endless,
        ]));
        let id = api.enqueue("probe", "", &payload).await;
        eventually("the guest is under way", async || api.job(&id).await["progress"].is_object().then_some(())).await;
        let job = api.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await.json(200);
        assert_eq!((&job["state"], outcomes(&job)), (&json!("cancelled"), vec!["cancelled"]));

        api.probe(json!([{"allocate_mib": 120}])).await;
        assert_eq!(api.job(&id).await, job);
    }
    assert_eq!(api.state("probe", "written").await, None);
    assert_eq!(listed(api, "queue=raw").await.len(), 0);
}

async fn a_spinning_or_sleeping_guest_is_stopped_and_commits_nothing(db: Db) {
    let server = Site::new(db).await.start(&ROOM_FOR_ONE).await;
    server.deploy("probe", "probe", SECTIONS).await;
    check_guests_are_stopped(&server).await;
}

#[tokio::test]
async fn a_guest_on_another_node_is_stopped_too() {
    if postgres::is_installed() {
        check_guests_are_stopped(&cluster(&[&["--api-only"], &ROOM_FOR_ONE], SECTIONS).await[0]).await;
    }
}

async fn a_waiting_job_is_cancelled_without_running_and_can_be_retried(db: Db) {
    let server = Server::with_probe(db, "").await;
    let id = server.enqueue("probe", "?delay=1h", &echo(1)).await;
    let cancel = format!("/v1/jobs/{id}/cancel");
    let (waited, job) = tokio::join!(server.ended(&id), server.send(Method::POST, &cancel));
    assert_eq!((&waited["state"], attempts(&waited).len()), (&json!("cancelled"), 0));
    assert_eq!(job.json(200), waited);
    server.send(Method::POST, &cancel).await.assert_problem(409, &["cancelled"]);

    server.send(Method::POST, &format!("/v1/jobs/{id}/retry")).await.json(200);
    assert_eq!(server.ended(&id).await["result"], json!([1]));
}

async fn a_job_is_either_cancelled_or_commits_never_both(db: Db) {
    let server = Server::with_probe(db, "").await;
    let mut cancelled = 0;
    for number in 0..100 {
        let payload = steps(json!([{"sleep_ms": number % 5}, {"add": {"key": "runs", "amount": 1}}]));
        let id = server.enqueue("probe", "", &payload).await;
        let reply = server.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await;
        assert!(matches!(reply.status, 200 | 409), "{reply:?}");
        cancelled += u64::from(reply.status == 200);
    }
    let counts = server.drained("probe").await;
    assert_eq!((&counts["cancelled"], &counts["done"]), (&json!(cancelled), &json!(100 - cancelled)));
    assert_eq!(server.state("probe", "runs").await.unwrap_or(json!(0)), counts["done"]);
}

async fn a_filter_cancels_only_what_it_matches(db: Db) {
    let server = Server::with_probe(db, "").await;
    let member = |number: usize| {
        let key = number.is_multiple_of(3).then_some("k");
        json!({"payload": held_at("go"), "tag": if number < 2_500 { "unwanted" } else { "wanted" }, "key": key})
    };
    batch(&server, (0..2_510).map(member)).await;
    server.send(Method::POST, "/v1/jobs/cancel").await.assert_problem(400, &["all=true"]);
    assert_eq!(server.send(Method::POST, "/v1/jobs/cancel?tag=unwanted").await.json(200)["count"], 2_500);
    server.open_gate("go").await;
    let counts = server.drained("probe").await;
    assert_eq!((&counts["cancelled"], &counts["done"]), (&json!(2_500), &json!(10)));
}
