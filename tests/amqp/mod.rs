//! Subscriptions and publishers, against a real RabbitMQ.

mod crashes;
mod publishing;
mod settings;
mod subscriptions;

use futures_util::future::join_all;
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ExchangeKind,
    message::Delivery,
    options::{
        BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueBindOptions,
        QueueDeclareOptions,
    },
    types::{AMQPValue, FieldTable},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    Db, Server, Site, assert_mentions, eventually,
    rabbitmq::{self, RabbitMq},
};

/// A test's own connection to a broker.
struct Client(Channel);

/// A routing key, properties and a body.
type Message = (String, BasicProperties, Vec<u8>);

impl Client {
    async fn of(broker: &RabbitMq) -> Self {
        Self::on(Connection::connect(&broker.url(), ConnectionProperties::default()).await.unwrap()).await
    }

    async fn on(connection: Connection) -> Self {
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
        Self(channel)
    }

    /// Declares a durable queue, and a topic exchange of the same name that routes `pattern` to it.
    async fn declare(&self, name: &str, pattern: &str, arguments: FieldTable) {
        let queue = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
        self.0.queue_declare(name.into(), queue, arguments).await.unwrap();
        let exchange = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
        self.0.exchange_declare(name.into(), ExchangeKind::Topic, exchange, table([])).await.unwrap();
        let options = QueueBindOptions::default();
        self.0.queue_bind(name.into(), name.into(), pattern.into(), options, table([])).await.unwrap();
    }

    /// Returns once the broker has stored them all.
    async fn publish(&self, exchange: &str, messages: impl IntoIterator<Item = Message>) {
        let mut confirms = Vec::new();
        for (key, properties, body) in messages {
            let (options, properties) = (BasicPublishOptions::default(), properties.with_delivery_mode(2));
            confirms.push(self.0.basic_publish(exchange.into(), key.into(), options, &body, properties).await.unwrap());
        }
        assert!(join_all(confirms).await.into_iter().all(|confirm| confirm.unwrap() == Confirmation::Ack(None)));
    }

    async fn take(&self, queue: &str) -> Option<Delivery> {
        self.0.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await.unwrap().map(|got| got.delivery)
    }

    async fn take_all(&self, queue: &str) -> Vec<Delivery> {
        let mut all = Vec::new();
        while let Some(message) = self.take(queue).await {
            all.push(message);
        }
        all
    }

    /// Waits until a queue has so many consumers, and so many messages that none of them holds.
    async fn until(&self, queue: &str, consumers: u32, messages: u32) {
        eventually(&format!("{queue} has {consumers} consumers and {messages} messages"), async || {
            let found = self.look_at(queue).await;
            (found.consumer_count() == consumers && found.message_count() == messages).then_some(())
        })
        .await;
    }

    async fn until_unconsumed(&self, queue: &str) {
        let is_so = async || (self.look_at(queue).await.consumer_count() == 0).then_some(());
        eventually(&format!("{queue} has no consumer"), is_so).await;
    }

    async fn look_at(&self, queue: &str) -> lapin::Queue {
        let only_look = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        self.0.queue_declare(queue.into(), only_look, table([])).await.unwrap()
    }
}

fn table<const N: usize>(fields: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    fields.into_iter().for_each(|(name, value)| _ = table.insert(name.into(), value));
    table
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// A message with id `number`, which has `probe` count it and give that number.
fn numbered(number: u32) -> Message {
    let properties = BasicProperties::default().with_content_type("application/json".into());
    let script = json!({"steps": [{"add": {"key": "runs", "amount": 1}}, {"echo": number}]});
    ("numbered".into(), properties.with_message_id(number.to_string().into()), script.to_string().into())
}

/// The numbers that the finished jobs of `probe` gave, in the order in which they were stored.
async fn numbers(server: &Server) -> Vec<u32> {
    let mut jobs = server.all_jobs("queue=probe&state=done").await;
    jobs.sort_by(|a, b| a["id"].as_str().cmp(&b["id"].as_str()));
    jobs.iter().map(|job| serde_json::from_value(job["result"][1].clone()).unwrap()).collect()
}

async fn start(site: &Site, broker: &RabbitMq) -> Server {
    site.start_with(site.serve_command().env("WHARFIE_AMQP_URL", broker.url())).await
}

async fn act(server: &Server, queue: &str, action: &str) {
    server.post(&format!("/v1/queues/{queue}/{action}"), &json!({})).await.json(200);
}

async fn until_healthy(server: &Server, name: &str) {
    server.until_health("amqp", name, |part| part["healthy"] == true).await;
}

async fn until_troubled(server: &Server, name: &str, cause: &str) {
    server
        .until_health("amqp", name, |part| part["reason"].as_str().is_some_and(|reason| reason.contains(cause)))
        .await;
}
