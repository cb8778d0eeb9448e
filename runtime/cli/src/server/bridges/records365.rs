//! The settings for Records365.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wharfie_bridges::{
    Bridge, Footing,
    records365::{Poll, Push, Records365, Registration},
};
use wharfie_model::{destination::Destination, name::Name, secret, time::Period};

use crate::server::places;

const AUTHORITY: &str = "https://login.microsoftonline.com";
const SECRET_VARIABLE: &str = "WHARFIE_RECORDS365_CLIENT_SECRET";
const ANY_CALLER: &str = "*";

/// The `[records365]` table of the settings file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Records365Options {
    /// One for each client.
    registrations: BTreeMap<Name, RegistrationOptions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RegistrationOptions {
    /// The Connector API, with or without `/connector`.
    url: String,
    /// Issues tokens, and publishes the keys that pushes are checked with. Default:
    /// `https://login.microsoftonline.com`.
    authority: Option<String>,
    /// The application that asks for a token in each tenant.
    client_id: String,
    /// Its secret. For `default`, `WHARFIE_RECORDS365_CLIENT_SECRET` wins over this and the file.
    client_secret: Option<String>,
    /// A file that holds the secret, in place of `client_secret`.
    #[serde(default, deserialize_with = "places::named")]
    client_secret_file: Option<PathBuf>,
    /// Tokens are asked for with the scope `AUDIENCE/.default`.
    audience: String,
    /// How long Records365 may stay silent in a call. Default: 100s.
    timeout: Option<Period>,
    /// The wait after a refusal that names none. Default: 30s.
    default_wait: Option<Period>,
    /// With this table, pushes are taken.
    push: Option<PushOptions>,
    /// With this table, notifications are polled for.
    poll: Option<PollOptions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PushOptions {
    /// The authentication resource that you registered.
    audience: String,
    /// The application ids that may push; a refusal names the id that it saw. `["*"]` lets any application of a tenant
    /// change that tenant's connections and destroy its records.
    #[serde(default)]
    callers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PollOptions {
    /// The time between rounds. Default: 10s.
    every: Option<Period>,
    /// The tenant whose token lists the client's connectors, every sixth round. Without it only known ones are polled.
    tenant: Option<Name>,
}

impl Records365Options {
    /// Has relative paths start from `file_folder`.
    pub fn within(mut self, file_folder: &Path) -> Self {
        for path in self.registrations.values_mut().filter_map(|options| options.client_secret_file.as_mut()) {
            *path = file_folder.join(&path);
        }
        self
    }

    pub fn open(&self, footing: &Footing) -> Result<Arc<dyn Bridge>> {
        let registrations = self.registrations.iter().map(|(name, options)| {
            let registration = options.read(name).with_context(|| format!("[records365.registrations.{name}]"))?;
            Ok((name.clone(), registration))
        });
        Ok(Arc::new(Records365::new(footing, registrations.collect::<Result<_>>()?)))
    }
}

impl RegistrationOptions {
    fn read(&self, name: &Name) -> Result<Registration> {
        let poll = self.poll.as_ref().map(|PollOptions { every, tenant }| {
            anyhow::Ok(Poll { every: length("poll.every", *every, 10)?, tenant: tenant.clone() })
        });
        Ok(Registration {
            url: Destination::parse_exact(&self.url).context("`url`")?,
            authority: Destination::parse_exact(self.authority.as_deref().unwrap_or(AUTHORITY))
                .context("`authority`")?,
            client_id: self.client_id.trim().into(),
            client_secret: secret::read(&self.secret_source(name)?).context("its client secret")?,
            audience: self.audience.trim().into(),
            timeout: length("timeout", self.timeout, 100)?,
            default_wait: length("default_wait", self.default_wait, 30)?,
            push: self.push.as_ref().map(PushOptions::read).transpose()?,
            poll: poll.transpose()?,
        })
    }

    fn secret_source(&self, name: &Name) -> Result<Vec<u8>> {
        let variable = env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty() && **name == *"default");
        match (variable.or(self.client_secret.clone()), &self.client_secret_file) {
            (_, Some(_)) if self.client_secret.is_some() => {
                bail!("both `client_secret` and `client_secret_file` are given; keep one")
            }
            (Some(secret), _) => Ok(secret.into()),
            (None, Some(path)) => fs::read(path).with_context(|| format!("cannot read {}", path.display())),
            (None, None) => bail!(
                "it has no client secret; give `client_secret` or `client_secret_file`, or for the registration \
                 \"default\" set {SECRET_VARIABLE}"
            ),
        }
    }
}

impl PushOptions {
    fn read(&self) -> Result<Push> {
        ensure!(
            !self.callers.is_empty() && !self.callers.contains(&String::new()),
            "`push.callers` names no application; list the ids that Records365 calls as, or give [\"{ANY_CALLER}\"] \
             to let any application of a tenant change its connections and destroy its records"
        );
        let is_open = self.callers.iter().any(|caller| caller == ANY_CALLER);
        Ok(Push { audience: self.audience.trim().into(), callers: (!is_open).then(|| self.callers.clone()) })
    }
}

fn length(setting: &str, given: Option<Period>, default_seconds: u64) -> Result<Duration> {
    let length = given.unwrap_or(Period::seconds(default_seconds));
    ensure!(
        !length.0.is_zero() && length <= Period::seconds(3600),
        "`{setting}` is {length}; give more than 0, up to 1h"
    );
    Ok(length.0)
}
