//! The settings for DropZone.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde::Deserialize;
use wharfie_bridges::{
    Bridge, Footing,
    dropzone::{DropZone, Proxy, Settings},
};
use wharfie_model::time::Period;

/// All zones are listed in one record, and each may leave a queue behind.
const MOST_ZONES: usize = 1_000;
const MOST_FAILURES: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Token {
    Access,
    Admin,
}

/// Flags and variables, or the `[dropzone]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DropZoneOptions {
    /// The token of DropZone's clients; with the admin token, it turns /dropzone/api on
    #[arg(long = "dropzone-access-token", env = "WHARFIE_DROPZONE_ACCESS_TOKEN", hide_env_values = true)]
    #[arg(id = "dropzone_access_token", value_name = "TOKEN")]
    access_token: Option<String>,
    /// The token for DropZone's security info, clear, reset and shutdown
    #[arg(long = "dropzone-admin-token", env = "WHARFIE_DROPZONE_ADMIN_TOKEN", hide_env_values = true)]
    #[arg(id = "dropzone_admin_token", value_name = "TOKEN")]
    admin_token: Option<String>,
    /// Open DropZone's access routes, its admin routes or both to anyone
    #[arg(long = "dropzone-without-token", env = "WHARFIE_DROPZONE_WITHOUT_TOKEN", value_delimiter = ',')]
    #[arg(id = "dropzone_without_token", value_name = "WHICH")]
    without_token: Option<Vec<Token>>,
    /// How many drop zones there may be [default: 10]
    #[arg(long = "dropzone-max-zones", env = "WHARFIE_DROPZONE_MAX_ZONES")]
    #[arg(id = "dropzone_max_zones", value_name = "N")]
    max_zones: Option<usize>,
    /// How many wrong tokens lock an address out of DropZone [default: 6]
    #[arg(long = "dropzone-lockout-after", env = "WHARFIE_DROPZONE_LOCKOUT_AFTER")]
    #[arg(id = "dropzone_lockout_after", value_name = "N")]
    lockout_after: Option<usize>,
    /// How long a wrong token counts towards that [default: 10m]
    #[arg(long = "dropzone-lockout", env = "WHARFIE_DROPZONE_LOCKOUT")]
    #[arg(id = "dropzone_lockout", value_name = "DURATION")]
    lockout: Option<Period>,
    /// The addresses or networks whose X-Forwarded-For DropZone believes
    #[arg(long = "dropzone-proxies", env = "WHARFIE_DROPZONE_PROXIES", value_delimiter = ',')]
    #[arg(id = "dropzone_proxies", value_name = "A,B")]
    proxies: Option<Vec<Proxy>>,
}

impl DropZoneOptions {
    /// Lays these over the `file`'s.
    pub fn over(self, file: Self) -> Self {
        Self {
            access_token: self.access_token.or(file.access_token),
            admin_token: self.admin_token.or(file.admin_token),
            without_token: self.without_token.or(file.without_token),
            max_zones: self.max_zones.or(file.max_zones),
            lockout_after: self.lockout_after.or(file.lockout_after),
            lockout: self.lockout.or(file.lockout),
            proxies: self.proxies.or(file.proxies),
        }
    }

    pub fn open(&self, footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
        Ok(vec![Arc::new(DropZone::new(footing, self.settings()?))])
    }

    fn settings(&self) -> Result<Option<Settings>> {
        let without = self.without_token.as_deref().unwrap_or_default();
        if self.access_token.is_none() && self.admin_token.is_none() && without.is_empty() {
            return Ok(None);
        }
        let settings = Settings {
            access_token: token("access", self.access_token.as_deref(), without.contains(&Token::Access))?,
            admin_token: token("admin", self.admin_token.as_deref(), without.contains(&Token::Admin))?,
            max_zones: self.max_zones.unwrap_or(10),
            lockout_after: self.lockout_after.unwrap_or(6),
            lockout: self.lockout.unwrap_or(Period::seconds(600)).0,
            proxies: self.proxies.clone().unwrap_or_default(),
        };
        ensure!(
            (1..=MOST_ZONES).contains(&settings.max_zones),
            "--dropzone-max-zones is out of range; give 1 to {MOST_ZONES}"
        );
        ensure!(
            (1..=MOST_FAILURES).contains(&settings.lockout_after),
            "--dropzone-lockout-after is out of range; give 1 to {MOST_FAILURES}, or --dropzone-lockout 0 for no lockouts"
        );
        Ok(Some(settings))
    }
}

/// The token for one `kind` of route, which is empty if those are to be open.
fn token(kind: &str, given: Option<&str>, is_open: bool) -> Result<String> {
    let variable = format!("WHARFIE_DROPZONE_{}_TOKEN", kind.to_uppercase());
    // A header cannot start or end with white space, such as a file's final newline.
    match (given.map(str::trim).filter(|token| !token.is_empty()), is_open) {
        (None, true) => {
            tracing::warn!("DropZone's {kind} routes are open to anyone who can reach this node");
            Ok(String::new())
        }
        (None, false) => bail!(
            "DropZone has no {kind} token; set {variable}, or open those routes to anyone with \
             --dropzone-without-token {kind}"
        ),
        (Some(_), true) => {
            bail!("DropZone has an {kind} token, yet --dropzone-without-token names it; drop one of the two")
        }
        (Some(token), false) if token.contains(char::is_control) => {
            bail!("DropZone's {kind} token holds a control character, which no header can; set {variable} to one line")
        }
        (Some(token), false) => Ok(token.to_owned()),
    }
}
