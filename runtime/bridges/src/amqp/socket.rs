//! Puts [`frames::mend`] between a broker and the client library, which takes its type of socket from its runtime.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd},
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use async_rs::{
    Runtime, Tokio,
    traits::{Executor, Reactor, RuntimeKit},
    util::Task,
};
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::{Stream, TryFutureExt};
use lapin::{
    Connection, ConnectionProperties,
    tcp::{AMQPUriTcpExt, AsyncTcpStream, OwnedTLSConfig},
    uri::AMQPUri,
};

use super::frames;

pub(super) async fn connect(
    uri: AMQPUri,
    properties: ConnectionProperties,
    tls: OwnedTLSConfig,
) -> lapin::Result<Connection> {
    // TLS lies beneath the mending, so to the library every socket is a plain one.
    let dial = async move |uri: AMQPUri, _| {
        let inner = uri.connect_with_config_async(tls.as_ref(), &Runtime::tokio_current()).await?;
        Ok(AsyncTcpStream::Plain(Socket::over(inner)))
    };
    Connection::connector(uri, Runtime::new(Kit(Tokio::current())), dial, properties).await
}

type Inner = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

struct Socket {
    inner: Inner,
    /// The start of a frame whose end has not come.
    partial: Vec<u8>,
    mended: io::Cursor<Vec<u8>>,
}

impl Socket {
    fn over(inner: Inner) -> Self {
        Self { inner, partial: Vec::new(), mended: io::Cursor::default() }
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let Self { inner, partial, mended } = self.get_mut();
        loop {
            if let count @ 1.. = mended.read(buffer)? {
                return Poll::Ready(Ok(count));
            }
            let count = ready!(Pin::new(&mut *inner).poll_read(context, buffer))?;
            if count == 0 {
                return Poll::Ready(Ok(0));
            }
            partial.extend_from_slice(&buffer[..count]);
            mended.get_mut().clear();
            mended.set_position(0);
            let used = frames::mend(partial, mended.get_mut())?;
            partial.drain(..used);
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_close(context)
    }
}

/// Tokio, but for its type of socket.
#[derive(Clone, Debug)]
struct Kit(Tokio);

impl RuntimeKit for Kit {}

impl Executor for Kit {
    type Task<T: Send + 'static> = <Tokio as Executor>::Task<T>;

    fn block_on<T, F: Future<Output = T>>(&self, work: F) -> T {
        self.0.block_on(work)
    }

    fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(&self, work: F) -> Task<Self::Task<T>> {
        self.0.spawn(work)
    }

    fn spawn_blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(&self, work: F) -> Task<Self::Task<T>> {
        self.0.spawn_blocking(work)
    }
}

impl Reactor for Kit {
    type TcpStream = Socket;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H: Read + Write + AsFd + AsRawFd + Send + 'static>(
        &self,
        socket: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        self.0.register(socket)
    }

    fn sleep(&self, length: Duration) -> Self::Sleep {
        self.0.sleep(length)
    }

    fn interval(&self, length: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(length)
    }

    fn tcp_connect_addr(&self, address: SocketAddr) -> impl Future<Output = io::Result<Socket>> + Send + 'static {
        self.0.tcp_connect_addr(address).map_ok(|plain| Socket::over(AsyncTcpStream::Plain(plain)))
    }
}
