//! Cursors, wake-ups, failures and bad input.

use rustix::process::Signal;

use super::*;

on_both_stores!(a_wake_up_during_a_page_is_not_lost_and_a_reset_does_not_race_one);

#[tokio::test]
async fn a_page_commits_with_its_cursor_and_the_guests_state_through_a_crash() {
    let mut rig = Rig::start(Db::Sqlite).await;
    let folder = json!({"kind": "aggregation", "id": "f", "title": "Folder"});
    let event = json!({"kind": "audit-event", "id": "e", "record": "b", "action": "viewed"});
    rig.answer("acme discover", json!({"channels": ["x"], "cursor": "next", "more": true}));
    rig.answer("acme discover next", json!({"channels": ["y"]}));
    rig.answer("acme sync x", json!({"items": [folder, record("a", "1")], "cursor": "1", "more": true}));
    rig.answer("acme sync x 1", held());
    rig.connect("acme", json!({})).await;
    rig.until_asked("acme sync x 1", 1).await;
    rig.until("acme", "/channel_count", 2).await;

    let site = rig.server.site.clone();
    rig.server.stop(Signal::KILL).await;
    rig.server = site.start(&[]).await;
    rig.answer("acme sync x 1", json!({"items": [record("b", "1"), event], "cursor": "2"}));
    assert_eq!(rig.take(4).await, ["aggregation f", "record a 1", "record b 1", "audit-event e"]);
    rig.assert_delivered(4).await;
    assert_eq!(rig.asked("acme sync x"), 1);

    let view = rig.until("acme", "/health", "healthy").await;
    assert_eq!([&view["counts"]["records"], &view["counts"]["audit_events"]], [2, 1]);
    assert_eq!([&view["channels"][0]["title"], &view["last_error"]], [&json!("X"), &Value::Null]);
    assert!(view["last_success"].is_string() && view["channels"][0]["next_poll"].is_string());
    assert_eq!(rig.server.get("/v1/workers/source/state/items?connection=acme").await, 4);
    let listed = rig.server.get("/v1/workers/source/state?connection=acme").await;
    assert_eq!(listed["keys"], json!(["items"]), "the pipeline's own keys stay hidden");
    let job = &rig.server.all_jobs("queue=items").await[0];
    assert_eq!([&job["payload"]["connection"], &job["payload"]["channel"]], ["acme", "x"]);
}

async fn a_wake_up_during_a_page_is_not_lost_and_a_reset_does_not_race_one(db: Db) {
    let rig = Rig::start(db).await;
    rig.answer("acme sync default", held());
    rig.answer("acme sync default 1", json!({"items": [record("b", "1")], "cursor": "2"}));
    rig.answer("acme sync default 2", held());
    rig.connect("acme", json!({})).await;
    rig.until_asked("acme sync default", 1).await;
    assert!(rig.server.post("/hooks/source@acme/changed", &json!(["default"])).await.status < 300);
    rig.server.until_count("source.notify", "done", 1).await;
    rig.answer("acme sync default", json!({"items": [record("a", "1")], "cursor": "1"}));
    assert_eq!(rig.take(2).await, ["record a 1", "record b 1"]);

    assert!(rig.server.post("/hooks/source@acme/changed", &Value::Null).await.status < 300);
    rig.until_asked("acme sync default 2", 1).await;
    rig.answer("acme sync default", json!({"items": [record("a", "2")], "cursor": "9"}));
    rig.act("acme", "reset", json!({})).await;
    rig.answer("acme sync default 2", json!({"items": [record("stale", "1")], "cursor": "3"}));
    assert_eq!(rig.take(1).await, ["record a 2"]);
    rig.sync("acme").await;
    rig.until_asked("acme sync default 9", 1).await;
    rig.assert_delivered(3).await;
}

#[tokio::test]
async fn a_channel_outlasts_an_outage_of_its_source() {
    let rig = Rig::start(Db::Sqlite).await;
    rig.answer("acme sync default", json!({"stop": "retry"}));
    rig.connect("acme", json!({"options": {"retry_delay": "1ms", "max_retry_delay": "5ms"}})).await;
    crate::support::eventually("the poll is past five retries", async || {
        (rig.asked("acme sync default") > 8).then_some(())
    })
    .await;
    rig.answer("acme sync default", json!({"items": [record("a", "1")], "cursor": "1"}));
    assert_eq!(rig.take(1).await, ["record a 1"]);
}

#[tokio::test]
async fn a_failed_channel_shows_in_health_and_goes_on_from_its_cursor() {
    let rig = Rig::start(Db::Sqlite).await;
    rig.answer("acme sync default", json!({"cursor": "1", "more": true}));
    rig.answer("acme sync default 1", json!({"stop": "retry"}));
    rig.connect("acme", json!({"options": {"max_retries": 2, "retry_delay": "1ms"}})).await;
    let view = rig.until("acme", "/health", "failed").await;
    assert_eq!(rig.asked("acme sync default 1"), 3);
    // From here on, discovery would not bring the channel back.
    rig.answer("acme discover", json!({}));
    assert_mentions(&view["last_error"]["message"], &["the source is down"]);
    assert_mentions(&view["channels"][0]["error"], &["the source is down"]);

    rig.answer("acme sync default 1", json!({"items": [record("a", "1")], "cursor": "2", "more": true}));
    rig.answer("acme sync default 2", json!({"stop": "fatal"}));
    rig.retry(view["channels"][0]["job"].as_str().unwrap()).await.json(200);
    assert_eq!(rig.take(1).await, ["record a 1"]);
    rig.until("acme", "/health", "failed").await;

    // A change wakes it too, and a sync does not wait for a retry that is an hour away.
    rig.answer("acme sync default 2", json!({"stop": "retry"}));
    rig.set_options("acme", json!({"retry_delay": "1h"})).await;
    rig.until("acme", "/health", "retrying").await;
    assert!(rig.server.post("/hooks/source@acme/changed", &json!(["default"])).await.status < 300);
    rig.server.until_count("source.sync", "blocked", 1).await;
    assert_eq!(rig.server.get("/v1/connections/acme").await["health"], "retrying");
    rig.answer("acme sync default 2", json!({"items": [record("b", "1")], "cursor": "3"}));
    rig.sync("acme").await;
    assert_eq!(rig.take(1).await, ["record b 1"]);
    assert!(rig.until("acme", "/health", "healthy").await["last_error"].is_object());
    assert_eq!(rig.asked("acme sync default"), 1);

    rig.answer("acme sync default 3", json!({"stop": "gone"}));
    rig.sync("acme").await;
    rig.until("acme", "/channel_count", 0).await;
}

#[tokio::test]
async fn bad_pages_are_stopped_and_a_bad_item_dies_alone() {
    let rig = Rig::start(Db::Sqlite).await;
    let more = |cursor| json!({"cursor": cursor, "more": true});
    rig.answer("stuck sync default", more("1"));
    rig.answer("stuck sync default 1", json!({"items": [record("never", "1")], "cursor": "1", "more": true}));
    for (from, to) in [("", "a"), (" a", "b"), (" b", "c"), (" c", "a")] {
        rig.answer(&format!("round sync default{from}"), more(to));
    }
    rig.answer("giant sync default", json!({"filler": 10_001, "cursor": "1"}));
    for (name, cause) in [("stuck", "did not advance"), ("round", "came round"), ("giant", "page")] {
        rig.connect(name, json!({})).await;
        assert_mentions(&rig.until(name, "/health", "failed").await["last_error"]["message"], &[cause]);
    }

    let long = "é ".repeat(400);
    rig.answer("acme sync default", json!({"items": [record("a", "1"), record("", "1"), record(&long, "1")]}));
    rig.connect("acme", json!({})).await;
    assert_eq!(rig.take(2).await, ["record a 1".to_owned(), format!("record {long} 1")]);
    rig.server.until_count("source.sync", "dead", 4).await;
    let view = rig.until("acme", "/health", "healthy").await;
    assert_eq!(view["counts"]["bad_items"], 1);
    assert_mentions(&view["last_error"]["message"], &["was left out"]);
    rig.assert_delivered(2).await;

    assert_mentions(&rig.server.run("source.notify", &json!({})).await["error"], &["must run as a connection"]);
    let stray = rig.server.enqueue("source.sync", "?connection=acme", &json!({})).await;
    assert_mentions(&rig.server.ended(&stray).await["error"], &["only the pipeline's own jobs"]);
    let patch = |body| Reply::to(rig.server.request(Method::PATCH, "/v1/connections/acme").json(&body));
    patch(json!({"options": {"binaries": false}})).await.assert_problem(400, &["binaries_enabled"]);
    patch(json!({"filters": {"include": {"field": "name", "empty": true}}})).await.assert_problem(400, &["title"]);
}

#[tokio::test]
async fn polls_back_off_while_idle_and_start_over_with_content() {
    let rig = Rig::start(Db::Sqlite).await;
    rig.connect("acme", json!({"options": {"max_poll_delay": "3h"}})).await;
    let mut last_success = Value::Null;
    for (hours, finds) in [(1, false), (2, false), (3, false), (1, true)] {
        if finds {
            rig.answer("acme sync default", json!({"items": [record("a", "1")]}));
        }
        if !last_success.is_null() {
            rig.sync("acme").await;
        }
        let channel = eventually("the poll ends", async || {
            let channel = rig.server.get("/v1/connections/acme").await["channels"][0].clone();
            (channel["last_success"] != last_success && channel["next_poll"].is_string()).then_some(channel)
        });
        let channel = channel.await;
        let [read, next] =
            ["last_success", "next_poll"].map(|time| channel[time].as_str().unwrap().parse::<jiff::Timestamp>());
        assert_eq!(next.unwrap().duration_since(read.unwrap()).as_hours(), hours);
        last_success = channel["last_success"].clone();
    }
    rig.connect("eager", json!({"options": {"poll_delay": "10ms"}})).await;
    rig.until_asked("eager sync default", 3).await;
}

#[tokio::test]
async fn a_tenant_s_connector_delivers_to_its_own_namespace_s_queue() {
    let rig = Rig::start(Db::Sqlite).await;
    // That spares compiling the component anew for the tenant.
    assert_eq!(rig.server.delete("/v1/workers/source").await.status, 204);
    let tenant = rig.server.namespace("tenant", json!({"private_addresses": ["127.0.0.1/32"]})).await;
    tenant.deploy("source", "scripted", &format!("{MANIFEST}[upstreams.script]\nurl = '{}'", rig.source.url)).await;
    rig.answer("acme discover", json!({"channels": ["x"]}));
    rig.answer("acme sync x", json!({"items": [record("a", "1")], "cursor": "1"}));
    let connection = json!({"worker": "source", "config": {"account": "acme"}, "destination": {"queue": "items"}});
    for (path, body) in [("/v1/queues/items", json!({})), ("/v1/connections/acme", connection)] {
        tenant.put(path, &body).await.json(200);
    }
    tenant.until_count("items", "ready", 1).await;
    assert_eq!(rig.server.count("items", "ready").await, 0);
}
