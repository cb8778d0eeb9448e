//! Jobs as messages.

use std::collections::BTreeSet;

use super::*;

const PART: &str = "probe: publishing events";

on_both_stores!(a_guests_jobs_are_published_if_it_commits_and_wait_for_their_exchange);

async fn a_guests_jobs_are_published_if_it_commits_and_wait_for_their_exchange(db: Db) {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, name) = (Client::of(broker).await, format!("events-{db:?}"));
    let server = start(&Site::new(db).await, broker).await;
    server.deploy("probe", "probe", &format!("[bridges.amqp.queues.events]\nexchange = '{name}'")).await;
    until_troubled(&server, PART, "no exchange").await;

    let headers = json!({"amqp-routing-key": "order.paid", "amqp-correlation-id": "c-1", "Tenant": "acme"});
    let enqueue = |order| json!([{"enqueue": {"queue": "events", "payload": {"order": order}, "headers": headers}}]);
    assert_eq!(server.run("probe", &json!({"steps": enqueue(1), "then": {"fatal": "no"}})).await["state"], "dead");
    let id = server.probe(enqueue(2)).await[0].as_str().unwrap().to_owned();
    server.until_count("events", "running", 1).await;
    // Through its alternate, the exchange has a route from its first moment.
    let inner = format!("{name}-inner");
    client.declare(&inner, "#", table([])).await;
    let (options, fallback) = (ExchangeDeclareOptions::default(), table([("alternate-exchange", text(&inner))]));
    client.0.exchange_declare(name.as_str().into(), ExchangeKind::Direct, options, fallback).await.unwrap();

    let job = server.ended(&id).await;
    assert_eq!(job["result"], json!({"exchange": name, "routing_key": "order.paid"}));
    assert_eq!(job["attempt_count"], 1);
    let [message] = <[_; 1]>::try_from(client.take_all(&inner).await).unwrap();
    let expected = BasicProperties::default()
        .with_delivery_mode(2)
        .with_message_id(id.into())
        .with_content_type("application/json".into())
        .with_correlation_id("c-1".into())
        .with_headers(table([("Tenant", text("acme"))]));
    assert_eq!((message.properties, &message.data[..]), (expected, &br#"{"order":2}"#[..]));
    server.until_health("amqp", PART, |part| part["healthy"] == true && part["counts"]["published"] == 1).await;
}

#[tokio::test]
async fn a_message_that_the_broker_cannot_route_or_refuses_fails_its_own_job_and_no_other() {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, server) = (Client::of(broker).await, start(&Site::new(Db::Sqlite).await, broker).await);
    client.declare("picky", "known", table([])).await;
    let manifest = "[queues.events]\nretry = { attempts = 1 }\n[bridges.amqp.queues.events]\nexchange = 'picky'";
    server.deploy("probe", "probe", manifest).await;
    let member = |number: usize| {
        let headers = match number {
            // The broker closes the channel over this header, unless it is an array.
            90 => json!({"amqp-routing-key": "known", "CC": "text"}),
            91 => json!({"amqp-routing-key": "x".repeat(256)}),
            _ => json!({"amqp-routing-key": if number % 3 == 2 { "unknown" } else { "known" }}),
        };
        json!({"payload": number, "headers": headers})
    };
    let accepted = server.post("/v1/queues/events/jobs/batch", &(0..100).map(member).collect()).await.json(202);
    server.drained("events").await;

    let messages = client.take_all("picky").await;
    let arrived =
        BTreeSet::from_iter(messages.iter().map(|it| it.properties.message_id().clone().unwrap().to_string()));
    for (number, id) in accepted["ids"].as_array().unwrap().iter().enumerate() {
        let (id, job) = (id.as_str().unwrap(), server.job(id.as_str().unwrap()).await);
        let cause = match number {
            90 => Some("refused the message"),
            91 => Some("at most 255 bytes"),
            _ => (number % 3 == 2).then_some("no queue for routing key \"unknown\""),
        };
        assert_eq!((job["state"] == "done", arrived.contains(id)), (cause.is_none(), cause.is_none()), "{job}");
        cause.inspect(|cause| assert_mentions(&job["error"], &[cause]));
    }
    assert!(!server.log().contains("returned us a message"));
}

#[tokio::test]
async fn a_hooks_caller_chooses_neither_the_route_nor_the_properties() {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, server) = (Client::of(broker).await, start(&Site::new(Db::Sqlite).await, broker).await);
    client.declare("hooked", "#", table([])).await;
    let manifest = "[hooks.shop]\nverify = 'none'\nqueue = 'events'\n[bridges.amqp.queues.events]\nexchange = 'hooked'";
    server.deploy("probe", "probe", manifest).await;
    let request = server.client.post(format!("{}/hooks/probe/shop", server.url)).json(&json!({}));
    let request = request.header("amqp-routing-key", "refunds").header("amqp-reply-to", "elsewhere");
    let accepted = crate::support::Reply::to(request).await.json(200);
    assert_eq!(server.ended(accepted["id"].as_str().unwrap()).await["state"], "done");
    let message = client.take("hooked").await.unwrap();
    assert_eq!((message.routing_key.as_str(), message.properties.reply_to()), ("events", &None));
}

#[tokio::test]
async fn a_job_waits_for_room_in_a_full_queue_at_no_cost_in_attempts() {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, server) = (Client::of(broker).await, start(&Site::new(Db::Sqlite).await, broker).await);
    let room_for_one = table([("x-max-length", AMQPValue::LongInt(1)), ("x-overflow", text("reject-publish"))]);
    client.declare("small", "#", room_for_one).await;
    let manifest = "[queues.events]\nretry = { attempts = 1 }\n\
                    [bridges.amqp.queues.events]\nexchange = ''\nrouting_key = 'small'";
    server.deploy("probe", "probe", manifest).await;
    assert_eq!(server.run("events", &json!(1)).await["state"], "done");
    let id = server.enqueue("events", "", &json!(2)).await;
    server.until_health("amqp", PART, |part| part["counts"]["declined"].is_u64()).await;
    assert_eq!(client.take("small").await.unwrap().data, b"1");
    assert_eq!(server.ended(&id).await["state"], "done");
    assert_eq!(client.take("small").await.unwrap().data, b"2");
}
