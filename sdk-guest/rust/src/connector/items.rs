//! The items of a source. A connector makes them, and a destination's task can take them as its payload.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer, ser};

/// The payload of a destination's job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivered {
    /// The connection that it was read for.
    pub connection: String,
    /// The id of the channel that it was found in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The item.
    #[serde(flatten)]
    pub item: Item,
}

/// One thing that a source has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Item {
    /// A new or changed document, message or the like.
    Record(Entry),
    /// A new or changed folder of records.
    Aggregation(Entry),
    /// The bytes of a record. A connector lists these in the record; a destination gets each after it.
    Binary(Binary),
    /// Something that happened to a record.
    AuditEvent(AuditEvent),
    /// A record or an aggregation that the source no longer has.
    Removal {
        /// Its id.
        id: String,
    },
}

impl Item {
    /// Its id.
    pub fn id(&self) -> &str {
        match self {
            Self::Record(Entry { id, .. })
            | Self::Aggregation(Entry { id, .. })
            | Self::Binary(Binary { id, .. })
            | Self::AuditEvent(AuditEvent { id, .. })
            | Self::Removal { id } => id,
        }
    }
}

/// A record or an aggregation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// What the source knows it by, in all its versions. It is unique within the connection.
    pub id: String,
    /// What people call it.
    pub title: String,
    /// Changes whenever its content does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The id of the aggregation that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Its path or URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Who wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// The media type of its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The bytes in its content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// When the source first had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
    /// Who put it there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    /// When it last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_at: Option<Timestamp>,
    /// Who changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_by: Option<String>,
    /// Whatever else the source says of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
    /// A record's binaries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub binaries: Vec<Binary>,
}

impl Entry {
    /// One with nothing but what is required.
    pub fn new(id: impl Display, title: impl Into<String>) -> Self {
        Self { id: id.to_string(), title: title.into(), ..Self::default() }
    }
}

/// Bytes that belong to a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    /// Tells it from the record's other binaries.
    pub id: String,
    /// The record's id, which the host fills in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub record: String,
    /// The record's version, which the host fills in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_version: Option<String>,
    /// When the record last changed, which the host fills in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_modified_at: Option<Timestamp>,
    /// What `fetch` needs to find it. No destination sees this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locator: Option<String>,
    /// Its file name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its media type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// How many bytes it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// For a destination: the id of the blob that holds them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
}

impl Binary {
    /// One with nothing but its id.
    pub fn new(id: impl Display) -> Self {
        Self { id: id.to_string(), ..Self::default() }
    }
}

/// Something that happened to a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AuditEvent {
    /// What the source knows the event by.
    pub id: String,
    /// The record's id.
    pub record: String,
    /// What happened, such as `viewed`.
    pub action: String,
    /// When.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The same in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Who did it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// Their name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_name: Option<String>,
    /// Whatever else the source says of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
}

/// A slice of a source that has a cursor of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// What the source knows it by.
    pub id: String,
    /// What people call it.
    pub title: String,
    /// Whatever else the connector wants to be told again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
}

impl Channel {
    /// One with no metadata.
    pub fn new(id: impl Display, title: impl Into<String>) -> Self {
        Self { id: id.to_string(), title: title.into(), metadata: Vec::new() }
    }
}

/// A record that is to be destroyed in its source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disposal {
    /// The record's id.
    pub id: String,
    /// The version that the decision was made on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Where it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Its metadata, as the destination has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metadata: Vec<Property>,
}

/// A named value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    /// Its name.
    pub name: String,
    /// Its type and value.
    #[serde(flatten)]
    pub value: Value,
}

impl Property {
    /// Takes text, a number, a boolean or a time.
    pub fn new(name: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

/// The value of a [`Property`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Value {
    Text(String),
    Number(#[serde(serialize_with = "finite")] f64),
    Boolean(bool),
    Time(Timestamp),
}

/// JSON would make `null` of any other.
fn finite<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.is_finite() {
        serializer.serialize_f64(*number)
    } else {
        Err(ser::Error::custom("a number in its metadata is not finite"))
    }
}

macro_rules! values_from {
    ($($from:ty => $case:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$case(value.into())
            }
        }
    )*};
}

values_from!(String => Text, &str => Text, f64 => Number, i32 => Number, u32 => Number, bool => Boolean, Timestamp => Time);
