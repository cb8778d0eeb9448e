//! A download that its client has stopped reading.

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
};

use super::Api;

pub struct Stalled {
    pub status: u16,
    body: BufReader<TcpStream>,
}

impl Stalled {
    /// More than the buffers on the way hold.
    pub const LENGTH: usize = 16 << 20;

    /// Sends a GET, and reads only the head of its reply.
    pub async fn get(api: &Api, path: &str) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        // Left to itself, the kernel may grow this to hold the whole body.
        socket.set_recv_buffer_size(128 << 10).unwrap();
        let mut stream = socket.connect(api.url.trim_start_matches("http://").parse().unwrap()).await.unwrap();
        // In HTTP/1.0 the body is simply what follows the head.
        let request = format!("GET {}{path} HTTP/1.0\r\nAuthorization: Bearer {}\r\n\r\n", api.prefix, api.token);
        stream.write_all(request.as_bytes()).await.unwrap();
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(body.read_line(&mut head).await.unwrap(), 0, "{head}");
        }
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), body }
    }

    pub async fn finish(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).await.unwrap();
        bytes
    }
}
