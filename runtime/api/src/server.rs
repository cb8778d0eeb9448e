//! Serving HTTP/1.1 connections: time-outs, refusals that reach their caller, and shutdown.

mod seats;
mod tls;

use std::{
    net::IpAddr,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    body::HttpBody,
    http::{HeaderValue, Request, header},
};
use futures_util::TryFutureExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tower::Service;

use self::seats::{Seat, Seats};
pub use self::tls::Tls;

/// How long a request's head may take, which is also how long an idle connection is kept. It is
/// above the minute that load balancers keep theirs, so that they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// What a stranger's connection may buffer, and so the largest head.
const PUBLIC_BUFFER_BYTES: usize = 96 << 10;
/// How long a client may take none of a reply, which stays in memory until it is sent.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the rest of a refused body is read and dropped, and the silence that ends that early.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_SILENCE: Duration = Duration::from_secs(2);
/// How long requests in flight get at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);

/// A socket that is ready to be served.
pub struct Listener {
    /// The socket.
    pub socket: TcpListener,
    /// Makes it speak HTTPS.
    pub tls: Option<Tls>,
    /// For one that strangers reach, how many connections it may have open.
    pub most_connections: Option<usize>,
}

/// Marks a request that came over HTTPS.
#[derive(Clone)]
pub struct OverTls;

/// The address that a request's connection came from. Every request has it as an extension.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub IpAddr);

/// What all of a listener's connections have in common.
#[derive(Clone)]
struct Terms {
    router: Router,
    tls: Option<Tls>,
    is_public: bool,
    write_timeout: Duration,
}

/// Serves `router` until `shutdown` resolves; then accepts no more, closes idle connections, and
/// returns once the requests in flight are answered, or after 30 seconds.
pub async fn serve(listener: Listener, router: Router, shutdown: impl Future<Output = ()>) {
    let Listener { mut socket, tls, most_connections } = listener;
    let _renewals = tls.clone().map(|tls| AbortOnDropHandle::new(tokio::spawn(tls.follow_renewals())));
    let terms = Terms { router, tls, is_public: most_connections.is_some(), write_timeout: WRITE_TIMEOUT };
    let (connections, mut seats) = (TaskTracker::new(), Seats::new(most_connections.unwrap_or(usize::MAX)));
    let accept = async {
        loop {
            // This `accept` waits out errors, such as a lack of file descriptors.
            let (stream, from) = axum::serve::Listener::accept(&mut socket).await;
            connections.spawn(greet(stream, Peer(from.ip().to_canonical()), terms.clone(), seats.take().await));
        }
    };
    tokio::select! {
        _ = accept => {}
        () = shutdown => {}
    }
    drop(socket);
    seats.close();
    connections.close();
    if timeout(SHUTDOWN_GRACE, connections.wait()).await.is_err() {
        tracing::warn!(connections = connections.len(), "stopping with requests unanswered");
    }
}

async fn greet(stream: TcpStream, peer: Peer, terms: Terms, seat: Seat) {
    // It fails only on a connection that is already gone.
    stream.set_nodelay(true).ok();
    let Some(tls) = &terms.tls else { return converse(stream, peer, &terms, &seat.closing).await };
    let secured = async {
        match seat.closing.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, tls.acceptor.accept(stream))).await {
            Some(Ok(Ok(stream))) => converse(stream, peer, &terms, &seat.closing).await,
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => {}
        }
    };
    Box::pin(secured).await;
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    terms: &Terms,
    stopping: &CancellationToken,
) {
    let (has_begun, refused_body) = (&AtomicBool::new(false), &AtomicBool::new(false));
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        has_begun.store(true, Relaxed);
        if terms.tls.is_some() {
            request.extensions_mut().insert(OverTls);
        }
        let has_body = !request.body().is_end_stream();
        terms.router.clone().call(request).map_ok(move |mut response| {
            // The body may be unread. Saying so keeps a client from sending its next request here.
            if has_body && response.status().as_u16() >= 400 {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                refused_body.store(true, Relaxed);
            }
            response
        })
    });
    let ending = {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
        if terms.is_public {
            http.max_buf_size(PUBLIC_BUFFER_BYTES);
        }
        let mut impatient = pin!(TimeoutWriter::new(&mut stream));
        impatient.as_mut().set_timeout_pinned(Some(terms.write_timeout));
        let mut connection = pin!(http.serve_connection(TokioIo::new(impatient), service));
        match stopping.run_until_cancelled(connection.as_mut()).await {
            Some(ending) => ending,
            // Hyper would wait for the rest of a first head, which a stranger need never send.
            None if !has_begun.load(Relaxed) => return,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if refused_body.load(Relaxed) || ending.is_err_and(|error| error.is_parse()) {
        stopping.run_until_cancelled(timeout(LINGER, linger(stream))).await;
    }
}

/// Drops what the client is still sending. Closing on unread bytes would reset the connection, and
/// the client would see that in place of the answer.
async fn linger(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    stream.shutdown().await.ok();
    let mut scrap = vec![0; 64 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, stream.read(&mut scrap)).await {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_client_that_stops_reading_its_reply_is_cut_off() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
        let (stream, _) = listener.accept().await.unwrap();
        let router = Router::new().fallback(async || vec![0_u8; 64 << 20]);
        let terms = Terms { router, tls: None, is_public: false, write_timeout: Duration::from_millis(50) };
        assert!(
            timeout(HEAD_TIMEOUT / 2, converse(stream, Peer([127, 0, 0, 1].into()), &terms, &CancellationToken::new()))
                .await
                .is_ok()
        );
    }

    #[tokio::test]
    async fn a_full_listener_closes_its_oldest_idle_connection_for_a_new_caller() {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let listener = Listener { socket, tls: None, most_connections: Some(2) };
        let _serving = AbortOnDropHandle::new(tokio::spawn(serve(listener, Router::new(), std::future::pending())));
        let send = async |text: &str| {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(text.as_bytes()).await.unwrap();
            client
        };
        let (mut oldest, _next) = (send("GET / HT").await, send("GET / HT").await);
        let mut newest = send("GET / HTTP/1.1\r\nHost: x\r\n\r\n").await;
        let answered = timeout(HEAD_TIMEOUT / 2, newest.read_u8()).await;
        assert_eq!(answered.unwrap().unwrap(), b'H');
        assert!(timeout(HEAD_TIMEOUT / 2, oldest.read_u8()).await.unwrap().is_err());
    }
}
