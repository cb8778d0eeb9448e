//! What a message is as a job, and a job as a message.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use lapin::{
    BasicProperties,
    message::Delivery,
    types::{AMQPValue, FieldTable, ShortString},
};
use serde_json::{Value, json};
use wharfie_engine::keys::{digest, job_key};
use wharfie_model::{
    job::{Body, Headers, Job, JobOptions},
    quoted,
};

use super::section::{KeyFrom, Pointer, Source, Target};

const UNTYPED: &str = "application/octet-stream";
const PERSISTENT: u8 = 2;

/// Job headers that start so stand for a message's routing and properties.
const RESERVED: &str = "amqp-";
const ROUTING_KEY: &str = "amqp-routing-key";

type Get = fn(&BasicProperties) -> &Option<ShortString>;
type Set = fn(BasicProperties, ShortString) -> BasicProperties;

/// The properties that jobs keep as headers, and how to set those that a job may publish.
const PROPERTIES: [(&str, Get, Option<Set>); 7] = [
    ("amqp-app-id", BasicProperties::app_id, Some(BasicProperties::with_app_id)),
    ("amqp-content-encoding", BasicProperties::content_encoding, Some(BasicProperties::with_content_encoding)),
    ("amqp-correlation-id", BasicProperties::correlation_id, Some(BasicProperties::with_correlation_id)),
    ("amqp-message-id", BasicProperties::message_id, None),
    ("amqp-reply-to", BasicProperties::reply_to, Some(BasicProperties::with_reply_to)),
    ("amqp-type", BasicProperties::kind, Some(BasicProperties::with_type)),
    ("amqp-user-id", BasicProperties::user_id, None),
];

/// Takes a message's content out of it, as the parts of a job.
pub(super) fn job_of(message: &mut Delivery, key: Option<&KeyFrom>) -> (Body, JobOptions) {
    let headers = headers_of(message);
    let key = key.and_then(|key| match key {
        KeyFrom::RoutingKey => headers.get(ROUTING_KEY).cloned(),
        KeyFrom::Header(name) => headers.get(name).cloned(),
        KeyFrom::Pointer(Pointer(steps)) => wharfie_api::find_in_json(&message.data, steps),
    });
    let key = key.filter(|key| !key.is_empty()).map(job_key);
    let content_type = message.properties.content_type().as_ref().map(ShortString::as_str);
    let is_fit = |text: &&str| !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let payload = Body::new(content_type.filter(is_fit).unwrap_or(UNTYPED), std::mem::take(&mut message.data));
    (payload, JobOptions { headers, key, ..JobOptions::default() })
}

/// A message's id, unless it has none or an empty one.
pub(super) fn id_of(message: &Delivery) -> Option<&str> {
    message.properties.message_id().as_ref().map(ShortString::as_str).filter(|id| !id.is_empty())
}

/// What a source's message ids are remembered under. No hook's name, nor another source's scope, starts with it.
pub(super) fn scope_of_ids(source: &Source) -> String {
    format!("@{}", &digest(format!("{}/{}", source.broker, source.name))[..12])
}

fn headers_of(Delivery { exchange, routing_key, properties, .. }: &Delivery) -> Headers {
    // A sender's own header must not pass for a property that the broker has checked.
    let own = properties.headers().iter().flatten().filter(|(name, _)| !name.as_str().starts_with(RESERVED));
    let own = own.map(|(name, value)| match json_of(value) {
        Value::String(text) => (name.to_string(), text),
        other => (name.to_string(), other.to_string()),
    });
    let given = PROPERTIES.iter().filter_map(|(name, get, _)| Some((*name, get(properties).as_ref()?)));
    let routing = [("amqp-exchange", exchange), (ROUTING_KEY, routing_key)];
    let texts = given.chain(routing).filter(|(_, text)| !text.is_empty());
    let time = properties.timestamp().map(|seconds| ("amqp-timestamp".to_owned(), seconds.to_string()));
    own.chain(texts.map(|(name, text)| (name.to_owned(), text.as_str().to_owned()))).chain(time).collect()
}

fn json_of(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Boolean(it) => json!(it),
        AMQPValue::ShortShortInt(it) => json!(it),
        AMQPValue::ShortShortUInt(it) => json!(it),
        AMQPValue::ShortInt(it) => json!(it),
        AMQPValue::ShortUInt(it) => json!(it),
        AMQPValue::LongInt(it) => json!(it),
        AMQPValue::LongUInt(it) => json!(it),
        AMQPValue::LongLongInt(it) => json!(it),
        AMQPValue::Timestamp(it) => json!(it),
        AMQPValue::Float(it) => json!(it),
        AMQPValue::Double(it) => json!(it),
        AMQPValue::DecimalValue(it) => json!(f64::from(it.value) / 10_f64.powi(it.scale.into())),
        AMQPValue::ShortString(text) => text.as_str().into(),
        AMQPValue::LongString(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        AMQPValue::ByteArray(bytes) => BASE64_STANDARD.encode(bytes.as_slice()).into(),
        AMQPValue::FieldArray(items) => items.into_iter().map(json_of).collect(),
        AMQPValue::FieldTable(fields) => fields.into_iter().map(|(name, it)| (name.as_str(), json_of(it))).collect(),
        AMQPValue::Void => Value::Null,
    }
}

/// A job, ready to publish.
pub(super) struct Outgoing {
    pub routing_key: ShortString,
    pub properties: BasicProperties,
    pub body: Bytes,
}

impl Outgoing {
    /// The error says why the job can never be a message.
    pub fn of(job: &Job, target: &Target) -> Result<Self, String> {
        // A hook's headers are its caller's, who must choose neither the route nor the properties.
        let is_from_hook = job.lineage.is_none() && job.headers.contains_key(":method");
        let reserved = |name| job.headers.get(name).filter(|_| !is_from_hook);
        let routing_key = match &target.routing_key {
            Some(fixed) => fixed.clone(),
            None => short("the routing key", reserved(ROUTING_KEY).map_or(&*target.queue, String::as_str))?,
        };
        let mut properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_message_id(job.id.to_string().into())
            .with_content_type(short("the content type", &job.payload.content_type)?);
        for (name, _, set) in PROPERTIES {
            if let Some((set, text)) = set.zip(reserved(name)) {
                properties = set(properties, short(name, text)?);
            }
        }
        let mut headers = FieldTable::default();
        for (name, text) in job.headers.iter().filter(|(name, _)| !name.starts_with(RESERVED)) {
            headers.insert(short("a header's name", name)?, AMQPValue::LongString(text.as_str().into()));
        }
        Ok(Self { routing_key, properties: properties.with_headers(headers), body: job.payload.bytes.clone() })
    }
}

fn short(what: &str, text: &str) -> Result<ShortString, String> {
    let fit = ShortString::try_new(text).ok().filter(|_| !text.contains('\0'));
    fit.ok_or_else(|| format!("{what}, {}, cannot be published; give at most 255 bytes, with no NUL", quoted(text)))
}
