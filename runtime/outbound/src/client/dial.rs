//! Opens a socket: resolves once, judges every address, and connects to one that was judged.

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{net::TcpStream, task::spawn_blocking};
use url::Host;
use wharfie_model::upstream::{CallError, CallFault};

use super::Peer;
use crate::{
    address::{Closed, Reach, judge},
    tenant::Tenant,
    upstream::lines_that_allow,
};

/// How long one address is tried alone before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MOST_AT_ONCE: usize = 4;

pub(crate) async fn dial(peer: &Peer, tenant: Option<&Tenant>) -> Result<TcpStream, CallError> {
    let unreachable = |error| peer.error(CallFault::Connect, format!("cannot be reached: {error}"));
    let (resolved, reach) = (resolve(peer, tenant).await, peer.endpoint.reach);
    let own =
        if reach == Reach::Public || tenant.is_some() { own_addresses().map_err(unreachable)? } else { Vec::new() };
    let addresses = match tenant {
        Some(tenant) => {
            let mut addresses = resolved.unwrap_or_default();
            addresses.retain(|address| tenant.bounds().judge(address.ip(), reach, &own).is_ok());
            Some(addresses).filter(|open| !open.is_empty()).ok_or_else(|| out_of_bounds(peer, tenant))?
        }
        None => {
            let addresses = resolved.map_err(|error| {
                peer.error(CallFault::Dns, format!("has a host name that does not resolve: {error}"))
            })?;
            for address in &addresses {
                judge(address.ip(), reach, &own).map_err(|closed| prohibited(peer, closed))?;
            }
            addresses
        }
    };
    let stream = first_to_accept(addresses).await.map_err(unreachable)?;
    stream.set_nodelay(true).map_err(unreachable)?;
    Ok(stream)
}

async fn resolve(peer: &Peer, tenant: Option<&Tenant>) -> io::Result<Vec<SocketAddr>> {
    let port = peer.endpoint.port;
    let name = match &peer.endpoint.host {
        Host::Ipv4(address) => return Ok(vec![(*address, port).into()]),
        Host::Ipv6(address) => return Ok(vec![(*address, port).into()]),
        Host::Domain(name) => name.clone(),
    };
    let turn = match tenant {
        Some(tenant) => Some(tenant.lookups.clone().acquire_owned().await.map_err(io::Error::other)?),
        None => None,
    };
    let look_up = move || {
        let _turn = turn;
        (name, port).to_socket_addrs().map(Vec::from_iter)
    };
    spawn_blocking(look_up).await?
}

/// The same whether a name is private or unknown, so that a tenant cannot learn the private network's names.
fn out_of_bounds(peer: &Peer, tenant: &Tenant) -> CallError {
    let open = match peer.endpoint.reach {
        Reach::Named => tenant.bounds().addresses(),
        Reach::Public => "a public address, and a wildcard reaches no other".into(),
    };
    match peer.endpoint.host {
        Host::Domain(_) => peer.error(CallFault::Dns, format!("has a host name that does not resolve to {open}")),
        _ => peer.error(CallFault::Prohibited, format!("is not at {open}")),
    }
}

fn own_addresses() -> io::Result<Vec<IpAddr>> {
    let unlisted = |error| io::Error::other(format!("this machine's own addresses cannot be listed: {error}"));
    Ok(if_addrs::get_if_addrs().map_err(unlisted)?.iter().map(if_addrs::Interface::ip).collect())
}

/// The address is left out, so that a guest cannot read the private network's DNS.
fn prohibited(peer: &Peer, closed: Closed) -> CallError {
    let predicate = match closed {
        Closed::Metadata => "is at a cloud's metadata address, which no call may reach".into(),
        Closed::NotPublic => format!(
            "is not at a public address, and a wildcard reaches no other; to name it outright, add to the manifest:\n{}",
            lines_that_allow("internal", peer.origin.as_deref().unwrap_or_default())
        ),
    };
    peer.error(CallFault::Prohibited, predicate)
}

async fn first_to_accept(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut untried, mut trying) = (addresses.into_iter(), FuturesUnordered::new());
    let mut failure = io::Error::other("its host has no address");
    loop {
        if trying.len() < MOST_AT_ONCE {
            trying.extend(untried.next().map(TcpStream::connect));
        }
        match tokio::time::timeout(HEAD_START, trying.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}
