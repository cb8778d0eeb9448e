//! What zones keep: through a crash, a clear, and an operator's actions on their queues.

use rustix::process::Signal;

use super::*;

on_both_stores!(all_that_was_acknowledged_survives_a_crash, an_operators_actions_leave_no_quota_wrong_for_good);

async fn all_that_was_acknowledged_survives_a_crash(db: Db) {
    let site = Site::new(db).await;
    let server = start(&site, &[]).await;
    set_metrics(&server, "z", json!({"MaxPayloadCount": 3})).await;
    for text in ["1", "2", "3"] {
        drop_off(&server, "z", text).await;
    }
    assert_eq!(pick_up(&server, "z").await.unwrap(), "1");
    drop_off(&server, "z?recipient=ada", "4").await;
    assert_eq!(post(&server, "reference/set/z/key", "a reference").await.status, 201);
    assert_eq!(post(&server, "blob/set/zz/key", "a blob").await.status, 201);
    server.stop(Signal::KILL).await;

    let server = start(&site, &[]).await;
    assert_refused(&post(&server, "payload/dropoff/z", "5").await, 429, "MaxPayloadCount is 3");
    assert_eq!(pick_up_all(&server, "z").await, ["2", "3"]);
    assert_says(&get(&server, "reference/get/z/key").await, 200, "a reference");
    assert_says(&get(&server, "blob/get/zz/key").await, 200, "a blob");

    assert_eq!(get(&server, "clear/z").await.status, 200);
    for zone in ["next", "z"] {
        assert_eq!(pick_up(&server, &format!("{zone}?recipient=ada")).await, None);
        assert_eq!(get(&server, &format!("reference/get/{zone}/key")).await.status, 204);
        let fresh = statistics(&server, zone, ["PayloadCount", "PayloadDropOffsFailedCount", "Metrics"]).await;
        assert_eq!((&fresh[0], &fresh[1], &fresh[2]["MaxPayloadCount"]), (&json!(0), &json!(0), &json!(500)));
    }
    assert_eq!(server.request(Method::GET, "/v1/queues/dropzone.zone-3").send().await.unwrap().status(), 404);
}

async fn an_operators_actions_leave_no_quota_wrong_for_good(db: Db) {
    const QUEUE: &str = "dropzone.zone-1";
    let server = start(&Site::new(db).await, &[]).await;
    let act = async |path: &str| server.send(Method::POST, path).await.json(200);
    let until_it_holds = async |wanted: Value| {
        eventually("the counters are right", async || (holds(&server, "z").await == wanted).then_some(())).await;
    };
    set_metrics(&server, "z", json!({"MaxPayloadCount": 2})).await;
    drop_off(&server, "z", "purged").await;
    drop_off(&server, "z", "purged").await;
    act(&format!("/v1/queues/{QUEUE}/purge")).await;
    let has_room = async || (post(&server, "payload/dropoff/z", "leased").await.status == 201).then_some(());
    eventually("the zone has room again", has_room).await;
    drop_off(&server, "z", "cancelled").await;

    act(&format!("/v1/queues/{QUEUE}/leases?duration=1h")).await;
    until_it_holds(json!([1, 9])).await;
    act(&format!("/v1/jobs/cancel?queue={QUEUE}&state=ready")).await;
    assert_eq!(pick_up(&server, "z").await, None);
    until_it_holds(json!([0, 0])).await;
    server.enqueue(QUEUE, "", &json!(12)).await;
    assert_eq!(pick_up_all(&server, "z").await, ["12"]);
    until_it_holds(json!([0, 0])).await;

    assert_eq!(get(&server, "clear/z").await.status, 200);
    assert!(server.all_jobs(&format!("queue={QUEUE}")).await.is_empty());
}
