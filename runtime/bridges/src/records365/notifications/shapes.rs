//! Notifications as Records365 sends them.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use wharfie_model::{
    BadInput,
    content::{Disposal, Property, PropertyValue},
    name::Name,
    time::Time,
};

use super::filters::FilterTrees;
use crate::records365::api::{optional_time, read_time};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notification {
    pub id: Option<String>,
    pub notification_type: String,
    #[serde(deserialize_with = "optional_time")]
    pub timestamp: Option<Time>,
    pub tenant_id: Option<String>,
    pub connector_id: Option<String>,
    pub item: Option<StoredItem>,
    pub connector_config: Option<Configuration>,
    pub context: Value,
}

/// One tenant's instance of a connector type.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Configuration {
    pub id: Option<String>,
    pub tenant_id: Option<String>,
    pub connector_type_id: String,
    pub connector_type_configuration_id: String,
    pub status: String,
    #[serde(deserialize_with = "optional_time")]
    pub modified_date: Option<Time>,
    pub properties: Vec<Metadata>,
    pub filters: FilterTrees,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredItem {
    external_id: String,
    content_version: Option<String>,
    location: Option<String>,
    #[serde(default)]
    source_properties: Vec<Metadata>,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    r#type: String,
    pub value: Option<String>,
}

/// An entry in the context of a `ContentRegistration`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Span {
    #[serde(deserialize_with = "optional_time")]
    pub start_date: Option<Time>,
    #[serde(deserialize_with = "optional_time")]
    pub end_date: Option<Time>,
}

/// An entry in the context of a `ConnectorSecret`.
#[derive(Deserialize)]
pub struct EncryptedField {
    pub field: String,
    pub value: String,
}

/// Reads `what` from JSON whose keys may start with a capital, and whose absent values may be null.
pub fn read<T: DeserializeOwned>(what: &str, json: Value) -> Result<T, BadInput> {
    serde_path_to_error::deserialize(in_camel_case(json))
        .map_err(|error| BadInput::Invalid(format!("{what} cannot be read: {error}")))
}

fn in_camel_case(json: Value) -> Value {
    match json {
        Value::Array(entries) => entries.into_iter().map(in_camel_case).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(mut key, value)| {
                key.get_mut(..1).map(str::make_ascii_lowercase);
                (key, in_camel_case(value))
            });
            fields.collect()
        }
        other => other,
    }
}

/// The id of a tenant or a connector, in lower case, if all the places that give it agree.
pub fn one_id<'a>(what: &str, given: impl IntoIterator<Item = &'a Option<String>>) -> Result<Name, BadInput> {
    let mut given = given.into_iter().flatten().filter(|id| !id.is_empty());
    let first = given.next().ok_or_else(|| BadInput::Invalid(format!("the notification names no {what}")))?;
    if given.any(|other| !other.eq_ignore_ascii_case(first)) {
        return Err(BadInput::Invalid(format!("the notification names more than one {what}")));
    }
    first.to_ascii_lowercase().parse().map_err(|bad: BadInput| bad.at(format_args!("the {what}'s id")))
}

impl Notification {
    pub fn configuration(&self) -> Result<&Configuration, BadInput> {
        self.connector_config
            .as_ref()
            .ok_or_else(|| BadInput::Invalid("the notification has no `connectorConfig`".into()))
    }
}

impl Metadata {
    /// A value that is not of its stated type stays text.
    pub fn typed(&self) -> Option<PropertyValue> {
        let text = self.value.as_deref()?;
        let typed = match self.r#type.as_str() {
            "Double" => text.trim().parse().ok().filter(|number: &f64| number.is_finite()).map(PropertyValue::Number),
            "Boolean" => text.trim().to_ascii_lowercase().parse().ok().map(PropertyValue::Boolean),
            "DateTime" => read_time(text).map(PropertyValue::Time),
            _ => None,
        };
        Some(typed.unwrap_or_else(|| PropertyValue::Text(text.to_owned())))
    }
}

impl From<&StoredItem> for Disposal {
    fn from(item: &StoredItem) -> Self {
        let metadata = item.source_properties.iter();
        Self {
            id: item.external_id.clone(),
            version: item.content_version.clone().filter(|version| !version.is_empty()),
            location: item.location.clone(),
            metadata: metadata
                .filter_map(|one| Some(Property { name: one.name.clone(), value: one.typed()? }))
                .collect(),
        }
    }
}
