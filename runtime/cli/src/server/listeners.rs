//! Opens the addresses that a server is reached at.

use std::{io, net::SocketAddr};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use wharfie_api::{Listener, Tls};

use super::settings;

/// With what each may buffer, this bounds the memory that strangers can take.
const PUBLIC_CONNECTIONS: usize = 2048;

pub struct Bound {
    pub listener: Listener,
    pub address: SocketAddr,
}

impl Bound {
    /// `flag` is the setting's name, for messages.
    pub async fn new(given: &settings::Listener, flag: &str) -> Result<Self> {
        let tls = given.tls.as_ref().map(|(chain, key)| Tls::load(chain, key)).transpose();
        let tls = tls.with_context(|| format!("cannot serve HTTPS on {flag}"))?;
        let socket = TcpListener::bind(&given.address).await.map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::AddrInUse => format!("stop what is using it, or choose another address with {flag}"),
                _ => format!("give {flag} an address of this machine and a port, like 127.0.0.1:7420 or 0.0.0.0:7420"),
            };
            anyhow!("cannot listen on {}: {error}; {remedy}", given.address)
        })?;
        Ok(Self { address: socket.local_addr()?, listener: Listener { socket, tls, most_connections: None } })
    }

    /// One for strangers, who get no more than half of the files that the process may open.
    pub async fn public(given: &settings::Listener) -> Result<Self> {
        let files = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files).ok());
        let mut bound = Self::new(given, "--public-listen").await?;
        bound.listener.most_connections = Some(PUBLIC_CONNECTIONS.min(files.unwrap_or(usize::MAX) / 2));
        Ok(bound)
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.listener.tls.is_some() { "https" } else { "http" }, self.address)
    }
}
