//! Filters: which of a connection's records are passed on.

use std::{borrow::Cow, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{Entry, PropertyValue};
use crate::{
    BadInput, quoted,
    time::{Time, serde_as_text},
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const METADATA_PREFIX: &str = "metadata.";

/// A record is passed on if it matches `include` and does not match `exclude`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filters {
    /// If absent, every record is included.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>, examples(json!({"field": "title", "ends_with": ".pdf"})))]
    pub include: Option<Filter>,
    /// If absent, none is excluded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub exclude: Option<Filter>,
}

/// `{"all": […]}`, `{"any": […]}`, `{"not": …}` or `{"field": NAME, TEST: VALUE}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>", into = "Value")]
pub enum Filter {
    /// Each of these matches.
    All(Vec<Filter>),
    /// One of these does.
    Any(Vec<Filter>),
    /// This does not.
    Not(Box<Filter>),
    /// A field passes a test.
    Test(Field, Test),
}

/// One of a record's own fields by its name in JSON, or `metadata.NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field(String);

/// What is asked of a field. Text is compared without regard to case. A value that is missing, or
/// of another type, passes nothing but `empty`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Test {
    /// Whether it is missing or an empty text.
    Empty(bool),
    Equals(Scalar),
    Contains(String),
    StartsWith(String),
    EndsWith(String),
    Above(f64),
    AtLeast(f64),
    Below(f64),
    AtMost(f64),
    Before(Time),
    After(Time),
    /// It lies in the 24 hours from this time.
    OnDay(Time),
}

/// What a field is compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a text, a number or a boolean")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Scalar {
    Text(String),
    Number(f64),
    Boolean(bool),
}

type Reader = fn(&Entry) -> Option<PropertyValue>;

const OWN_FIELDS: [(&str, Reader); 12] = [
    ("id", |record| Some(PropertyValue::Text(record.id.clone()))),
    ("title", |record| Some(PropertyValue::Text(record.title.clone()))),
    ("version", |record| record.version.clone().map(PropertyValue::Text)),
    ("parent", |record| record.parent.clone().map(PropertyValue::Text)),
    ("location", |record| record.location.clone().map(PropertyValue::Text)),
    ("author", |record| record.author.clone().map(PropertyValue::Text)),
    ("content_type", |record| record.content_type.clone().map(PropertyValue::Text)),
    ("size", |record| record.size.map(|size| PropertyValue::Number(size as f64))),
    ("created_at", |record| record.created_at.map(PropertyValue::Time)),
    ("created_by", |record| record.created_by.clone().map(PropertyValue::Text)),
    ("modified_at", |record| record.modified_at.map(PropertyValue::Time)),
    ("modified_by", |record| record.modified_by.clone().map(PropertyValue::Text)),
];

impl Filters {
    /// Whether `record` is passed on.
    pub fn admit(&self, record: &Entry) -> bool {
        self.include.as_ref().is_none_or(|filter| filter.matches(record))
            && !self.exclude.as_ref().is_some_and(|filter| filter.matches(record))
    }
}

impl Filter {
    fn matches(&self, record: &Entry) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.matches(record)),
            Self::Any(filters) => filters.iter().any(|filter| filter.matches(record)),
            Self::Not(filter) => !filter.matches(record),
            Self::Test(field, Test::Empty(is_empty)) => field.values(record).next().is_none() == *is_empty,
            Self::Test(field, test) => field.values(record).any(|value| test.passes(&value)),
        }
    }
}

impl Field {
    /// The metadata of this name.
    pub fn metadata(name: &str) -> Self {
        Self(format!("{METADATA_PREFIX}{name}"))
    }

    /// Those that are not empty. Metadata may have several of one name.
    fn values<'a>(&'a self, record: &'a Entry) -> impl Iterator<Item = Cow<'a, PropertyValue>> {
        let own = OWN_FIELDS.iter().find(|(name, _)| *name == self.0).and_then(|(_, read)| read(record));
        let wanted = self.0.strip_prefix(METADATA_PREFIX);
        let metadata = record.metadata.iter().filter(move |property| wanted == Some(&property.name));
        let values = own.map(Cow::Owned).into_iter().chain(metadata.map(|property| Cow::Borrowed(&property.value)));
        values.filter(|value| !matches!(&**value, PropertyValue::Text(text) if text.is_empty()))
    }
}

impl Test {
    fn passes(&self, value: &PropertyValue) -> bool {
        use PropertyValue::{Boolean, Number, Text, Time};
        match (self, value) {
            (Self::Equals(Scalar::Text(wanted)), Text(text)) => text.to_lowercase() == wanted.to_lowercase(),
            (Self::Equals(Scalar::Number(wanted)), Number(number)) => number == wanted,
            (Self::Equals(Scalar::Boolean(wanted)), Boolean(boolean)) => boolean == wanted,
            (Self::Equals(Scalar::Text(wanted)), Time(time)) => wanted.parse() == Ok(*time),
            (Self::Contains(part), Text(text)) => text.to_lowercase().contains(&part.to_lowercase()),
            (Self::StartsWith(part), Text(text)) => text.to_lowercase().starts_with(&part.to_lowercase()),
            (Self::EndsWith(part), Text(text)) => text.to_lowercase().ends_with(&part.to_lowercase()),
            (Self::Above(bound), Number(number)) => number > bound,
            (Self::AtLeast(bound), Number(number)) => number >= bound,
            (Self::Below(bound), Number(number)) => number < bound,
            (Self::AtMost(bound), Number(number)) => number <= bound,
            (Self::Before(bound), Time(time)) => time < bound,
            (Self::After(bound), Time(time)) => time > bound,
            (Self::OnDay(start), Time(time)) => (*start..*start + DAY).contains(time),
            _ => false,
        }
    }
}

impl FromStr for Field {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        if text.starts_with(METADATA_PREFIX) || OWN_FIELDS.iter().any(|(name, _)| *name == text) {
            return Ok(Self(text.to_owned()));
        }
        let names = OWN_FIELDS.map(|(name, _)| name).join(", ");
        Err(BadInput::Invalid(format!("a record has no field {}; use metadata.NAME or one of: {names}", quoted(text))))
    }
}

impl std::fmt::Display for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Field, "the name of a field");

impl TryFrom<Map<String, Value>> for Filter {
    type Error = serde_json::Error;

    fn try_from(mut node: Map<String, Value>) -> Result<Self, Self::Error> {
        use serde_json::from_value;
        let field = node.remove("field");
        let only = if node.len() == 1 { node.into_iter().next() } else { None };
        match (field, only) {
            (Some(field), Some((test, value))) => Ok(Self::Test(from_value(field)?, from_value(json!({test: value}))?)),
            (None, Some((kind, filters))) if kind == "all" => from_value(filters).map(Self::All),
            (None, Some((kind, filters))) if kind == "any" => from_value(filters).map(Self::Any),
            (None, Some((kind, filter))) if kind == "not" => from_value(filter).map(Self::Not),
            _ => Err(serde::de::Error::custom(
                r#"a filter has one of `all`, `any` and `not`, or a field and one test, like {"field": "title", "contains": "draft"}"#,
            )),
        }
    }
}

impl From<Filter> for Value {
    fn from(filter: Filter) -> Self {
        match filter {
            Filter::All(filters) => json!({"all": Self::from_iter(filters)}),
            Filter::Any(filters) => json!({"any": Self::from_iter(filters)}),
            Filter::Not(filter) => json!({"not": Self::from(*filter)}),
            Filter::Test(field, test) => {
                let mut node = json!(test);
                node["field"] = field.0.into();
                node
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_by_type_and_are_written_as_they_were_read() {
        let record = json!({"id": "1", "title": "Été.PDF", "author": "", "size": 10, "modified_at": "2030-01-02T10:00:00Z",
            "metadata": [{"name": "tag", "type": "text", "value": "a"}, {"name": "tag", "type": "boolean", "value": true}]});
        let record: Entry = serde_json::from_value(record).unwrap();
        for (filter, matches) in [
            (json!({"field": "title", "equals": "été.pdf"}), true),
            (json!({"field": "title", "above": 1.0}), false),
            (json!({"field": "author", "empty": true}), true),
            (json!({"field": "author", "contains": ""}), false),
            (json!({"all": [{"field": "size", "at_least": 10.0}, {"not": {"field": "size", "above": 10.0}}]}), true),
            (json!({"field": "modified_at", "on_day": "2030-01-02T00:00:00.000000Z"}), true),
            (json!({"field": "modified_at", "on_day": "2030-01-01T10:00:00.000000Z"}), false),
            (
                json!({"any": [{"field": "metadata.other", "below": 1.0}, {"field": "metadata.tag", "equals": true}]}),
                true,
            ),
        ] {
            let read: Filter = serde_json::from_value(filter.clone()).unwrap();
            assert_eq!((read.matches(&record), json!(read)), (matches, filter));
        }
    }

    #[test]
    fn a_malformed_filter_says_what_is_allowed() {
        let error = |filter| serde_json::from_value::<Filter>(filter).unwrap_err().to_string();
        assert!(error(json!({"field": "name", "equals": 1})).contains("one of: id, title"));
        assert!(error(json!({"field": "title", "like": 1})).contains("`starts_with`"));
        assert!(error(json!({"all": [], "any": []})).contains("one of `all`"));
    }
}
