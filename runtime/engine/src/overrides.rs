//! What an operator sets for a worker in place of its manifest's values.
//!
//! Overrides belong to the worker and not to a version, so deploys and rollbacks leave them be.

use std::{mem::discriminant, sync::Arc};

use serde_json::Value;
use wharfie_model::{
    BadInput,
    definition::WorkerDefinition,
    limits,
    name::{Name, nearest},
    quoted,
    secret::Template,
    token::Noun,
    upstream::Upstream,
};

use crate::{
    Error, Result, Secrets, Worker, access,
    catalog::{Namespace, not_found},
    definitions::{Definitions, Edit},
    reach,
};

/// Sets and unsets config values and upstream URLs.
#[derive(Clone)]
pub struct Overrides {
    pub(crate) definitions: Definitions,
    pub(crate) secrets: Secrets,
}

impl Overrides {
    /// Sets a config value that the active manifest declares.
    pub async fn set_config(&self, namespace: &Name, worker: &str, key: &str, value: &Value) -> Result<Arc<Worker>> {
        let set = |worker: &Worker, definition: &mut WorkerDefinition| {
            let declared = declared_value(worker, key)?;
            if discriminant(declared) != discriminant(value) {
                let (key, declared, given) = (quoted(key), kind_of(declared), kind_of(value));
                return Err(Error::Bad(BadInput::Invalid(format!(
                    "config value {key} is {declared} in the manifest, and this is {given}; give {declared}"
                ))));
            }
            definition.config.insert(key.to_owned(), value.clone());
            let bytes = definition.config.iter().map(|(key, value)| key.len() + value.to_string().len()).sum();
            Ok(limits::check_size("the worker's config", bytes, limits::CONFIG_BYTES)?)
        };
        self.edit(namespace, worker, set).await
    }

    /// Goes back to the manifest's config value.
    pub async fn unset_config(&self, namespace: &Name, worker: &str, key: &str) -> Result<Arc<Worker>> {
        let unset = |worker: &Worker, definition: &mut WorkerDefinition| match definition.config.remove(key) {
            Some(_) => Ok(()),
            None => declared_value(worker, key).map(drop),
        };
        self.edit(namespace, worker, unset).await
    }

    /// Points an upstream that the active manifest declares at another URL.
    pub async fn set_url(&self, namespace: &Name, worker: &str, upstream: &str, url: &Template) -> Result<Arc<Worker>> {
        let set = |worker: &Worker, definition: &mut WorkerDefinition| {
            let (name, upstream) = declared_upstream(worker, upstream)?;
            upstream.check_url(url)?;
            definition.upstream_urls.insert(name.clone(), url.clone());
            url.secrets().try_for_each(|name| access::check_reaches(Noun::Secret, name))?;
            self.secrets.check_set(worker, url.secrets())
        };
        self.edit(namespace, worker, set).await
    }

    /// Goes back to the manifest's URL.
    pub async fn unset_url(&self, namespace: &Name, worker: &str, upstream: &str) -> Result<Arc<Worker>> {
        let unset = |worker: &Worker, definition: &mut WorkerDefinition| match (
            definition.upstream_urls.remove(upstream),
            declared_upstream(worker, upstream),
        ) {
            (Some(_), Ok((_, upstream))) => self.secrets.check_set(worker, upstream.url().secrets()),
            (None, Err(undeclared)) => Err(undeclared),
            _ => Ok(()),
        };
        self.edit(namespace, worker, unset).await
    }

    async fn edit(
        &self,
        namespace: &Name,
        worker: &str,
        change: impl Fn(&Worker, &mut WorkerDefinition) -> Result<()>,
    ) -> Result<Arc<Worker>> {
        let change = &change;
        let decide = |known: Arc<Namespace>| async move {
            let before = known.worker(worker)?;
            self.definitions.held_candidate(&known, before).await?;
            let mut definition = before.definition.clone();
            change(before, &mut definition)?;
            for (name, upstream) in &before.manifest.upstreams {
                let url = definition.upstream_urls.get(name);
                if url != before.definition.upstream_urls.get(name) {
                    let (url, secrets) = (url.unwrap_or(upstream.url()), self.secrets.values(namespace));
                    reach::check_url(&known, before, name, url, &secrets)?;
                }
            }
            let (version, manifest) = (before.version.clone(), before.manifest.clone());
            let after = Arc::new(Worker::new(namespace.clone(), definition, version, manifest));
            Ok((Edit { worker: Some((after.manifest.name.clone(), Some(after.clone()))), ..Edit::default() }, after))
        };
        self.definitions.edit(namespace, decide).await
    }
}

fn declared_value<'w>(worker: &'w Worker, key: &str) -> Result<&'w Value> {
    let config = &worker.manifest.config;
    config.get(key).ok_or_else(|| {
        let near = nearest(key, config.keys().map(String::as_str));
        Error::NotFound(format!(
            "worker \"{}\" has no config value {}; {}declare it under [config] in the manifest",
            worker.manifest.name,
            quoted(key),
            near.map(|near| format!("did you mean {}? If not, ", quoted(near))).unwrap_or_default()
        ))
    })
}

fn declared_upstream<'w>(worker: &'w Worker, name: &str) -> Result<(&'w Name, &'w Upstream)> {
    let upstreams = &worker.manifest.upstreams;
    let undeclared = || not_found("upstream", name, upstreams.keys(), "declare it in the worker's manifest");
    upstreams.get_key_value(name).ok_or_else(undeclared)
}

pub(crate) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}
