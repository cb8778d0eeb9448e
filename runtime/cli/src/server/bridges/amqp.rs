//! The settings for RabbitMQ.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use clap::Args;
use serde::Deserialize;
use wharfie_bridges::{
    Bridge, Footing,
    amqp::{Amqp, Broker},
};
use wharfie_model::{name::Name, text};

/// Flags and variables, or the `[amqp]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AmqpOptions {
    /// The RabbitMQ broker named "default", like amqps://USER:PASSWORD@HOST/VHOST
    #[arg(long, env = "WHARFIE_AMQP_URL", hide_env_values = true, value_name = "URL")]
    #[serde(skip)]
    amqp_url: Option<String>,
    /// Brokers by name, each a table with a `url`.
    #[arg(skip)]
    brokers: BTreeMap<Name, BrokerOptions>,
}

/// The parser's own complaint about a URL in place of this table would quote it, password and all.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a broker is a table with one key, `url`")]
enum BrokerOptions {
    Table { url: String },
}

impl AmqpOptions {
    /// Lays these over the `file`'s.
    pub fn over(self, mut file: Self) -> Self {
        if let Some(url) = self.amqp_url.filter(|url| !url.is_empty()) {
            file.brokers.insert(Name::default_namespace(), BrokerOptions::Table { url });
        }
        file
    }

    pub fn open(&self, footing: &Footing, extra_cas: &[PathBuf]) -> Result<Vec<Arc<dyn Bridge>>> {
        let brokers = self.brokers.iter().map(|(name, BrokerOptions::Table { url })| {
            let broker = Broker::new(url, read_all(extra_cas)?).with_context(|| format!("broker \"{name}\""))?;
            Ok((name.clone(), broker))
        });
        Ok(vec![Arc::new(Amqp::new(footing, brokers.collect::<Result<_>>()?))])
    }
}

fn read_all(cas: &[PathBuf]) -> Result<Option<String>> {
    let read = |path: &PathBuf| {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(text::read(path.display(), &bytes)?.to_owned())
    };
    let texts = cas.iter().map(read).collect::<Result<Vec<_>>>()?;
    Ok((!texts.is_empty()).then(|| texts.join("\n")))
}
