//! The order in which a record's versions, binaries and removal arrive.

use super::*;

on_both_stores!(
    a_retried_old_version_never_follows_a_newer_one_and_a_binary_never_leads_its_record,
    a_slow_fetch_sends_nothing_after_a_newer_binary_or_a_removal,
);

async fn a_retried_old_version_never_follows_a_newer_one_and_a_binary_never_leads_its_record(db: Db) {
    let rig = Rig::start(db).await;
    rig.answer("acme sync default", json!({"items": [with_binary("a", "1")], "cursor": "1"}));
    rig.connect("acme", json!({})).await;
    let first = rig.kill("record a 1").await;
    rig.server.until_count("items", "dead", 2).await;
    let dead = rig.server.all_jobs("queue=items&state=dead").await;
    let binary = dead.iter().find(|job| job["id"] != first).unwrap();
    assert_mentions(&binary["error"], &["its record has not arrived"]);
    let binary = binary["id"].as_str().unwrap();
    rig.retry(binary).await.json(200);
    assert_eq!(rig.server.ended(binary).await["state"], "dead");

    rig.retry(&first).await.json(200);
    rig.retry(binary).await.json(200);
    assert_eq!(rig.take(1).await, ["record a 1"]);
    let lease = rig.lease().await;
    let payload = &lease["job"]["payload"];
    assert_eq!([&payload["size"], &payload["locator"]], [&json!(14), &Value::Null]);
    let blob = format!("/v1/blobs/{}", payload["blob"].as_str().unwrap());
    assert_eq!(rig.server.send(Method::GET, &blob).await.bytes, "acme fetch a 1");
    rig.end(&lease, "fail", json!({"error": "refused", "fatal": true})).await;

    // The newer version is refused its predecessor both while it waits and once it has arrived.
    rig.answer("acme sync default 1", json!({"items": [record("a", "2"), with_binary("a", "3")], "cursor": "2"}));
    rig.sync("acme").await;
    let second = rig.kill("record a 2").await;
    rig.retry(&second).await.assert_problem(409, &["old version"]);
    assert_eq!(rig.take(2).await, ["record a 3", "binary a 3"]);
    for old in [&second, binary] {
        rig.retry(old).await.assert_problem(409, &["old version"]);
    }

    rig.answer(
        "acme sync default 2",
        json!({"items": [record("a", "4"), {"kind": "removal", "id": "a"}], "cursor": "3"}),
    );
    rig.sync("acme").await;
    let cancelled = rig.lease().await["job"]["id"].as_str().unwrap().to_owned();
    rig.server.post(&format!("/v1/jobs/{cancelled}/cancel"), &json!({})).await.json(200);
    assert_eq!(rig.take(1).await, ["removal a"]);
    rig.retry(&cancelled).await.assert_problem(409, &["old version"]);
    rig.assert_delivered(4).await;
}

async fn a_slow_fetch_sends_nothing_after_a_newer_binary_or_a_removal(db: Db) {
    let rig = Rig::start(db).await;
    let removal = |id| json!({"kind": "removal", "id": id});
    let slow = ["acme fetch a 1", "acme fetch b 1"];
    slow.iter().for_each(|fetch| rig.answer(fetch, held()));
    rig.answer("acme sync default", json!({"items": [with_binary("a", "1"), with_binary("b", "1")], "cursor": "1"}));
    rig.connect("acme", json!({})).await;
    assert_eq!(rig.take(2).await, ["record a 1", "record b 1"]);
    for fetch in slow {
        rig.until_asked(fetch, 1).await;
    }

    let items = json!([with_binary("a", "2"), removal("b"), with_binary("c", "1"), removal("c")]);
    rig.answer("acme sync default 1", json!({"items": items, "cursor": "2"}));
    rig.sync("acme").await;
    let mut arrived = rig.take(5).await;
    arrived.sort_by_key(|name| name.split(' ').nth(1).map(str::to_owned));
    assert_eq!(arrived, ["record a 2", "binary a 2", "removal b", "record c 1", "removal c"]);
    slow.iter().for_each(|fetch| rig.answer(fetch, json!({"bytes": "stale"})));
    rig.assert_delivered(7).await;
}

#[tokio::test]
async fn a_backfill_leaves_the_cursor_and_never_lands_on_top_of_a_later_page() {
    let rig = Rig::start(Db::Sqlite).await;
    let start = "acme backfill default 2030-01-01T00:00:00Z";
    rig.answer("acme sync default", json!({"cursor": "1"}));
    rig.answer(start, json!({"items": [record("old", "1")], "cursor": "b", "more": true}));
    rig.answer("acme backfill default b", held());
    rig.connect("acme", json!({})).await;
    rig.until("acme", "/health", "healthy").await;
    rig.act("acme", "backfill", json!({"from": "2030-01-01T00:00:00Z"})).await;
    assert_eq!(rig.take(1).await, ["record old 1"]);
    rig.until_asked("acme backfill default b", 1).await;

    rig.answer("acme sync default 1", json!({"items": [record("a", "2")], "cursor": "2"}));
    rig.sync("acme").await;
    assert_eq!(rig.take(1).await, ["record a 2"]);
    rig.answer("acme backfill default b", json!({}));
    rig.server.until_count("source.backfill", "done", 2).await;
    assert_eq!(rig.asked("acme backfill default b"), 2, "what was read before the later page is read again");

    let backwards = json!({"from": "2031-01-01T00:00:00Z", "to": "2030-01-01T00:00:00Z"});
    rig.server.post("/v1/connections/acme/backfill", &backwards).await.assert_problem(400, &["not before"]);
    rig.act("acme", "backfill", json!({})).await;
    rig.server.until_count("source.backfill", "dead", 1).await;
    assert_mentions(&rig.server.get("/v1/connections/acme").await["last_error"]["message"], &["cannot backfill"]);
}
