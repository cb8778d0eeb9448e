//! The brokers that the operator names, and connections to them. No error here shows a URL.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use lapin::{
    Channel, Connection, ConnectionProperties, ErrorKind, protocol::constants::REPLY_SUCCESS, tcp::OwnedTLSConfig,
    types::ShortString, uri::AMQPUri,
};
use tokio::time::timeout;
use wharfie_model::{BadInput, name::Name};

const HEARTBEAT_SECONDS: u16 = 20;
const OPEN_TIME: Duration = Duration::from_secs(30);
/// The broker's answer comes behind every message that it has sent ahead, and to give up early would
/// leave those to pile up in the client. Heartbeats find a dead broker sooner than this.
const CLOSE_TIME: Duration = Duration::from_secs(300);

/// Where a broker is, and how to sign in to it.
pub struct Broker {
    uri: AMQPUri,
    extra_cas: Option<String>,
}

impl Broker {
    /// `extra_cas` is PEM text: authorities to trust beside the system's.
    pub fn new(url: &str, extra_cas: Option<String>) -> Result<Self, BadInput> {
        let mut uri: AMQPUri = url.parse().map_err(|cause| {
            BadInput::Invalid(format!(
                "its URL cannot be read ({cause}); write it like amqps://USER:PASSWORD@HOST/VHOST, with each part \
                 percent-encoded"
            ))
        })?;
        // A final slash is meant as the default virtual host, and not as one with an empty name.
        if uri.vhost.is_empty() {
            uri.vhost.push('/');
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        Ok(Self { uri, extra_cas })
    }

    async fn connect(&self, title: &str) -> lapin::Result<Link> {
        let properties = ConnectionProperties::default().with_connection_name(format!("wharfie {title}").into());
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.extra_cas.clone() };
        let connection = super::socket::connect(self.uri.clone(), properties, tls).await?;
        Ok(Link { channel: connection.create_channel().await?, connection })
    }
}

#[derive(Clone)]
pub(super) struct Brokers(Arc<BTreeMap<Name, Broker>>);

impl Brokers {
    pub fn new(brokers: BTreeMap<Name, Broker>) -> Self {
        Self(Arc::new(brokers))
    }

    /// Connects under `title`, and has `prepare` make the channel ready to `act`.
    pub async fn open<T, F: Future<Output = lapin::Result<T>>>(
        &self,
        name: &Name,
        title: &str,
        act: &str,
        prepare: impl FnOnce(Channel) -> F,
    ) -> Result<(Link, T), String> {
        let unknown = || format!("this node's settings have no broker \"{name}\"; add it, and restart the node");
        let broker = self.0.get(name).ok_or_else(unknown)?;
        let opening = async {
            let failed = |act: &str, error| format!("cannot {act} broker \"{name}\": {}", explain(&error));
            let link = broker.connect(title).await.map_err(|error| failed("connect to", error))?;
            let prepared = prepare(link.channel.clone()).await.map_err(|error| failed(act, error))?;
            Ok((link, prepared))
        };
        let late = |_| Err(format!("broker \"{name}\" did not answer within {} s", OPEN_TIME.as_secs()));
        timeout(OPEN_TIME, Box::pin(opening)).await.unwrap_or_else(late)
    }
}

/// A connection and its one channel. Dropping it closes them.
pub(super) struct Link {
    pub channel: Channel,
    connection: Connection,
}

impl Link {
    pub fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    /// Whether the broker has stopped reading, for lack of memory or disk.
    pub fn is_blocked(&self) -> bool {
        self.connection.status().blocked()
    }

    /// Returns once the broker has taken every acknowledgement, and has the other messages back.
    pub async fn close(&self) {
        let closing = async {
            // A connection that closes first may take its channel's last acknowledgements with it.
            _ = self.channel.close(REPLY_SUCCESS, ShortString::default()).await;
            self.connection.close(REPLY_SUCCESS, ShortString::default()).await
        };
        _ = timeout(CLOSE_TIME, closing).await;
    }
}

/// The cause of an error, in the broker's own words if it gave any.
pub(super) fn explain(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => refusal.get_message().as_str().replace(char::is_control, " "),
        ErrorKind::IOError(cause) => cause.to_string(),
        ErrorKind::InvalidChannelState(..) | ErrorKind::InvalidConnectionState(_) => "the connection is closed".into(),
        _ => error.to_string(),
    }
}
