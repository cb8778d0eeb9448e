//! The bodies of submissions, borrowed from the items that they are made of.

use std::borrow::Cow;

use serde::Serialize;
use wharfie_model::{
    content::{AuditEvent, Binary, Entry, Property, PropertyValue},
    id::JobId,
    time::Time,
};

/// Stands in for required text that the source does not have.
const UNSPECIFIED: &str = "Unspecified";
const EVENT_TYPE_CHARACTERS: usize = 255;

/// What the submissions of one job share.
pub struct Envelope<'a> {
    pub connector: &'a str,
    /// Ends with the digits of the job's id.
    pub correlation: String,
    /// Stands in for a time that the source does not have. It is the same on every try.
    pub read_at: Time,
}

/// An item or an aggregation.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryBody<'a> {
    connector_id: &'a str,
    correlation_id: &'a str,
    external_id: &'a str,
    title: &'a str,
    author: &'a str,
    location: &'a str,
    media_type: &'static str,
    source_created_by: &'a str,
    source_created_date: Time,
    source_last_modified_by: &'a str,
    source_last_modified_date: Time,
    source_properties: Vec<PropertyBody<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_external_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item_type_id: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_version: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    binaries_submitted: Vec<BinaryBody<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BinaryBody<'a> {
    pub connector_id: &'a str,
    pub correlation_id: &'a str,
    pub item_external_id: &'a str,
    pub binary_external_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item_source_last_modified_date: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEventBody<'a> {
    connector_id: &'a str,
    event_external_id: &'a str,
    item_external_id: &'a str,
    event_type: String,
    created_date: Time,
    description: &'a str,
    user_id: &'a str,
    user_name: &'a str,
    source_properties: Vec<PropertyBody<'a>>,
}

#[derive(Serialize)]
struct PropertyBody<'a> {
    name: &'a str,
    r#type: &'static str,
    value: Cow<'a, str>,
}

impl<'a> Envelope<'a> {
    pub fn new(connector: &'a str, job: JobId, read_at: Time) -> Self {
        let digits = format!("{:016x}", job.0);
        Self { connector, correlation: format!("00000000-0000-0000-{}-{}", &digits[..4], &digits[4..]), read_at }
    }

    pub fn record(&'a self, record: &'a Entry) -> EntryBody<'a> {
        let common = self.entry(record);
        let version = filled(&record.version).map(Cow::from);
        EntryBody {
            parent_external_id: common.parent_external_id.or(Some("")),
            content_version: version.or_else(|| Some(common.source_last_modified_date.to_string().into())),
            mime_type: filled(&record.content_type),
            binaries_submitted: record.binaries.iter().map(|binary| self.binary(binary)).collect(),
            ..common
        }
    }

    pub fn aggregation(&'a self, aggregation: &'a Entry) -> EntryBody<'a> {
        EntryBody { item_type_id: Some(1), ..self.entry(aggregation) }
    }

    fn entry(&'a self, entry: &'a Entry) -> EntryBody<'a> {
        let modified_at = entry.modified_at.unwrap_or(self.read_at);
        EntryBody {
            connector_id: self.connector,
            correlation_id: &self.correlation,
            external_id: &entry.id,
            title: not_blank(&entry.title).unwrap_or(UNSPECIFIED),
            author: filled(&entry.author).unwrap_or(UNSPECIFIED),
            location: filled(&entry.location).unwrap_or(UNSPECIFIED),
            media_type: "Electronic",
            source_created_by: filled(&entry.created_by).unwrap_or(UNSPECIFIED),
            source_created_date: entry.created_at.unwrap_or(modified_at),
            source_last_modified_by: filled(&entry.modified_by).unwrap_or(UNSPECIFIED),
            source_last_modified_date: modified_at,
            source_properties: properties(&entry.metadata),
            parent_external_id: filled(&entry.parent),
            item_type_id: None,
            content_version: None,
            mime_type: None,
            binaries_submitted: Vec::new(),
        }
    }

    pub fn binary(&'a self, binary: &'a Binary) -> BinaryBody<'a> {
        BinaryBody {
            connector_id: self.connector,
            correlation_id: &self.correlation,
            item_external_id: &binary.record,
            binary_external_id: &binary.id,
            file_name: filled(&binary.name),
            file_size: binary.size,
            mime_type: filled(&binary.content_type),
            item_source_last_modified_date: binary.record_modified_at,
        }
    }

    pub fn audit_event(&'a self, event: &'a AuditEvent) -> AuditEventBody<'a> {
        AuditEventBody {
            connector_id: self.connector,
            event_external_id: &event.id,
            item_external_id: &event.record,
            event_type: not_blank(&event.action).unwrap_or(UNSPECIFIED).chars().take(EVENT_TYPE_CHARACTERS).collect(),
            created_date: event.at.unwrap_or(self.read_at),
            description: event.description.as_deref().unwrap_or_default(),
            user_id: event.user_id.as_deref().unwrap_or_default(),
            user_name: event.user_name.as_deref().unwrap_or_default(),
            source_properties: properties(&event.metadata),
        }
    }
}

fn not_blank(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.trim().is_empty())
}

fn filled(text: &Option<String>) -> Option<&str> {
    not_blank(text.as_deref()?)
}

fn properties(metadata: &[Property]) -> Vec<PropertyBody<'_>> {
    let bodies = metadata.iter().map(|Property { name, value }| {
        let (r#type, value) = match value {
            PropertyValue::Text(text) => ("String", text.into()),
            PropertyValue::Number(number) => ("Double", number.to_string().into()),
            PropertyValue::Boolean(truth) => ("Boolean", truth.to_string().into()),
            PropertyValue::Time(time) => ("DateTime", time.to_string().into()),
        };
        PropertyBody { name, r#type, value }
    });
    bodies.collect()
}
