//! Serving HTTP/1.1 connections: time-outs, refusals that reach their caller, and shutdown.

use std::{
    io,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    body::HttpBody,
    http::{HeaderValue, Request, header},
    serve::Listener,
};
use futures_util::TryFutureExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::Service;

/// How long a request's head may take, which is also how long an idle connection is kept. It is
/// above the minute that load balancers keep theirs, so that they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a client may take none of a reply, which stays in memory until it is sent.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the rest of a refused body is read and dropped, and the silence that ends that early.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_SILENCE: Duration = Duration::from_secs(2);
/// How long requests in flight get at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);

/// Serves `router` until `shutdown` resolves; then accepts no more, closes idle connections, and
/// returns once the requests in flight are answered, or after 30 seconds.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let (connections, stopping) = (TaskTracker::new(), CancellationToken::new());
    let mut shutdown = pin!(shutdown);
    loop {
        // This `accept` waits out errors, such as a lack of file descriptors.
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut shutdown => break,
        };
        connections.spawn(converse(stream, router.clone(), stopping.child_token(), WRITE_TIMEOUT));
    }
    drop(listener);
    stopping.cancel();
    connections.close();
    if timeout(SHUTDOWN_GRACE, connections.wait()).await.is_err() {
        tracing::warn!(connections = connections.len(), "stopping with requests unanswered");
    }
    Ok(())
}

async fn converse(mut stream: TcpStream, router: Router, stopping: CancellationToken, write_timeout: Duration) {
    // It fails only on a connection that is already gone.
    stream.set_nodelay(true).ok();
    let refused_body = &AtomicBool::new(false);
    let service = service_fn(|request: Request<Incoming>| {
        let has_body = !request.body().is_end_stream();
        router.clone().call(request).map_ok(move |mut response| {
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
        let mut impatient = pin!(TimeoutWriter::new(&mut stream));
        impatient.as_mut().set_timeout_pinned(Some(write_timeout));
        let mut connection = pin!(http.serve_connection(TokioIo::new(impatient), service));
        match stopping.run_until_cancelled(connection.as_mut()).await {
            Some(ending) => ending,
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
async fn linger(mut stream: TcpStream) {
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
        let conversation = converse(stream, router, CancellationToken::new(), Duration::from_millis(50));
        assert!(timeout(HEAD_TIMEOUT / 2, conversation).await.is_ok());
    }
}
