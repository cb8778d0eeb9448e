//! The settings for Conductor.

use std::{collections::BTreeMap, env, sync::Arc};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Deserialize;
use wharfie_bridges::{
    Bridge, Footing,
    conductor::{
        client::{AccessKey, Client},
        server::TaskApi,
        worker::TaskWorker,
    },
};
use wharfie_model::{name::Name, secret, time::Period};
use wharfie_outbound::Outbound;

/// Flags and variables, or the `[conductor]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConductorOptions {
    /// The Conductor server named "default"; WHARFIE_CONDUCTOR_KEY and WHARFIE_CONDUCTOR_SECRET sign in to it
    #[arg(long, env = "WHARFIE_CONDUCTOR_URL", hide_env_values = true, global = true, value_name = "URL")]
    #[serde(skip)]
    conductor_url: Option<String>,
    /// Any number of servers, by name.
    #[arg(skip)]
    servers: BTreeMap<Name, ServerOptions>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerOptions {
    /// The server's address, with or without `/api`.
    url: Option<String>,
    /// The id of an access key, if it asks for one.
    key: Option<String>,
    /// That key's secret.
    secret: Option<String>,
    /// For each call; at least 2s. Default: 30s.
    timeout: Option<Period>,
}

impl ConductorOptions {
    /// Lays these over the `file`'s.
    pub fn over(self, mut file: Self) -> Self {
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let [key, secret] =
            ["WHARFIE_CONDUCTOR_KEY", "WHARFIE_CONDUCTOR_SECRET"].map(|name| given(env::var(name).ok()));
        let url = given(self.conductor_url);
        if url.is_some() || key.is_some() || secret.is_some() {
            let server = file.servers.entry(Name::default_namespace()).or_default();
            server.url = url.or(server.url.take());
            server.key = key.or(server.key.take());
            server.secret = secret.or(server.secret.take());
        }
        file
    }

    /// A client for each server.
    pub fn clients(&self, outbound: &Outbound) -> Result<BTreeMap<Name, Client>> {
        let clients = self.servers.iter().map(|(name, server)| {
            let client = server.client(outbound, name).with_context(|| format!("Conductor server \"{name}\""))?;
            Ok((name.clone(), client))
        });
        clients.collect()
    }

    /// Offers the servers to guests, and to [`Self::open`].
    pub fn provide(&self, outbound: &Outbound) -> Result<()> {
        self.clients(outbound)?.into_iter().for_each(|(name, client)| client.provide(outbound, &name));
        Ok(())
    }

    pub fn open(&self, footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
        let clients =
            self.servers.keys().filter_map(|name| Some((name.clone(), Client::provided(&footing.outbound, name)?)));
        Ok(vec![Arc::new(TaskApi::new(footing)), Arc::new(TaskWorker::new(footing, clients.collect()))])
    }
}

impl ServerOptions {
    fn client(&self, outbound: &Outbound, name: &Name) -> Result<Client> {
        let url = self.url.as_deref().context("it has no URL; give --conductor-url, or `url` in the settings file")?;
        let key = match (&self.key, &self.secret) {
            (Some(id), Some(text)) => {
                Some(AccessKey { id: id.trim().into(), secret: secret::read(text.as_bytes()).context("its secret")? })
            }
            (None, None) => None,
            _ => bail!("only one of its key and its secret is given; give both, or neither"),
        };
        Ok(Client::new(outbound, name, url, key, super::call_timeout(self.timeout)?)?)
    }
}
