//! Killing the broker, and Wharfie, in the midst of a backlog. `TEST_AMQP_MESSAGES` sets its size.

use std::collections::BTreeSet;

use super::*;
use crate::support::setting;

/// Lets the subscription loose on its backlog, and returns once it has stored some more of it.
async fn resume(server: &Server, stored_before: u32) {
    act(server, "probe", "resume").await;
    server
        .until_health("amqp", "probe: from backlog", |part| {
            part["counts"]["stored"].as_u64() > Some(stored_before.into())
        })
        .await;
}

#[tokio::test]
async fn no_message_is_lost_or_committed_twice_when_the_broker_and_wharfie_are_each_killed() {
    let total: u32 = setting("TEST_AMQP_MESSAGES", 2_000);
    let Some(mut broker) = RabbitMq::start().await else { return };
    let (client, site, half) = (Client::of(&broker).await, Site::new(Db::Sqlite).await, total / 2);
    client.declare("backlog", "#", table([])).await;
    client.declare("outbox", "#", table([])).await;
    let server = start(&site, &broker).await;
    // A narrow window makes a small backlog last until the kill.
    let manifest = format!(
        "[bridges.amqp.subscriptions.backlog]\nprefetch = {}\n\
         [queues.events]\nretry = {{ attempts = 1 }}\n[bridges.amqp.queues.events]\nexchange = 'outbox'",
        (total / 200).clamp(1, 2_000)
    );
    server.deploy("probe", "probe", &manifest).await;
    client.until("backlog", 1, 0).await;
    let fill = async |client: &Client, numbers: std::ops::Range<u32>| {
        act(&server, "probe", "pause").await;
        client.until_unconsumed("backlog").await;
        client.publish("backlog", numbers.map(numbered)).await;
    };

    fill(&client, 0..half).await;
    let mut sent = server.enqueue_all("events", (0..200).map(Value::from)).await;
    resume(&server, 0).await;
    broker.crash();
    until_troubled(&server, "probe: from backlog", "broker \"default\"").await;
    sent.extend(server.enqueue_all("events", (200..300).map(Value::from)).await);
    until_troubled(&server, "probe: publishing events", "broker \"default\"").await;
    broker.resume().await;
    let client = Client::of(&broker).await;
    assert_eq!(server.drained("events").await["done"], sent.len());
    let published = client.take_all("outbox").await.into_iter().map(|it| it.properties.message_id().clone().unwrap());
    assert_eq!(BTreeSet::from_iter(published.map(String::from)), BTreeSet::from_iter(sent));
    server.until_count("probe", "done", half.into()).await;
    client.until("backlog", 1, 0).await;

    fill(&client, half..total - 1).await;
    resume(&server, half).await;
    server.stop(Signal::KILL).await;
    let server = start(&site, &broker).await;
    // Whatever the kills left unacknowledged, some come again for sure. The last message is new.
    client.publish("backlog", (0..total - 1).step_by(20).chain([total - 1]).map(numbered)).await;
    server.until_count("probe", "done", total.into()).await;
    act(&server, "probe", "pause").await;
    client.until("backlog", 0, 0).await;

    let mut ran = numbers(&server).await;
    ran.sort_unstable();
    assert!(ran.into_iter().eq(0..total));
    assert_eq!(server.all_jobs("queue=probe").await.len(), total as usize);
    assert_eq!(server.state("probe", "runs").await, Some(json!(total)));
}
