//! Workers that consume zones, and answer into them.

use super::*;
use crate::support::guests;

on_both_stores!(a_worker_takes_each_payload_once_and_no_faster_than_it_works, answers_arrive_in_order_or_say_why_not);

/// A step that has the probe drop `payload`, as JSON, into `zone`.
fn answer(zone: &str, payload: Value, mut headers: Value) -> Value {
    headers["dropzone-zone"] = zone.into();
    json!({"enqueue": {"queue": "dropzone.outbox", "payload": payload, "headers": headers}})
}

async fn a_worker_takes_each_payload_once_and_no_faster_than_it_works(db: Db) {
    let site = Site::new(db).await;
    let server = start(&site, &[]).await;
    let _competitor =
        if db == Db::Postgres { Some(start(&Site::bare(site.database.clone()), &["--api-only"]).await) } else { None };
    let consume = "[{ zone = 'in' }, { zone = 'in', recipient = 'probe', queue = 'probe' }]";
    server
        .deploy("probe", "probe", &format!("[queues.probe]\nconcurrency = 2\n[bridges.dropzone]\nconsume = {consume}"))
        .await;

    drop_off(&server, "in?recipient=other", "not the worker's").await;
    drop_off(&server, "in?recipient=probe&expiresOn=2001-01-01", "expired").await;
    drop_off(&server, "in?recipient=probe&tracking=7", r#"{"steps": ["job"]}"#).await;
    server.until_count("probe", "done", 1).await;
    let done = server.job(server.all_jobs("queue=probe").await[0]["id"].as_str().unwrap()).await;
    let headers = json!({"dropzone-zone": "in", "dropzone-recipient": "probe", "dropzone-tracking": "7"});
    assert_eq!(done["result"][0]["headers"], headers);
    assert_eq!(done["result"][0]["content_type"], "text/plain; charset=utf-8");

    set_metrics(&server, "in", json!({"MaxPayloadCount": 10})).await;
    let held = json!({"steps": [{"await_key": "gate"}, {"add": {"key": "runs", "amount": 1}}]}).to_string();
    let mut accepted = 0;
    while post(&server, "payload/dropoff/in", &held).await.status == 201 {
        accepted += 1;
        assert!(accepted < 400, "the zone is emptied although the worker stands still");
    }
    server.open_gate("gate").await;
    server.until_count("probe", "done", accepted + 1).await;
    assert_eq!(server.state("probe", "runs").await, Some(json!(accepted)));
    assert_eq!(pick_up_all(&server, "in?recipient=other").await, ["not the worker's"]);
    assert_eq!(holds(&server, "in").await, json!([0, 0]));
}

#[tokio::test]
async fn answers_that_nobody_picks_up_hold_the_clients_back() {
    let server = start(&Site::new(Db::Sqlite).await, &[]).await;
    server.deploy("probe", "probe", "[bridges.dropzone]\nconsume = [{ zone = 'in' }]\ndrop_into = ['out']").await;
    set_metrics(&server, "in", json!({"MaxPayloadCount": 1})).await;
    set_metrics(&server, "out", json!({"MaxPayloadCount": 1})).await;
    let request = |answers| json!({"steps": vec![answer("out", json!(0), json!({})); answers]}).to_string();
    drop_off(&server, "in", &request(501)).await;
    trouble(&server, "outbox").await;
    drop_off(&server, "in", &request(1)).await;
    assert_eq!(post(&server, "payload/dropoff/in", &request(1)).await.status, 429);
    assert_eq!(server.all_jobs("queue=probe").await.len(), 1);

    set_metrics(&server, "out", json!({"MaxPayloadCount": 1_000})).await;
    server.until_count("probe", "done", 2).await;
}

#[tokio::test]
async fn a_full_zone_is_reported_and_tried_again_while_answers_stream_into_another() {
    let server = start(&Site::new(Db::Sqlite).await, &[]).await;
    server.deploy("probe", "probe", "[bridges.dropzone]\ndrop_into = ['small', 'busy']").await;
    set_metrics(&server, "small", json!({"MaxPayloadCount": 1})).await;
    set_metrics(&server, "busy", json!({"MaxPayloadCount": 10_000_000})).await;
    let again = json!({"again_until": {"count": 100_000, "delay_ms": 0}});
    server.enqueue_all("probe", vec![json!({"steps": [answer("busy", json!(0), json!({})), again]}); 16]).await;

    server.probe(json!([answer("small", json!(0), json!({})), answer("small", json!(1), json!({}))])).await;
    assert_mentions(&trouble(&server, "outbox").await, &["zone \"small\""]);
    for number in ["0", "1"] {
        assert_eq!(eventually("the next answer", async || pick_up(&server, "small").await).await, number);
    }
}

async fn answers_arrive_in_order_or_say_why_not(db: Db) {
    let server = start(&Site::new(db).await, &[]).await;
    server.deploy("probe", "probe", "[bridges.dropzone]\ndrop_into = ['small', 'other']").await;
    server.deploy("stranger", "probe", "[allow]\nqueues = ['dropzone.outbox']").await;
    set_metrics(&server, "small", json!({"MaxPayloadCount": 3, "MaxPayloadSize": 20})).await;
    let mut steps = Vec::from_iter((0..7).map(|number| answer("small", json!(number), json!({}))));
    steps.insert(1, answer("small", json!("x".repeat(20)), json!({})));
    steps.push(answer("secret", json!(0), json!({})));
    steps.push(answer("other", json!(0), json!({"dropzone-expires": "soon"})));
    let label =
        json!({"dropzone-recipient": "ada", "dropzone-tracking": "7", "dropzone-expires": "2999-01-01T00:00:00Z"});
    steps.push(answer("other", json!("last"), label));
    server.probe(json!(steps)).await;
    server.run("stranger", &json!({"steps": [answer("other", json!(0), json!({"wharfie-sender": "probe"}))]})).await;

    server.until_count("dropzone.outbox", "dead", 4).await;
    let dead = server.all_jobs("queue=dropzone.outbox&state=dead").await;
    let reasons = json!(Vec::from_iter(dead.iter().map(|job| job["error"].as_str().unwrap())).join("\n"));
    assert_mentions(
        &reasons,
        &["drop_into = [\"secret\"]", "dropzone-expires", "MaxPayloadSize", "\"stranger\" may not"],
    );
    let inquiry = async || Some(get(&server, "payload/inquiry/other?recipient=ada&tracking=7").await.json(200));
    let found = eventually("a full zone holds up no other", async || inquiry().await.filter(|it| it["Found"] == true));
    assert_eq!(found.await["Expiration"], "2999-01-01T05:30:00+05:30");
    assert_mentions(&trouble(&server, "outbox").await, &["zone \"small\"", "MaxPayloadCount is 3"]);
    assert_eq!(holds(&server, "small").await, json!([3, 3]));

    for number in 0..7 {
        assert_eq!(eventually("the next answer", async || pick_up(&server, "small").await).await, number.to_string());
    }
    assert_eq!(server.drained("dropzone.outbox").await["dead"], 4);
    assert_eq!(pick_up_all(&server, "other?recipient=ada").await, ["\"last\""]);
    assert_eq!(pick_up(&server, "other").await, None);

    let replacing = json!({"enqueue": {"queue": "dropzone.outbox", "payload": 0, "unique": "u", "replace": true}});
    assert_mentions(&server.probe(json!([{"try": replacing}])).await[0]["error"], &["cannot be replaced"]);
}

#[tokio::test]
async fn recipients_that_share_a_queue_take_turns() {
    // No job runs on this node, so the queue has room only when its job is cancelled.
    let server = start(&Site::new(Db::Sqlite).await, &["--api-only"]).await;
    for place in ["in", "in?recipient=ada"].repeat(3) {
        drop_off(&server, place, "{}").await;
    }
    let consume = "[{ zone = 'in' }, { zone = 'in', recipient = 'ada' }]";
    let manifest = format!("[queues.probe]\nconcurrency = 1\n[bridges.dropzone]\nconsume = {consume}");
    server.deploy("probe", "probe", &manifest).await;
    for (general, ada) in [(2, 3), (2, 2), (1, 2), (1, 1)] {
        server.until_count("probe", "ready", 1).await;
        assert_eq!(statistics(&server, "in", ["Recipients"]).await, json!([{"*": general, "ada": ada}]));
        let id = server.all_jobs("queue=probe&state=ready").await[0]["id"].as_str().unwrap().to_owned();
        server.post(&format!("/v1/jobs/{id}/cancel"), &json!({})).await.json(200);
    }
}

#[tokio::test]
async fn held_answers_move_once_their_obstacle_goes_although_none_arrives() {
    let server = start(&Site::new(Db::Sqlite).await, &["--dropzone-max-zones", "1"]).await;
    server.deploy("probe", "probe", "[bridges.dropzone]\ndrop_into = ['out']").await;
    let answers = json!([1, 2].map(|number| answer("out", json!(number), json!({}))));
    drop_off(&server, "in-the-way", "1").await;
    server.probe(answers.clone()).await;
    assert_mentions(&trouble(&server, "outbox").await, &["--dropzone-max-zones"]);
    assert_eq!(get(&server, "clear/in-the-way").await.status, 200);
    server.drained("dropzone.outbox").await;

    set_metrics(&server, "out", json!({"MaxPayloadCount": 2})).await;
    server.probe(answers).await;
    let is_full = async || trouble(&server, "outbox").await.as_str()?.contains("MaxPayloadCount").then_some(());
    eventually("the zone is full", is_full).await;
    server.post("/v1/queues/dropzone.zone-1/purge", &json!({})).await.json(200);
    server.drained("dropzone.outbox").await;
    assert_eq!(pick_up_all(&server, "out").await, ["1", "2"]);
}

#[tokio::test]
async fn a_section_is_checked_at_deploy_at_its_line() {
    let server = Server::start(Db::Sqlite).await;
    for (line, cause) in [
        ("drop_inot = ['a']", "did you mean `drop_into`"),
        ("drop_into = ['']", "not a zone's name"),
        ("consume = [{ zone = 'a', queue = 'prob' }]", "use the declared queue \"probe\""),
        ("consume = [{ zone = 'a' }, { zone = 'a', recipient = '*' }]", "twice"),
    ] {
        let reply = server.upload("probe", guests::component("probe"), &format!("[bridges.dropzone]\n{line}")).await;
        reply.assert_problem(400, &["wharfie.toml:3:", cause]);
    }
}
