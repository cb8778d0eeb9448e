//! What a request says that a connection is to be.

use std::collections::BTreeMap;

use axum::extract::Request;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use wharfie_engine::Wish;
use wharfie_model::{
    BadInput,
    connection::{ConnectionDefinition, Destination},
    limits,
    name::Name,
    secret::{self, Secret, Template},
};

use crate::{caller::Visitor, json, merge_patch::patched, problem::Result};

const EXAMPLE: &str = r#"A connection looks like {"worker": "crm", "config": {"region": "eu"}}"#;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionBody {
    /// The worker that it is a use of. A new connection needs one, and it never changes.
    worker: Option<Name>,
    /// Whether its jobs may run. A new connection is enabled.
    enabled: Option<bool>,
    /// Its values, over the worker's. They must fit the manifest's `[connections.schema]`.
    #[schema(value_type = Option<Object>)]
    config: Option<Map<String, Value>>,
    /// The secrets to set, or with `null` to remove. They are never shown.
    #[schema(value_type = Option<BTreeMap<String, Option<String>>>)]
    secrets: Option<Value>,
    /// Its URLs for upstreams, in place of the worker's.
    #[schema(value_type = Option<BTreeMap<String, Option<String>>>)]
    upstreams: Option<BTreeMap<Name, Option<Template>>>,
    /// Where a connector's items go: `{"queue": NAME}`, or a bridge's name with its settings.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    destination: Option<Option<Destination>>,
    /// A connector's options, in place of the manifest's.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    options: Option<Value>,
    /// Which of a connector's items are passed on.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Value>)]
    filters: Option<Value>,
}

/// Tells a field that is `null` from one that is left out.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl ConnectionBody {
    pub async fn read(caller: &Visitor, request: Request) -> Result<Self> {
        let (head, body) = request.into_parts();
        let (body, _charge) =
            caller.intake().read("the connection", limits::CONNECTION_BYTES, &head.headers, body).await?;
        Ok(json::object(&body, EXAMPLE)?)
    }

    /// The wish to have this in place of what there was `before`.
    pub fn replace(&self, before: Option<&ConnectionDefinition>) -> Result<Wish, BadInput> {
        let worker = self.worker.as_ref().or(before.map(|before| &before.worker));
        let worker = worker.ok_or_else(|| BadInput::Invalid(format!("field `worker` is missing. {EXAMPLE}")))?;
        let mut wish = Wish { is_enabled: before.is_none_or(|before| before.is_enabled), ..Wish::new(worker.clone()) };
        self.patch(&mut wish)?;
        // Here a `null` is a value like any other.
        wish.config = self.config.clone().into_iter().flatten().collect();
        Ok(wish)
    }

    /// Lays this over `wish`.
    pub fn patch(&self, wish: &mut Wish) -> Result<(), BadInput> {
        wish.worker = self.worker.as_ref().unwrap_or(&wish.worker).clone();
        wish.is_enabled = self.enabled.unwrap_or(wish.is_enabled);
        wish.config = patched(&wish.config, self.config.clone().unwrap_or_default())?;
        wish.secrets = self.secrets.as_ref().map(secrets).transpose()?.unwrap_or_default();
        for (name, url) in self.upstreams.iter().flatten() {
            match url {
                Some(url) => wish.upstream_urls.insert(name.clone(), url.clone()),
                None => wish.upstream_urls.remove(name),
            };
        }
        if let Some(destination) = &self.destination {
            wish.destination.clone_from(destination);
        }
        let content = [("options", &self.options), ("filters", &self.filters)].into_iter();
        let content = content.filter_map(|(field, value)| Some((field.to_owned(), value.clone()?)));
        wish.content = patched(&wish.content, content.collect())?;
        Ok(())
    }
}

/// Serde would quote a value of the wrong type in its error.
fn secrets(given: &Value) -> Result<BTreeMap<Name, Option<Secret>>, BadInput> {
    let unfit = |place: &str| {
        BadInput::Invalid(format!(r#"field `{place}` has the wrong type; give secrets like {{"TOKEN": "text"}}"#))
    };
    let entries = given.as_object().ok_or_else(|| unfit("secrets"))?.iter().map(|(name, value)| {
        let name: Name = name.parse()?;
        let place = format!("secrets.{name}");
        match value {
            Value::Null => Ok((name, None)),
            Value::String(text) => Ok((name, Some(secret::read(text.as_bytes()).map_err(|fault| fault.at(place))?))),
            _ => Err(unfit(&place)),
        }
    });
    entries.collect()
}
