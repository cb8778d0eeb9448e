//! What is submitted, and what each answer of Records365's leads to. `probe` stands in for a connector.

use super::*;
use crate::support::outcomes;

const MINE: &str = "mine";
const THEIRS: &str = "theirs";

async fn two_tenants() -> (Server, StandIn) {
    let (site, stand_in) = site_with_stand_in(Db::Sqlite, "").await;
    let server = start(&site).await;
    server.deploy("probe", "probe", &format!("[allow]\nqueues = ['{DELIVERIES}']")).await;
    connect(&server, MINE, "probe", (CONNECTOR, TENANT), json!({"max_retries": 2, "retry_delay": "10ms"})).await;
    connect(&server, THEIRS, "probe", (OTHER_CONNECTOR, OTHER_TENANT), json!({"retry_on_failure": false})).await;
    (server, stand_in)
}

/// Gives the id of the delivery.
async fn send(server: &Server, connection: &str, mut item: Value) -> String {
    item["connection"] = connection.into();
    let script = json!({"steps": [{"enqueue": {"queue": DELIVERIES, "payload": item}}]});
    let job = server.post(&format!("/v1/queues/probe/jobs?wait=2m&connection={connection}"), &script).await.json(200);
    job["result"][0].as_str().unwrap_or_else(|| panic!("{job}")).to_owned()
}

async fn deliver(server: &Server, connection: &str, item: Value) -> Value {
    server.ended(&send(server, connection, item).await).await
}

fn record(id: &str) -> Value {
    json!({"kind": "record", "id": id, "title": id})
}

async fn binary(server: &Server, record: &str, bytes: &[u8]) -> Value {
    let blob = server.send_body(Method::POST, "/v1/blobs", bytes.to_vec()).await.json(201);
    json!({"kind": "binary", "id": "content", "record": record, "name": "é &\r\n.txt", "blob": blob["id"],
        "record_modified_at": on(2)})
}

fn script(stand_in: &StandIn, connector: &str, route: &'static str, faults: &[Fault]) {
    stand_in.with(connector, |connector| connector.script.entry(route).or_default().extend(faults));
}

async fn once_put_off(server: &Server, id: &str) -> Value {
    let put_off = async || Some(server.job(id).await).filter(|job| job["attempts"][0]["outcome"] == "throttled");
    eventually("the delivery is put off", put_off).await
}

#[tokio::test]
async fn each_kind_of_item_arrives_in_records365s_words_with_its_tenants_token() {
    let (server, stand_in) = two_tenants().await;
    let metadata =
        json!([{"name": "pages", "type": "number", "value": 3}, {"name": "due", "type": "time", "value": on(9)}]);
    let full = json!({"kind": "record", "id": "r", "title": "Report", "version": "7", "parent": "f", "author": " ",
        "modified_at": on(2), "metadata": metadata, "binaries": [{"id": "content", "record": "r"}]});
    let event = json!({"kind": "audit-event", "id": "e", "record": "r", "action": "é".repeat(300), "user_name": "Ada"});
    for item in [json!({"kind": "aggregation", "id": "f", "title": "Folder"}), full.clone(), full, event] {
        assert_eq!(deliver(&server, MINE, item).await["result"], "submitted");
    }
    let [folder, item, event]: [Value; 3] = stand_in.with(CONNECTOR, |it| {
        [&it.aggregations["f"], &it.items["r"], &it.audit_events["e"]].map(|json| json.parse().unwrap())
    });
    assert_eq!((&folder["itemTypeId"], &folder["title"]), (&json!(1), &json!("Folder")));
    let fields = ["contentVersion", "parentExternalId", "author", "sourceCreatedDate"].map(|field| &item[field]);
    assert_eq!(fields, ["7", "f", "Unspecified", "2020-01-02T00:00:00.000000Z"]);
    assert_eq!(item["sourceProperties"][0], json!({"name": "pages", "type": "Double", "value": "3"}));
    assert_eq!(item["binariesSubmitted"][0]["binaryExternalId"], "content");
    assert_eq!([&event["eventType"], &event["userName"]], [&"é".repeat(255), "Ada"]);

    stand_in.with(OTHER_CONNECTOR, |connector| connector.has_no_storage = true);
    deliver(&server, THEIRS, record("r")).await;
    for (connection, connector) in [(MINE, CONNECTOR), (THEIRS, OTHER_CONNECTOR)] {
        for bytes in [Vec::new(), Vec::from_iter((0..300_000).map(|index| (index % 251) as u8))] {
            assert_eq!(deliver(&server, connection, binary(&server, "r", &bytes).await).await["result"], "submitted");
            assert_eq!(stand_in.with(connector, |it| it.binaries["r"].clone()), (sum_of(bytes), "é &\r\n.txt".into()));
        }
    }
    assert_eq!(stand_in.books().tokens_issued, 2);
    assert_eq!(server.get(&format!("/v1/queues/{DELIVERIES}")).await["policy"]["retention"], "5m");
}

#[tokio::test]
async fn a_failure_follows_the_connections_retry_options_and_a_wait_costs_no_attempt() {
    let (server, stand_in) = two_tenants().await;
    let failure = Fault::Status(500);
    for (index, (connection, faults, wanted)) in [
        (MINE, vec![failure; 2], vec!["failed", "failed", "done"]),
        (MINE, vec![failure; 3], vec!["failed"; 3]),
        (MINE, vec![Fault::Code("TitleTooLong")], vec!["fatal"]),
        (THEIRS, vec![failure], vec!["failed"]),
        (THEIRS, vec![Fault::DropAfter], vec!["done"]),
        (THEIRS, vec![Fault::Status(401)], vec!["done"]),
        (THEIRS, vec![Fault::Status(504), Fault::Status(403)], vec!["throttled", "throttled", "done"]),
    ]
    .into_iter()
    .enumerate()
    {
        let (connector, id) = (if connection == MINE { CONNECTOR } else { OTHER_CONNECTOR }, index.to_string());
        script(&stand_in, connector, "Items", &faults);
        let job = deliver(&server, connection, record(&id)).await;
        assert_eq!(outcomes(&job), wanted, "{faults:?}");
        assert_eq!(stand_in.with(connector, |it| it.items.contains_key(&id)), job["state"] == "done");
        if job["state"] != "done" {
            assert_eq!(job["state"], "dead");
            assert_mentions(&job["error"], &["Records365 answered", "the stand-in says no"]);
        }
    }

    let bytes = binary(&server, "0", b"bytes").await;
    script(&stand_in, CONNECTOR, "Binaries/GetSASToken", &[Fault::Code("ProtectionNotEnabled")]);
    assert_mentions(&deliver(&server, MINE, bytes.clone()).await["result"]["skipped"], &["ProtectionNotEnabled"]);
    stand_in.with(CONNECTOR, |connector| connector.max_file_size = Some(4));
    assert_mentions(&deliver(&server, MINE, bytes.clone()).await["result"]["skipped"], &["5 bytes", "up to 4"]);
    assert!(stand_in.with(CONNECTOR, |connector| connector.binaries.is_empty()));
    server.until_health("records365", &format!("tenant {TENANT}"), |part| part["counts"]["skipped"] == 2).await;

    stand_in.with(CONNECTOR, |connector| connector.max_file_size = Some(5));
    script(&stand_in, CONNECTOR, "storage", &[Fault::Status(403)]);
    script(&stand_in, CONNECTOR, "Binaries/NotifyBinarySubmission", &[Fault::Status(409), Fault::Status(412)]);
    assert_eq!(outcomes(&deliver(&server, MINE, bytes).await), ["failed", "failed", "throttled", "done"]);
}

#[tokio::test]
async fn back_off_holds_one_tenant_and_lets_the_other_go_on() {
    for fault in [Fault::WaitUntil(3_000_000), Fault::RetryAfter(3000)] {
        let (server, stand_in) = two_tenants().await;
        script(&stand_in, CONNECTOR, "Items", &[fault]);
        for id in ["refused", "held"] {
            let job = once_put_off(&server, &send(&server, MINE, record(id)).await).await;
            assert_mentions(&job["attempts"][0]["error"], &["429"]);
            assert_eq!(job["state"], "scheduled");
        }
        assert_eq!(deliver(&server, THEIRS, record("free")).await["state"], "done");
        assert_eq!(stand_in.with(CONNECTOR, |connector| connector.calls), 1);
    }
}

#[tokio::test]
async fn work_is_kept_while_there_is_no_token_and_while_either_side_is_disabled() {
    let (server, stand_in) = two_tenants().await;
    stand_in.books().tenants_without_consent.insert(OTHER_TENANT.into());
    stand_in.with(OTHER_CONNECTOR, |connector| connector.refusal = Some(Fault::Code("ConnectorNotEnabled")));
    let id = send(&server, THEIRS, record("kept")).await;
    let part = format!("tenant {OTHER_TENANT}");
    let reason = server.until_health("records365", &part, |part| part["healthy"] == false).await["reason"].take();
    assert_mentions(&reason, &["invalid_client", "id and secret"]);
    assert!(!format!("{reason} {} {}", once_put_off(&server, &id).await, server.log()).contains(CLIENT_SECRET));

    stand_in.books().tenants_without_consent.clear();
    stand_in.until(OTHER_CONNECTOR, "it is refused", |connector| connector.calls > 0).await;
    server.until_health("records365", &part, |part| part["healthy"] == true).await;
    server.post(&format!("/v1/connections/{THEIRS}/disable"), &json!({})).await.json(200);
    server.until_count(DELIVERIES, "waiting", 1).await;

    stand_in.with(OTHER_CONNECTOR, |connector| connector.refusal = None);
    server.post(&format!("/v1/connections/{THEIRS}/enable"), &json!({})).await.json(200);
    assert_eq!(server.ended(&id).await["result"], "submitted");
    assert!(stand_in.with(OTHER_CONNECTOR, |connector| connector.items.contains_key("kept")));
}

#[tokio::test]
async fn a_deleted_connections_items_never_reach_the_tenant_that_takes_its_name() {
    let (server, stand_in) = two_tenants().await;
    server.post(&format!("/v1/queues/{DELIVERIES}/pause"), &json!({})).await.json(200);
    let left_behind = send(&server, MINE, record("private")).await;
    assert_eq!(server.delete(&format!("/v1/connections/{MINE}")).await.status, 204);
    connect(&server, MINE, "probe", (OTHER_CONNECTOR, OTHER_TENANT), json!({})).await;
    server.post(&format!("/v1/queues/{DELIVERIES}/resume"), &json!({})).await.json(200);

    let ended = server.ended(&left_behind).await;
    assert!(stand_in.with(OTHER_CONNECTOR, |connector| connector.items.is_empty()));
    assert_eq!([&ended["state"], &ended["error"]], ["cancelled", "its connection was deleted"]);
    assert_eq!(deliver(&server, MINE, record("new")).await["result"], "submitted");
}
