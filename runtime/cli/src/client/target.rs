//! Which server a command talks to, and with what token.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use reqwest::{Certificate, Url};
use wharfie_model::{name::Name, text::without_bom};

use crate::{
    server::{Access, DEFAULT_ADDRESS, as_reached_locally},
    token_record::TokenRecord,
};

/// The options of every command that calls the API.
#[derive(Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// The server [default: http://127.0.0.1:7420]
    #[arg(long, env = "WHARFIE_URL", hide_env_values = true, global = true)]
    url: Option<String>,
    /// The token; not needed for a server of your own on this machine that generated its token
    #[arg(long, env = "WHARFIE_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// A PEM file of the certificate authorities to trust for an HTTPS server [default: the system's]
    #[arg(long, env = "WHARFIE_CA_CERT", global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The namespace to act in [default: the token's own]
    #[arg(long, env = "WHARFIE_NAMESPACE", global = true, value_name = "NAME")]
    namespace: Option<Name>,
    /// Print JSON in place of text and tables
    #[arg(long, global = true)]
    pub json: bool,
}

/// A server, and the way in.
pub struct Target {
    pub url: Url,
    pub namespace: Option<Name>,
    pub token: Option<String>,
    /// The one address that may see the token, when the user did not choose to send it.
    pub pinned: Option<SocketAddr>,
    /// Whom to trust in place of the system's certificate authorities.
    pub authorities: Option<Vec<Certificate>>,
}

impl ClientOptions {
    /// Takes the token that was given, or else looks for the record of the user's own server.
    pub fn target(self) -> Result<Target> {
        let url = match self.url {
            Some(text) => parse_url(&text)?,
            None => parse_url(&format!("http://{DEFAULT_ADDRESS}"))?,
        };
        let given = self.token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        let (pinned, token) = match given {
            Some(token) => (None, Some(token)),
            None => recorded_token(&url).unzip(),
        };
        let authorities = self.ca_cert.as_deref().map(read_authorities).transpose()?;
        Ok(Target { url, namespace: self.namespace, token, pinned, authorities })
    }
}

impl Target {
    /// The server in this very process.
    pub fn own(Access { address, admin_token }: Access) -> Result<Self> {
        let url = parse_url(&format!("http://{address}"))?;
        Ok(Self { url, namespace: None, token: Some(admin_token), pinned: Some(address), authorities: None })
    }
}

fn parse_url(text: &str) -> Result<Url> {
    // The text is not quoted back, since it may be a database's URL in the wrong variable.
    let Some(url) = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        bail!("--url or WHARFIE_URL is not an http or https URL; write it like http://{DEFAULT_ADDRESS}");
    };
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        bail!("--url or WHARFIE_URL holds more than a host and a path; a token goes in WHARFIE_TOKEN");
    }
    Ok(url)
}

fn read_authorities(file: &Path) -> Result<Vec<Certificate>> {
    let text = fs::read(file).with_context(|| format!("cannot read --ca-cert {}", file.display()))?;
    let certificates = Certificate::from_pem_bundle(without_bom(&text)).ok();
    certificates.filter(|found| !found.is_empty()).with_context(|| {
        format!("--ca-cert {} holds no readable certificate; give a PEM file, with BEGIN CERTIFICATE", file.display())
    })
}

fn recorded_token(url: &Url) -> Option<(SocketAddr, String)> {
    let mut addresses = url.socket_addrs(|| None).ok()?.into_iter().map(as_reached_locally);
    addresses.find_map(|address| Some((address, TokenRecord::find(address)?)))
}
