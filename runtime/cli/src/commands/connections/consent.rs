//! `wharfie connections authorize`, `import-token` and `revoke`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use wharfie_model::{
    name::Name,
    time::{Period, Time},
};

use crate::{
    client::Client,
    commands::{Format, secrets::read_value},
    output::{self, words},
};

#[derive(Subcommand)]
pub enum Verb {
    /// Print a link at which a connection's customer gives OAuth consent
    Authorize {
        #[command(flatten)]
        account: Account,
        /// How long the link works, up to 7 days [default: 1h]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Period>,
    },
    /// Give a connection an existing refresh token, from a hidden prompt, standard input or a file
    ImportToken {
        #[command(flatten)]
        account: Account,
        /// Read the token from this file
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
    },
    /// Delete a connection's OAuth tokens, and park its work until it is authorised again
    Revoke {
        #[command(flatten)]
        account: Account,
    },
}

#[derive(Args)]
pub struct Account {
    /// The connection's name
    name: Name,
    /// The upstream, if the worker has several that take consent
    #[arg(long)]
    upstream: Option<Name>,
}

#[derive(Deserialize)]
struct Link {
    url: String,
    redirect_uri: String,
    expires_at: Time,
}

#[derive(Deserialize)]
struct Revocation {
    revoked_at_provider: bool,
    error: Option<String>,
}

impl Account {
    fn request(&self, client: &Client, method: Method, last: &str) -> RequestBuilder {
        client.request(method, &["connections", &self.name, last]).query(&[("upstream", &self.upstream)])
    }
}

impl Verb {
    pub(in crate::commands) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Authorize { account, expires_in } => {
                let request = account.request(client, Method::POST, "authorize").query(&[("expires_in", expires_in)]);
                format.one(&client.read(request).await?, |Link { url, redirect_uri, expires_at }| {
                    output::note(format_args!(
                        "Have the customer open this link. It works once, until {}.\n\
                         The provider must know {redirect_uri} as a redirect URI.",
                        words::time(*expires_at)
                    ));
                    output::line(url)
                })
            }
            Self::ImportToken { account, file } => {
                let token = read_value("the refresh token", file)?;
                client.send(account.request(client, Method::PUT, "consent").body(token)).await?;
                output::note(format_args!("Connection {} has the token. Nothing else may use it now.", account.name));
                Ok(())
            }
            Self::Revoke { account } => {
                let reply = client.read::<Revocation>(account.request(client, Method::DELETE, "consent")).await?;
                format.one(&reply, |revocation| {
                    let also = if revocation.revoked_at_provider { ", and the provider has revoked them" } else { "" };
                    output::note(format_args!("Deleted the tokens of connection {}{also}.", account.name));
                    Ok(())
                })?;
                match &reply.value.error {
                    Some(error) => bail!("the provider has not revoked them, so withdraw the consent there: {error}"),
                    None => Ok(()),
                }
            }
        }
    }
}
