//! The items of a source, as connectors give them and as destinations get them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{name::Name, time::Time};

/// The payload of a destination's job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// The connection that it was read for.
    pub connection: Name,
    /// The id of the channel that it was found in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The item, whose fields stand beside the others.
    #[serde(flatten)]
    pub item: Item,
}

/// One thing that a source has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Item {
    /// A new or changed document, message or the like.
    Record(Box<Entry>),
    /// A new or changed folder of records.
    Aggregation(Box<Entry>),
    /// The bytes of a record. A connector lists these in the record; a destination gets each after it.
    Binary(Box<Binary>),
    /// Something that happened to a record.
    AuditEvent(Box<AuditEvent>),
    /// A record or an aggregation that the source no longer has.
    Removal {
        /// Its id.
        id: String,
    },
}

/// A record or an aggregation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// What the source knows it by. It is the same for all its versions.
    pub id: String,
    /// What people call it.
    pub title: String,
    /// Changes whenever its content does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The id of the aggregation that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Its path or URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Who wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// The media type of its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The bytes in its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// When the source first had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// Who put it there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    /// When it last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified_at: Option<Time>,
    /// Who changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified_by: Option<String>,
    /// Whatever else the source says of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
    /// A record's binaries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub binaries: Vec<Binary>,
}

/// Bytes that belong to a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    /// Tells it from the record's other binaries.
    pub id: String,
    /// The record's id. The host fills in this and the next two.
    #[serde(default)]
    pub record: String,
    /// The record's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_version: Option<String>,
    /// When the record last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_modified_at: Option<Time>,
    /// What the connector needs to fetch it. No destination sees this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locator: Option<String>,
    /// Its file name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its media type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// How many bytes it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The id of the blob that holds them, once they are fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
}

/// Something that happened to a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditEvent {
    /// What the source knows the event by.
    pub id: String,
    /// The record's id.
    pub record: String,
    /// What happened, such as `viewed`.
    pub action: String,
    /// When.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    /// The same in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Who did it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// Their name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_name: Option<String>,
    /// Whatever else the source says of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
}

/// A named value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Property {
    /// Its name.
    pub name: String,
    /// Its type and value.
    #[serde(flatten)]
    pub value: PropertyValue,
}

/// The value of a [`Property`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", content = "value", rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum PropertyValue {
    Text(String),
    Number(f64),
    Boolean(bool),
    Time(Time),
}
