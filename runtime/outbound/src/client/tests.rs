//! What only a server that is scripted byte by byte can show.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use http::Method;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    join,
    net::{TcpListener, TcpStream},
};

use super::*;
use crate::address::Reach;

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

struct Rig {
    client: Client,
    listener: TcpListener,
    url: Url,
}

impl Rig {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        Self { client: Client::new(&Settings::default()).unwrap(), listener, url }
    }

    async fn send(&self, method: Method, body: CallBody) -> Result<Response<Download>, CallError> {
        let peer = Peer {
            endpoint: Endpoint::of(&self.url, None, Reach::Named),
            title: "it".into(),
            origin: None,
            section: None,
            timeout: Duration::from_secs(60),
            max_response: 1 << 20,
        };
        let request = Request::builder().method(method).body(body).unwrap();
        self.client.send(Arc::new(peer), &self.url, request, Timeouts::default()).await
    }

    async fn accept(&self) -> TcpStream {
        self.listener.accept().await.unwrap().0
    }

    /// Accepts a connection and answers one request on it.
    async fn answer_anew(&self) -> TcpStream {
        let mut socket = self.accept().await;
        answer(&mut socket, OK).await;
        socket
    }
}

/// Reads a request's head, which it gives, and writes `response`.
async fn answer(socket: &mut TcpStream, response: &str) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap().into());
    }
    socket.write_all(response.as_bytes()).await.unwrap();
    head
}

/// A body that does not tell its length, like a guest's.
fn streamed(pieces: impl Stream<Item = Result<Vec<u8>, CallError>> + Send + 'static) -> CallBody {
    StreamBody::new(pieces.map(|piece| piece.map(|bytes| Frame::data(bytes.into())))).boxed_unsync()
}

#[tokio::test]
async fn a_connection_is_kept_whether_its_response_is_dropped_or_read_just_to_its_length() {
    let rig = Rig::new().await;
    let (first, mut socket) = join!(rig.send(Method::GET, CallBody::default()), rig.answer_anew());
    drop(first);
    let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    for (text, is_read) in [(OK, true), (chunked, false), (chunked, true), (OK, false), (OK, true)] {
        let (response, head) = join!(rig.send(Method::DELETE, streamed(stream::empty())), answer(&mut socket, text));
        assert!(!head.contains("chunked"), "{head}");
        if is_read {
            assert_eq!(response.unwrap().frame().await.unwrap().unwrap().into_data().unwrap(), "ok");
        }
    }
}

#[tokio::test]
async fn when_a_kept_connection_closes_under_a_call_only_a_repeatable_one_is_sent_again() {
    let rig = Rig::new().await;
    let (first, socket) = join!(rig.send(Method::GET, CallBody::default()), rig.answer_anew());
    drop(first);
    let hang_up = async |mut socket| _ = answer(&mut socket, "").await;
    let (repeated, socket) = join!(rig.send(Method::GET, CallBody::default()), async {
        hang_up(socket).await;
        rig.answer_anew().await
    });
    assert_eq!(repeated.map(|response| response.status()), Ok(StatusCode::OK));
    let (post, ()) = join!(rig.send(Method::POST, CallBody::default()), hang_up(socket));
    assert_eq!(post.err().unwrap().kind, CallFault::Broken);
}

#[tokio::test]
async fn a_body_that_fails_is_never_ended_as_if_it_were_whole() {
    let rig = Rig::new().await;
    let fault = CallError { kind: CallFault::Invalid, message: "the guest trapped".into() };
    let body = streamed(stream::iter([Ok(vec![b'x'; 1 << 20]), Err(fault.clone())]));
    let mut received = String::new();
    let (failure, _) =
        join!(rig.send(Method::POST, body), async { rig.accept().await.read_to_string(&mut received).await });
    assert_eq!(failure.err(), Some(fault));
    assert!(received.contains("transfer-encoding: chunked") && !received.ends_with("0\r\n\r\n"));
}
