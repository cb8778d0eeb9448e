//! A tenant's way to its database.
//!
//! The driver would dial any address, and would set aside as much memory as a server says that its next message
//! takes. So the host dials and does TLS itself, and the driver gets a private socket and only what is within limits.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, sync::Arc, time::Duration};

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
    sync::{Semaphore, oneshot},
    time::sleep,
};
use tracing::{Dispatch, instrument::WithSubscriber};
use wharfie_model::upstream::{CallError, CallFault};

use super::allowance::{Allowance, Handling};
use crate::{
    client::{Client, Peer, Protocol, dial},
    tenant::Tenant,
};

/// The protocol's SSLRequest: its length, and its code.
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const ERROR: u8 = b'E';
/// For the driver's last message to be passed on.
const FAREWELL: Duration = Duration::from_secs(1);

/// Dropping it ends a relay, even one that waits for a server which has stopped reading.
pub(super) type Tether = oneshot::Sender<()>;

pub(super) async fn connect(
    client: &Client,
    peer: &Peer,
    tenant: &Tenant,
    options: PgConnectOptions,
) -> sqlx::Result<(PgConnection, Tether)> {
    let failed = |error: CallError| sqlx::Error::Configuration(error.into());
    let (mut stream, mode) = (dial(peer, Some(tenant)).await.map_err(failed)?, options.get_ssl_mode());
    if matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return connect_over(stream, options, tenant).await;
    }
    stream.write_all(&ASK_FOR_TLS).await?;
    let protocol = match (stream.read_u8().await?, mode) {
        (b'S', PgSslMode::Prefer | PgSslMode::Require) => Protocol::UncheckedPostgres,
        (b'S', _) => Protocol::Postgres,
        (b'N', PgSslMode::Prefer) => return connect_over(stream, options, tenant).await,
        _ => return Err(failed(peer.error(CallFault::Tls, "does not offer PostgreSQL over TLS"))),
    };
    connect_over(client.tls.shake_hands(peer, stream, protocol).await.map_err(failed)?, options, tenant).await
}

async fn connect_over(
    server: impl AsyncRead + AsyncWrite + Send + 'static,
    options: PgConnectOptions,
    tenant: &Tenant,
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
        tokio::spawn(relay(listener.accept().await?.0, server, tenant.large_answers.clone(), released));
        sqlx::Result::Ok(())
    };
    // The driver would copy the server's notices into the log.
    Ok((tokio::try_join!(options.connect().with_subscriber(Dispatch::none()), relaying)?.0, tether))
}

/// Runs until either end closes.
async fn relay(
    driver: UnixStream,
    server: impl AsyncRead + AsyncWrite,
    turns: Arc<Semaphore>,
    released: oneshot::Receiver<()>,
) {
    let ((mut from_driver, to_driver), (from_server, mut to_server)) = (driver.into_split(), split(server));
    let given_up = async {
        _ = released.await;
        sleep(FAREWELL).await;
    };
    tokio::select! {
        () = given_up => {}
        _ = copy(&mut from_driver, &mut to_server) => {}
        _ = pass_answers(from_server, to_driver, &turns) => {}
    }
}

/// Passes on the server's messages, and ends with an error of its own in place of one that is too much. A large
/// answer is left with the server until it has one of the tenant's `turns`.
async fn pass_answers(
    server: impl AsyncRead + Unpin,
    driver: impl AsyncWrite + Unpin,
    turns: &Semaphore,
) -> io::Result<()> {
    let (mut server, mut driver) = (BufReader::new(server), BufWriter::new(driver));
    let (mut allowance, mut turn) = (Allowance::new(), None);
    let excess = loop {
        if server.buffer().len() < 5 {
            driver.flush().await?;
        }
        let (kind, length) = (server.read_u8().await?, server.read_u32().await?);
        let body = u64::from(length).checked_sub(4).ok_or(io::ErrorKind::InvalidData)?;
        let handling = allowance.admit(kind, length.into());
        if handling.is_err() || !allowance.is_large() {
            turn = None;
        } else if turn.is_none() {
            turn = turns.acquire().await.ok();
        }
        match handling {
            Err(excess) => break excess,
            Ok(Handling::Drop) => _ = copy_buf(&mut (&mut server).take(body), &mut sink()).await?,
            Ok(Handling::Inspect) => {
                let mut whole = vec![0; body as usize];
                server.read_exact(&mut whole).await?;
                if let Err(excess) = allowance.inspect(kind, &whole) {
                    break excess;
                }
                send(&mut driver, kind, &whole).await?;
            }
            Ok(Handling::Pass) => match server.buffer().get(..body as usize) {
                Some(whole) => {
                    send(&mut driver, kind, whole).await?;
                    server.consume(body as usize);
                }
                None => {
                    driver.write_u8(kind).await?;
                    driver.write_u32(length).await?;
                    copy_buf(&mut (&mut server).take(body), &mut driver).await?;
                }
            },
        }
    };
    let (code, cause) = excess.told();
    send(&mut driver, ERROR, format!("SFATAL\0C{code}\0M{cause}\0\0").as_bytes()).await?;
    driver.shutdown().await
}

async fn send(driver: &mut (impl AsyncWrite + Unpin), kind: u8, body: &[u8]) -> io::Result<()> {
    driver.write_u8(kind).await?;
    driver.write_u32(body.len() as u32 + 4).await?;
    driver.write_all(body).await
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_a_large_answer_waits_for_a_turn_which_it_then_gives_back() {
        for (row_bytes, needs_turn) in [(1 << 10, false), (2 << 20, true)] {
            let mut answers = Vec::new();
            for (kind, body) in [(b'Z', vec![b'I']), (b'D', vec![0; row_bytes]), (b'Z', vec![b'I'])] {
                send(&mut answers, kind, &body).await.unwrap();
            }
            let turns = Semaphore::new(0);
            let pass = || pass_answers(&answers[..], sink(), &turns);
            assert_eq!(tokio::task::unconstrained(pass()).now_or_never().is_none(), needs_turn);

            turns.add_permits(1);
            // The session stays open after its answer.
            let (_server, rest) = tokio::io::duplex(1);
            let mut passed = Vec::new();
            let mut open = Box::pin(pass_answers(answers.as_slice().chain(rest), &mut passed, &turns));
            assert!(tokio::task::unconstrained(&mut open).now_or_never().is_none());
            assert_eq!(turns.available_permits(), 1);
            drop(open);
            assert!(passed == answers);
        }
    }
}
