//! The settings for Camunda, under the names that its own clients read.

use std::{env, sync::Arc};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::Deserialize;
use wharfie_bridges::{
    Bridge, Footing,
    camunda::{Camunda, Client, Credentials, Settings},
};
use wharfie_model::{destination::Destination, secret, time::Period};
use wharfie_outbound::OAuthClient;

const HOSTED_DOMAIN: &str = ".camunda.io";
const HOSTED_TOKEN_URL: &str = "https://login.cloud.camunda.io/oauth/token";
const AUDIENCE: &str = "zeebe.camunda.io";

/// A flag and variables, or the `[camunda]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CamundaOptions {
    /// A Camunda 8 cluster's REST address, in place of CAMUNDA_REST_ADDRESS; the other CAMUNDA_* variables sign in to it
    #[arg(long = "camunda-url", env = "WHARFIE_CAMUNDA_URL", hide_env_values = true)]
    #[arg(id = "camunda_url", value_name = "URL")]
    url: Option<String>,
    /// `NONE`, `BASIC` or `OAUTH`. Default: by the credentials given.
    #[arg(skip)]
    auth: Option<String>,
    /// The client's id, for OAuth.
    #[arg(skip)]
    client_id: Option<String>,
    /// Its secret.
    #[arg(skip)]
    client_secret: Option<String>,
    /// Where tokens are issued. Default: Camunda's own, only for a cluster under `camunda.io`.
    #[arg(skip)]
    token_url: Option<String>,
    /// The audience of those tokens. Default: `zeebe.camunda.io`.
    #[arg(skip)]
    audience: Option<String>,
    /// Their scope.
    #[arg(skip)]
    scope: Option<String>,
    /// The user, for basic authentication.
    #[arg(skip)]
    username: Option<String>,
    /// That user's password.
    #[arg(skip)]
    password: Option<String>,
    /// The tenant of messages and process instances. Default: Camunda's default tenant.
    #[arg(skip)]
    tenant: Option<String>,
    /// The tenants that jobs are taken from. Default: `tenant`.
    #[arg(skip)]
    tenants: Option<Vec<String>>,
    /// For each call; at least 2s. Default: 30s.
    #[arg(skip)]
    timeout: Option<Period>,
}

impl CamundaOptions {
    /// Lays the flag over the variables, and those over the `file`'s.
    pub fn over(self, file: Self) -> Self {
        let given = |value: &String| !value.trim().is_empty();
        let exact = |names: &[&str]| names.iter().find_map(|name| env::var(name).ok().filter(given));
        let text = |names: &[&str]| exact(names).map(|value| value.trim().to_owned());
        let list = |list: String| list.split(',').map(|item| item.trim().to_owned()).filter(given).collect();
        let url = text(&["CAMUNDA_REST_ADDRESS", "ZEEBE_REST_ADDRESS", "CAMUNDA_CLIENT_RESTADDRESS"]);
        Self {
            url: self.url.filter(given).or(url).or(file.url),
            auth: text(&["CAMUNDA_AUTH_STRATEGY"]).or(file.auth),
            client_id: text(&["CAMUNDA_CLIENT_ID", "ZEEBE_CLIENT_ID", "CAMUNDA_CLIENT_AUTH_CLIENTID"])
                .or(file.client_id),
            client_secret: exact(&["CAMUNDA_CLIENT_SECRET", "ZEEBE_CLIENT_SECRET", "CAMUNDA_CLIENT_AUTH_CLIENTSECRET"])
                .or(file.client_secret),
            token_url: text(&["CAMUNDA_OAUTH_URL", "ZEEBE_AUTHORIZATION_SERVER_URL", "CAMUNDA_CLIENT_AUTH_TOKENURL"])
                .or(file.token_url),
            audience: text(&["CAMUNDA_TOKEN_AUDIENCE", "ZEEBE_TOKEN_AUDIENCE", "CAMUNDA_CLIENT_AUTH_AUDIENCE"])
                .or(file.audience),
            scope: text(&["CAMUNDA_OAUTH_SCOPE", "CAMUNDA_TOKEN_SCOPE"]).or(file.scope),
            username: text(&["CAMUNDA_BASIC_AUTH_USERNAME", "CAMUNDA_CLIENT_AUTH_USERNAME"]).or(file.username),
            password: exact(&["CAMUNDA_BASIC_AUTH_PASSWORD", "CAMUNDA_CLIENT_AUTH_PASSWORD"]).or(file.password),
            tenant: text(&["CAMUNDA_TENANT_ID"]).or(file.tenant),
            tenants: text(&["CAMUNDA_TENANT_IDS"]).map(list).or(file.tenants),
            timeout: file.timeout,
        }
    }

    pub fn open(&self, footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
        let connect = |url| anyhow::Ok(Client::new(&footing.outbound, self.settings(url)?)?);
        let client = self.url.as_deref().map(connect).transpose().context("the settings for Camunda")?;
        Ok(vec![Arc::new(Camunda::new(footing, client))])
    }

    fn settings(&self, url: &str) -> Result<Settings> {
        Ok(Settings {
            url: url.to_owned(),
            credentials: self.credentials(url)?,
            tenant: self.tenant.clone(),
            job_tenants: self.tenants.clone().unwrap_or_else(|| Vec::from_iter(self.tenant.clone())),
            timeout: super::call_timeout(self.timeout)?,
        })
    }

    fn credentials(&self, url: &str) -> Result<Credentials> {
        let has_client = self.client_id.is_some() || self.client_secret.is_some();
        let has_user = self.username.is_some() || self.password.is_some();
        let needed =
            |value: &Option<String>, name: &str| value.clone().with_context(|| format!("set {name}, which is missing"));
        let hidden = |value, name: &'static str| secret::read(needed(value, name)?.as_bytes()).context(name);
        match (self.auth.as_deref().map(str::to_ascii_uppercase).as_deref(), has_client, has_user) {
            (Some("NONE"), ..) | (None, false, false) => Ok(Credentials::None),
            (Some("BASIC"), ..) | (None, false, true) => Ok(Credentials::Basic(
                needed(&self.username, "CAMUNDA_BASIC_AUTH_USERNAME")?,
                hidden(&self.password, "CAMUNDA_BASIC_AUTH_PASSWORD")?,
            )),
            (Some("OAUTH"), ..) | (None, true, false) => {
                // A self-managed cluster's secret must not go to Camunda's issuer for want of a setting.
                let is_hosted =
                    Destination::parse_exact(url)?.host_str().is_some_and(|host| host.ends_with(HOSTED_DOMAIN));
                let token_url = self.token_url.clone().or(is_hosted.then(|| HOSTED_TOKEN_URL.into()));
                Ok(Credentials::OAuth(Box::new(OAuthClient {
                    id: needed(&self.client_id, "CAMUNDA_CLIENT_ID")?,
                    secret: hidden(&self.client_secret, "CAMUNDA_CLIENT_SECRET")?,
                    token_url: Destination::parse_exact(&needed(&token_url, "CAMUNDA_OAUTH_URL")?)
                        .context("CAMUNDA_OAUTH_URL")?,
                    audience: Some(self.audience.clone().unwrap_or_else(|| AUDIENCE.into())),
                    scope: self.scope.clone(),
                })))
            }
            (None, true, true) => {
                bail!("both a client and a user are given; set CAMUNDA_AUTH_STRATEGY to OAUTH or BASIC")
            }
            (Some(other), ..) => bail!("CAMUNDA_AUTH_STRATEGY is {other:?}; set it to NONE, BASIC or OAUTH"),
        }
    }
}
