//! The options that say what a connection is to be.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Map, Value, json};
use wharfie_model::{limits::CONNECTION_BYTES, name::Name, text};

use crate::commands::input;

#[derive(Args)]
pub struct Settings {
    /// A config value: JSON if it reads as that, else text; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_entry)]
    config: Vec<(String, Value)>,
    /// Its own URL for an upstream; may be repeated
    #[arg(long, value_name = "NAME=URL", value_parser = parse_entry)]
    upstream: Vec<(String, Value)>,
    /// A connector's option; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_entry)]
    option: Vec<(String, Value)>,
    /// The queue that takes a connector's items
    #[arg(long, value_name = "QUEUE")]
    destination: Option<Name>,
    /// A JSON file with the API's fields, or `-` for standard input; other options win over it
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Settings {
    /// The body of a request for them.
    pub fn body(self) -> Result<Map<String, Value>> {
        let mut body = self.file.map(read_object).transpose()?.unwrap_or_default();
        for (field, entries) in [("config", self.config), ("upstreams", self.upstream), ("options", self.option)] {
            if !entries.is_empty() {
                let known = body.entry(field).or_insert(json!({})).as_object_mut();
                known.with_context(|| format!("`{field}` in the file must be an object"))?.extend(entries);
            }
        }
        body.extend(self.destination.map(|queue| ("destination".into(), json!({"queue": queue}))));
        Ok(body)
    }
}

fn read_object(path: PathBuf) -> Result<Map<String, Value>> {
    let bytes = match path.to_str() {
        Some("-") => input::argument_or_stdin(path.clone().into(), CONNECTION_BYTES)?,
        _ => input::file(&path, CONNECTION_BYTES)?,
    };
    serde_json::from_str(text::read(path.display(), &bytes)?)
        .with_context(|| format!("{} must hold a JSON object", path.display()))
}

fn parse_entry(text: &str) -> Result<(String, Value)> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).context("put `=` after the name")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}
