//! A port that stays a test's own while nothing listens on it.

use std::net::SocketAddr;

use tokio::net::TcpSocket;

/// Refuses connections until a server that is told its address listens on it.
pub struct Port {
    pub address: SocketAddr,
    /// While this is bound, the system gives the port to nobody who asks for any free one.
    _keeper: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        // Other systems would keep the server out as well.
        Self { address: socket.local_addr().unwrap(), _keeper: cfg!(target_os = "linux").then_some(socket) }
    }
}
