//! Opens a socket: resolves once, judges every address, and connects to one that was judged.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::net::{TcpStream, lookup_host};
use url::Host;
use wharfie_model::upstream::{CallError, CallFault};

use super::Peer;
use crate::{
    address::{Closed, Reach, judge},
    upstream::lines_that_allow,
};

/// How long one address is tried alone before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) async fn dial(peer: &Peer) -> Result<TcpStream, CallError> {
    let unreachable = |error| peer.error(CallFault::Connect, format!("cannot be reached: {error}"));
    let addresses = resolve(peer).await?;
    let own = if peer.endpoint.reach == Reach::Public { own_addresses().map_err(unreachable)? } else { Vec::new() };
    for address in &addresses {
        judge(address.ip(), peer.endpoint.reach, &own).map_err(|closed| prohibited(peer, closed))?;
    }
    let stream = first_to_accept(addresses).await.map_err(unreachable)?;
    stream.set_nodelay(true).map_err(unreachable)?;
    Ok(stream)
}

async fn resolve(peer: &Peer) -> Result<Vec<SocketAddr>, CallError> {
    let port = peer.endpoint.port;
    match &peer.endpoint.host {
        Host::Ipv4(address) => Ok(vec![(*address, port).into()]),
        Host::Ipv6(address) => Ok(vec![(*address, port).into()]),
        Host::Domain(name) => match lookup_host((name.as_str(), port)).await {
            Ok(addresses) => Ok(addresses.collect()),
            Err(error) => Err(peer.error(CallFault::Dns, format!("has a host name that does not resolve: {error}"))),
        },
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
        trying.extend(untried.next().map(TcpStream::connect));
        match tokio::time::timeout(HEAD_START, trying.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}
