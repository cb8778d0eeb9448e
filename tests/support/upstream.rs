//! A mock upstream on loopback, which records its requests and counts its connections.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    Router,
    body::{Bytes, to_bytes},
    extract::Request,
    response::IntoResponse,
    serve::ListenerExt,
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// A request, with its whole body.
pub type Received = axum::http::Request<Bytes>;

/// Stops when it is dropped.
pub struct MockUpstream {
    /// Like `http://127.0.0.1:PORT`.
    pub url: String,
    requests: Arc<Mutex<Vec<Received>>>,
    connections: Arc<AtomicUsize>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl MockUpstream {
    /// Serves whatever `answer` gives for each request.
    pub async fn start<F>(answer: impl Fn(Received) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, connections) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicUsize>::default());
        let (seen, count) = (requests.clone(), connections.clone());
        let router = Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let request = Received::from_parts(head, to_bytes(body, usize::MAX).await.unwrap());
            seen.lock().unwrap().push(request.clone());
            answer(request).await.into_response()
        });
        let listener = listener.tap_io(move |_| _ = count.fetch_add(1, Relaxed));
        let serving = tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, requests, connections, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The requests so far, in order.
    pub fn requests(&self) -> Vec<Received> {
        self.requests.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }
}
