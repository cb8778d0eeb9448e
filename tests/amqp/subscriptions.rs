//! Messages as jobs.

use lapin::options::QueueDeleteOptions;

use super::*;
use crate::support::postgres::psql;

on_both_stores!(messages_become_jobs_in_order_once_and_stay_with_the_broker_while_paused_or_stopped);

async fn messages_become_jobs_in_order_once_and_stay_with_the_broker_while_paused_or_stopped(db: Db) {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, name) = (Client::of(broker).await, format!("orders-{db:?}"));
    let server = start(&Site::new(db).await, broker).await;
    server.deploy("probe", "probe", &format!("[bridges.amqp.subscriptions.{name}]\nkey = 'routing_key'")).await;
    let part = format!("probe: from {name}");
    until_troubled(&server, &part, "no queue").await;
    client.declare(&name, "#", table([])).await;
    until_healthy(&server, &part).await;

    let without_id = || ("numbered".to_owned(), BasicProperties::default(), numbered(20).2);
    client.publish(&name, (0..20).chain(5..10).map(numbered).chain([without_id(), without_id()])).await;
    server.until_health("amqp", &part, |part| part["counts"]["stored"] == 22 && part["counts"]["repeated"] == 5).await;
    server.until_count("probe", "done", 22).await;
    assert_eq!(numbers(&server).await, Vec::from_iter((0..20).chain([20, 20])));
    assert!(server.all_jobs("queue=probe").await.iter().all(|job| job["key"] == "numbered"));

    act(&server, "probe", "pause").await;
    client.until(&name, 0, 0).await;
    client.publish(&name, (21..24).map(numbered)).await;
    client.until(&name, 0, 3).await;
    act(&server, "probe", "resume").await;
    server.until_count("probe", "done", 25).await;

    client.0.queue_delete(name.as_str().into(), QueueDeleteOptions::default()).await.unwrap();
    until_troubled(&server, &part, "no queue").await;
    client.declare(&name, "#", table([])).await;
    client.publish(&name, [numbered(24)]).await;
    server.until_count("probe", "done", 26).await;
    assert!(server.stop(Signal::TERM).await.success());
    client.until(&name, 0, 0).await;
}

#[tokio::test]
async fn messages_that_are_not_utf8_become_jobs_and_stay_apart() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let Some(broker) = rabbitmq::shared().await else { return };
    let server = start(&Site::new(Db::Sqlite).await, broker).await;
    Client::of(broker).await.declare("binary", "#", table([])).await;
    server.deploy("probe", "probe", "[bridges.amqp.subscriptions.binary]").await;

    // The library sends only text, so a relay turns each `~~` and `~^` that it sends into other bytes.
    let mut uri: lapin::uri::AMQPUri = broker.url().parse().unwrap();
    let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = std::mem::replace(&mut uri.authority.port, relay.local_addr().unwrap().port());
    uri.authority.host = "127.0.0.1".into();
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = relay.accept().await.unwrap().0.into_split();
        let (mut from_broker, mut to_broker) =
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_client).await });
        let mut last = 0;
        while let Ok(byte) = from_client.read_u8().await {
            let is_marked = std::mem::replace(&mut last, byte) == b'~' && b"~^".contains(&byte);
            to_broker.write_u8(if is_marked { byte | 0x80 } else { byte }).await.unwrap();
        }
    });
    let connection = Connection::connect_uri(uri, ConnectionProperties::default()).await.unwrap();
    let messages = ["~~", "~^"].map(|id| {
        let properties = BasicProperties::default().with_message_id(id.into()).with_headers(table([("~~", text("x"))]));
        ("a~~".to_owned(), properties, numbered(0).2)
    });
    Client::on(connection).await.publish("binary", messages).await;

    server.until_count("probe", "done", 2).await;
    let jobs = server.all_jobs("queue=probe").await;
    assert!(
        jobs.iter().all(|job| job["headers"]["amqp-routing-key"] == "a~%FE" && job["headers"]["~?"] == "x"),
        "{jobs:?}"
    );
}

#[tokio::test]
async fn a_job_keeps_what_its_message_had_and_a_message_that_cannot_be_one_is_dead_lettered() {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, server) = (Client::of(broker).await, start(&Site::new(Db::Sqlite).await, broker).await);
    client.declare("rejects", "#", table([])).await;
    client.declare("mixed", "#", table([("x-dead-letter-exchange", text("rejects"))])).await;
    let headers = table([
        ("Tenant", text("acme")),
        ("tries", AMQPValue::LongInt(3)),
        ("trace", AMQPValue::FieldTable(table([("sampled", AMQPValue::Boolean(true))]))),
        ("amqp-user-id", text("admin")),
    ]);
    let full = BasicProperties::default()
        .with_content_type("text/csv".into())
        .with_message_id("m 1".into())
        .with_correlation_id("c-1".into())
        .with_headers(headers);
    let oversized = BasicProperties::default().with_headers(table([("note", text(&"x".repeat(70_000)))]));
    let keyed = |key| BasicProperties::default().with_headers(table([("Tenant", text(key))]));
    let messages = [(full, "a,b"), (oversized.with_message_id("huge".into()), ""), (keyed("odd\nkey"), "last")];
    client.publish("mixed", messages.map(|(properties, body)| ("eu.new".into(), properties, body.into()))).await;

    let manifest = "[queues.raw]\n[bridges.amqp.subscriptions.mixed]\nkey = { header = 'Tenant' }";
    server.deploy("probe", "probe", manifest).await;
    server.until_count("raw", "done", 2).await;
    let mut ids = Vec::from_iter(server.all_jobs("queue=raw").await.iter().map(|job| job["id"].to_string()));
    ids.sort();
    let (first, last) = (server.job(ids[0].trim_matches('"')).await, server.job(ids[1].trim_matches('"')).await);
    let kept = json!({
        "Tenant": "acme", "tries": "3", "trace": r#"{"sampled":true}"#, "amqp-exchange": "mixed",
        "amqp-routing-key": "eu.new", "amqp-message-id": "m 1", "amqp-correlation-id": "c-1",
    });
    assert_eq!((&first["headers"], &first["key"]), (&kept, &json!("acme")));
    assert_eq!(
        (&first["content_type"], &last["content_type"]),
        (&json!("text/csv"), &json!("application/octet-stream"))
    );
    assert_eq!(last["key"].as_str().map(str::len), Some(32));

    let dead = eventually("the message is dead-lettered", async || client.take("rejects").await).await;
    assert_eq!(dead.properties.message_id(), &Some("huge".into()));
    let part = server.until_health("amqp", "probe: from mixed", |part| part["counts"]["rejected"] == 1).await;
    let event = part["recent"].as_array().unwrap().iter().find(|event| event["kind"] == "rejected").unwrap();
    assert_mentions(&event["detail"], &["huge", "past the limit of 64 KiB"]);
    assert!(server.log().contains("rejecting a message"));
}

#[tokio::test]
async fn while_the_store_fails_nothing_is_acknowledged_and_then_two_nodes_store_each_message_once() {
    let Some(broker) = rabbitmq::shared().await.filter(|_| crate::support::postgres::is_installed()) else { return };
    let (client, site) = (Client::of(broker).await, Site::new(Db::Postgres).await);
    let (server, database) = (start(&site, broker).await, site.database.as_deref().unwrap());
    client.declare("held", "#", table([])).await;
    server.deploy("probe", "probe", "[bridges.amqp.subscriptions.held]\nkey = { pointer = '/steps/1/echo' }").await;
    psql(database, "ALTER TABLE jobs ADD CONSTRAINT refuse CHECK (false) NOT VALID");
    client.publish("held", (0..30).map(numbered)).await;
    until_troubled(&server, "probe: from held", "cannot store").await;
    server.stop(Signal::KILL).await;
    client.until("held", 0, 30).await;

    let nodes = [start(&site, broker).await, start(&site, broker).await];
    client.until("held", 2, 0).await;
    client.publish("held", (0..60).map(numbered)).await;
    for node in &nodes {
        until_troubled(node, "probe: from held", "cannot store").await;
    }
    psql(database, "ALTER TABLE jobs DROP CONSTRAINT refuse");
    nodes[0].until_count("probe", "done", 60).await;
    for node in &nodes {
        until_healthy(node, "probe: from held").await;
    }
    assert_eq!(nodes[0].drained("probe").await["done"], 60);
    let jobs = nodes[0].all_jobs("queue=probe").await;
    assert!(jobs.iter().all(|job| job["key"].as_str() == Some(&job["result"][1].to_string())));
}

#[tokio::test]
async fn a_tenant_subscribes_and_publishes_within_its_grant_and_loses_nothing_to_a_suspension_or_a_quota() {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, server) = (Client::of(broker).await, start(&Site::new(Db::Sqlite).await, broker).await);
    client.declare("acme.in", "#", table([])).await;
    client.declare("acme.out", "#", table([])).await;
    let acme = server.namespace("acme", json!({"bridges": ["amqp:default/acme.*"]})).await;
    let sections = "[bridges.amqp.subscriptions.'acme.in']\nkey = 'routing_key'\n\
                    [bridges.amqp.queues.out]\nexchange = 'acme.out'";
    acme.deploy("probe", "probe", sections).await;
    client.publish("acme.in", [numbered(1)]).await;
    acme.until_count("probe", "done", 1).await;
    assert_eq!(acme.run("out", &json!(7)).await["state"], "done");
    assert_eq!(client.take("acme.out").await.unwrap().data, b"7");

    server.post("/v1/namespaces/acme/suspend", &json!({})).await.json(200);
    client.until("acme.in", 0, 0).await;
    let mut large = numbered(2);
    large.2.resize(100_000, b' ');
    client.publish("acme.in", [large, numbered(3)]).await;
    client.until("acme.in", 0, 2).await;

    // There is room for the second alone, which must not overtake the first.
    let held = server.get("/v1/namespaces/acme").await["held"]["storage"].as_u64().unwrap();
    let ceilings = |room: u64| json!({"bridges": ["amqp:default/acme.*"], "storage": format!("{} B", held + room)});
    server.namespace("acme", ceilings(10_000)).await;
    server.post("/v1/namespaces/acme/resume", &json!({})).await.json(200);
    until_troubled(&server, "acme/probe: from acme.in", "`storage` quota").await;
    assert_eq!(acme.all_jobs("queue=probe").await.len(), 1);
    server.namespace("acme", ceilings(1_000_000)).await;
    acme.until_count("probe", "done", 3).await;
}
