//! What holds the reading back, and what is left out: backpressure, pauses, switches and filters.

use super::*;

on_both_stores!(
    a_slow_destination_holds_back_only_the_channel_that_waits_for_it,
    a_dead_delivery_or_fetch_shows_in_health_until_it_is_retried,
);

async fn a_dead_delivery_or_fetch_shows_in_health_until_it_is_retried(db: Db) {
    let rig = Rig::start(db).await;
    rig.answer("acme sync default", json!({"items": [record("a", "1")], "cursor": "1"}));
    rig.connect("acme", json!({})).await;
    let dead = rig.kill("record a 1").await;
    rig.sync("acme").await;
    rig.until_asked("acme sync default 1", 1).await;
    assert_mentions(&rig.until("acme", "/health", "undelivered").await["channels"][0]["error"], &[&dead, "refused"]);
    rig.retry(&dead).await.json(200);
    rig.until("acme", "/health", "healthy").await;
    assert_eq!(rig.take(1).await, ["record a 1"]);

    rig.answer("acme fetch b 1", json!({"stop": "fatal"}));
    rig.answer("acme sync default 1", json!({"items": [with_binary("b", "1")], "cursor": "2"}));
    rig.sync("acme").await;
    assert_mentions(&rig.until("acme", "/health", "undelivered").await["channels"][0]["error"], &["is broken"]);
}

async fn a_slow_destination_holds_back_only_the_channel_that_waits_for_it(db: Db) {
    let rig = Rig::start(db).await;
    let page = |item, cursor| json!({"items": [item], "cursor": cursor, "more": true});
    rig.answer("slow sync default", page(record("a", "1"), "1"));
    rig.answer("slow sync default 1", page(with_binary("b", "1"), "2"));
    rig.answer("slow sync default 2", page(record("c", "1"), "3"));
    rig.connect("slow", json!({"options": {"max_pending": 2}})).await;
    let (stuck, second) = (rig.lease().await, rig.lease().await);
    rig.end(&second, "complete", json!({})).await;
    // The blob that waits counts too.
    let binary = rig.lease().await;
    assert_eq!(rig.until("slow", "/health", "backlogged").await["channels"][0]["pending"], 2);

    rig.answer("other sync default", page(record("a", "7"), "1"));
    rig.connect("other", json!({"options": {"max_pending": 2}})).await;
    assert_eq!(rig.take(1).await, ["record a 7"]);
    rig.until_asked("other sync default 1", 1).await;
    assert_eq!(rig.asked("slow sync default 2"), 0);

    rig.end(&binary, "complete", json!({})).await;
    assert_eq!(rig.take(1).await, ["record c 1"], "one item that is stuck holds up no other");
    rig.end(&stuck, "complete", json!({})).await;
    rig.until("slow", "/health", "healthy").await;
}

#[tokio::test]
async fn a_back_off_pauses_a_channel_a_connection_or_the_connector() {
    let rig = Rig::start(Db::Sqlite).await;
    rig.answer("acme discover", json!({"channels": ["x", "y"]}));
    rig.answer("acme sync x", json!({"stop": "pause-channel"}));
    rig.connect("acme", json!({})).await;
    let view = rig.until("acme", "/channels/1/health", "healthy").await;
    assert!(view["last_error"].is_null());
    rig.until("acme", "/health", "throttled").await;

    rig.answer("acme sync y", json!({"stop": "pause-connection"}));
    rig.sync("acme").await;
    let view = rig.until("acme", "/channels/1/health", "throttled").await;
    assert_mentions(&view["channels"][1]["error"], &["left alone until"]);
    let begun = rig.server.post("/v1/connections/acme/dispose", &json!({"id": "a"})).await.json(202);
    rig.server.until_count("source.dispose", "scheduled", 1).await;
    assert_eq!(rig.server.job(begun["job"].as_str().unwrap()).await["attempts"][0]["outcome"], "throttled");

    rig.answer("other sync default", json!({"stop": "pause-connector"}));
    rig.connect("other", json!({})).await;
    rig.until("other", "/health", "throttled").await;
    rig.connect("third", json!({})).await;
    rig.until("third", "/health", "throttled").await;
    assert_eq!(["acme sync x", "acme dispose a", "third discover"].map(|call| rig.asked(call)), [1, 0, 0]);
}

#[tokio::test]
async fn switching_off_or_disabling_keeps_the_work() {
    let rig = Rig::start(Db::Sqlite).await;
    let items = json!([with_binary("a", "1"), with_binary("b", "1")]);
    rig.answer("acme sync default", json!({"items": items, "cursor": "1"}));
    rig.connect("acme", json!({"options": {"submission_enabled": false, "binaries_enabled": false}})).await;
    rig.server.until_count("source.discover", "scheduled", 1).await;
    rig.until("acme", "/health", "paused").await;
    assert_eq!(rig.source.requests().len(), 0);

    rig.set_options("acme", json!({"submission_enabled": true})).await;
    assert_eq!(rig.take(2).await, ["record a 1", "record b 1"]);
    let items = json!([with_binary("a", "2"), {"kind": "removal", "id": "b"}]);
    rig.answer("acme sync default 1", json!({"items": items, "cursor": "2"}));
    rig.sync("acme").await;
    assert_eq!(rig.take(2).await, ["record a 2", "removal b"]);
    rig.until("acme", "/channels/0/holds_binaries", true).await;
    rig.assert_delivered(4).await;
    rig.set_options("acme", json!({"binaries_enabled": true})).await;
    assert_eq!(rig.take(1).await, ["binary a 2"]);
    rig.until_asked("acme sync default 2", 1).await;

    // A fetch that is in line when the switch is flipped is kept too.
    rig.server.post("/v1/queues/source.fetch/pause", &json!({})).await.json(200);
    rig.answer("acme sync default 2", json!({"items": [with_binary("c", "1")], "cursor": "3"}));
    rig.sync("acme").await;
    assert_eq!(rig.take(1).await, ["record c 1"]);
    rig.set_options("acme", json!({"binaries_enabled": false})).await;
    rig.server.post("/v1/queues/source.fetch/resume", &json!({})).await.json(200);
    rig.assert_delivered(6).await;

    rig.server.post("/v1/connections/acme/disable", &json!({})).await.json(200);
    rig.set_options("acme", json!({"binaries_enabled": true})).await;
    rig.until("acme", "/health", "paused").await;
    rig.server.post("/v1/connections/acme/enable", &json!({})).await.json(200);
    assert_eq!(rig.take(1).await, ["binary c 1"]);
    rig.assert_delivered(7).await;
}

#[tokio::test]
async fn what_filters_and_the_threshold_leave_out_is_counted() {
    let rig = Rig::start(Db::Sqlite).await;
    let mut large = with_binary("large.pdf", "1");
    large["binaries"][0]["size"] = json!(1001);
    let ids = ["draft.pdf", "notes.txt", "unsized.pdf", "gone.pdf"];
    let items = Vec::from_iter(ids.map(|id| with_binary(id, "1")).into_iter().chain([large]));
    rig.answer("acme sync default", json!({"items": items}));
    rig.answer("acme fetch unsized.pdf 1", json!({"bytes": "x".repeat(1001)}));
    rig.answer("acme fetch gone.pdf 1", json!({"stop": "gone"}));
    let filters = json!({
        "include": {"field": "title", "ends_with": ".PDF"},
        "exclude": {"any": [{"field": "id", "starts_with": "draft"}]},
    });
    rig.connect("acme", json!({"filters": filters, "options": {"binary_skip_threshold": "1 kB"}})).await;
    assert_eq!(rig.take(3).await, ["record unsized.pdf 1", "record gone.pdf 1", "record large.pdf 1"]);
    rig.assert_delivered(3).await;
    let counts = &rig.until("acme", "/counts/skipped_binaries", 3).await["counts"];
    assert_eq!([&counts["filtered"], &counts["binaries"]], [2, 0]);
    assert_eq!(rig.asked("acme fetch large.pdf 1"), 0);
}
