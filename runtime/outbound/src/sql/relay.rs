//! A tenant's way to its database.
//!
//! The driver would dial any address, and would set aside as much memory as a server says that its next message
//! takes. So the host dials and does TLS itself, and the driver gets a private socket and only what is within limits.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, time::Duration};

use sqlx::{
    ConnectOptions, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, copy, copy_buf,
        sink, split,
    },
    net::{UnixListener, UnixStream},
    sync::oneshot,
    time::sleep,
};
use tracing::{Dispatch, instrument::WithSubscriber};
use wharfie_model::{
    limits::{SQL_RESULT_BYTES, show_bytes},
    upstream::{CallError, CallFault},
};

use crate::{
    client::{Client, Peer, Protocol, dial},
    tenant::Tenant,
};

/// One exchange, as it is sent. Rows can take more room there than they count for.
const ANSWER_BYTES: u64 = 2 * SQL_RESULT_BYTES as u64;
/// All that comes before the session is ready, which the driver keeps.
const GREETING_BYTES: u64 = 64 << 10;
/// The protocol's SSLRequest: its length, and its code.
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const READY: u8 = b'Z';
const SETTING: u8 = b'S';
/// For the driver's last message to be passed on.
const FAREWELL: Duration = Duration::from_secs(1);

/// Dropping it ends a relay, even one that waits for a server which has stopped reading.
pub(super) type Tether = oneshot::Sender<()>;

pub(super) async fn connect(
    client: &Client,
    peer: &Peer,
    tenant: Option<&Tenant>,
    options: PgConnectOptions,
) -> sqlx::Result<(PgConnection, Tether)> {
    let failed = |error: CallError| sqlx::Error::Configuration(error.into());
    let (mut stream, mode) = (dial(peer, tenant).await.map_err(failed)?, options.get_ssl_mode());
    if matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return connect_over(stream, options).await;
    }
    stream.write_all(&ASK_FOR_TLS).await?;
    let protocol = match (stream.read_u8().await?, mode) {
        (b'S', PgSslMode::Prefer | PgSslMode::Require) => Protocol::UncheckedPostgres,
        (b'S', _) => Protocol::Postgres,
        (b'N', PgSslMode::Prefer) => return connect_over(stream, options).await,
        _ => return Err(failed(peer.error(CallFault::Tls, "does not offer PostgreSQL over TLS"))),
    };
    connect_over(client.tls.shake_hands(peer, stream, protocol).await.map_err(failed)?, options).await
}

async fn connect_over(
    server: impl AsyncRead + AsyncWrite + Send + 'static,
    options: PgConnectOptions,
) -> sqlx::Result<(PgConnection, Tether)> {
    let listen = || {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        io::Result::Ok((UnixListener::bind(folder.path().join(format!(".s.PGSQL.{}", options.get_port())))?, folder))
    };
    let (listener, folder) = listen().map_err(|error| {
        tracing::error!("tenants' SQL upstreams need a temporary folder; set TMPDIR to a writable one: {error}");
        io::Error::other("this node cannot make a socket for it")
    })?;
    let options = options.socket(folder.path()).ssl_mode(PgSslMode::Disable);
    let (tether, released) = oneshot::channel();
    let relaying = async {
        tokio::spawn(relay(listener.accept().await?.0, server, released));
        sqlx::Result::Ok(())
    };
    // The driver would copy the server's notices into the log.
    Ok((tokio::try_join!(options.connect().with_subscriber(Dispatch::none()), relaying)?.0, tether))
}

/// Runs until either end closes.
async fn relay(driver: UnixStream, server: impl AsyncRead + AsyncWrite, released: oneshot::Receiver<()>) {
    let ((mut from_driver, to_driver), (from_server, mut to_server)) = (driver.into_split(), split(server));
    let given_up = async {
        _ = released.await;
        sleep(FAREWELL).await;
    };
    tokio::select! {
        () = given_up => {}
        _ = copy(&mut from_driver, &mut to_server) => {}
        _ = pass_answers(from_server, to_driver) => {}
    }
}

/// Passes on the server's messages, and ends with an error of its own in place of one that is too much.
async fn pass_answers(server: impl AsyncRead + Unpin, driver: impl AsyncWrite + Unpin) -> io::Result<()> {
    let (mut server, mut driver) = (BufReader::new(server), BufWriter::new(driver));
    let (mut left, mut has_begun) = (GREETING_BYTES, false);
    loop {
        if server.buffer().len() < 5 {
            driver.flush().await?;
        }
        let (kind, length) = (server.read_u8().await?, server.read_u32().await?);
        let body = u64::from(length).checked_sub(4).ok_or(io::ErrorKind::InvalidData)?;
        let Some(rest) = left.checked_sub(length.into()) else { break };
        (left, has_begun) = if kind == READY { (ANSWER_BYTES, true) } else { (rest, has_begun) };
        // The driver would keep every one, and needs only the first few.
        if kind == SETTING && has_begun {
            copy_buf(&mut (&mut server).take(body), &mut sink()).await?;
            continue;
        }
        driver.write_u8(kind).await?;
        driver.write_u32(length).await?;
        match server.buffer().get(..body as usize) {
            Some(whole) => {
                driver.write_all(whole).await?;
                server.consume(body as usize);
            }
            None => _ = copy_buf(&mut (&mut server).take(body), &mut driver).await?,
        }
    }
    let limit = show_bytes(SQL_RESULT_BYTES);
    let fields = format!("SFATAL\0C54000\0Mthe answer is past the limit of {limit}; select less at a time\0\0");
    driver.write_u8(b'E').await?;
    driver.write_u32(fields.len() as u32 + 4).await?;
    driver.write_all(fields.as_bytes()).await?;
    driver.shutdown().await
}
