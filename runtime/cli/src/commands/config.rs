//! `wharfie config`.

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use wharfie_model::{limits::CONFIG_BYTES, name::Name, text};

use super::{Format, input};
use crate::{
    client::{Client, Reply},
    output::{self, table, words},
};

/// How many characters of a value a table shows.
const SHOWN: usize = 80;

#[derive(Subcommand)]
pub enum Verb {
    /// List a worker's config values
    List {
        /// The worker
        worker: Name,
    },
    /// Set a value in place of the manifest's, from the next job on
    Set {
        #[command(flatten)]
        key: Key,
        /// Plain text if the manifest's value is text, else JSON like true or 5; `-` reads standard input
        #[arg(allow_negative_numbers = true)]
        value: OsString,
    },
    /// Go back to the manifest's value
    Unset(Key),
}

#[derive(Args)]
pub struct Key {
    /// The worker
    worker: Name,
    /// A key under [config] in its manifest
    key: String,
}

impl Key {
    fn request(&self, client: &Client, method: Method) -> RequestBuilder {
        client.request(method, &["workers", &self.worker, "config", &self.key])
    }
}

#[derive(Deserialize)]
struct Config {
    config: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    key: String,
    value: Option<Value>,
    declared: Option<Value>,
    r#override: Option<Value>,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let listing = |worker: &Name| client.get(&["workers", worker, "config"]);
        let request = match self {
            Self::List { worker } => listing(&worker),
            Self::Set { key, value } => {
                let text = text_of(value)?;
                let known: Reply<Config> = client.read(listing(&key.worker)).await?;
                let entry = known.value.config.into_iter().find(|entry| entry.key == key.key);
                let value = match entry.and_then(|entry| entry.declared) {
                    // The server refuses a key that is not declared, and suggests the nearest.
                    Some(Value::String(_)) | None => Value::String(text),
                    Some(declared) => serde_json::from_str(&text).with_context(|| {
                        format!("the value must be JSON like the manifest's {}", shown(Some(&declared)))
                    })?,
                };
                key.request(client, Method::PUT).json(&value)
            }
            Self::Unset(key) => key.request(client, Method::DELETE),
        };
        format.one(&client.read(request).await?, show)
    }
}

fn text_of(argument: OsString) -> Result<String> {
    let is_piped = argument == "-";
    let bytes = input::argument_or_stdin(argument, CONFIG_BYTES)?;
    let text = text::read("the value", &bytes)?;
    if !is_piped {
        return Ok(text.to_owned());
    }
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
}

fn show(Config { config }: &Config) -> Result<()> {
    if config.is_empty() {
        output::note("No config values. Declare them under [config] in the manifest.");
        return Ok(());
    }
    let rows = config.iter().map(|Entry { key, value, declared, r#override }| {
        let (source, declared) = match r#override {
            None => ("manifest".into(), None),
            Some(_) if r#override == value => ("operator".into(), declared.as_ref()),
            Some(unused) => (format!("manifest (the operator's {} does not fit it)", shown(Some(unused))), None),
        };
        [key.clone(), shown(value.as_ref()), source, shown(declared)]
    });
    table::sparse(["KEY", "VALUE", "FROM", "IN MANIFEST"], rows)
}

fn shown(value: Option<&Value>) -> String {
    words::shortened(&words::optional(value), SHOWN)
}
