//! Counting requests by route. A route is a pattern, so no caller can make up a new label.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{MatchedPath, Request},
    http::{Method, StatusCode},
    routing::Route,
};
use futures_util::TryFutureExt;
use parking_lot::{Mutex, RwLock};
use tower::{Service, layer::layer_fn, service_fn};
use wharfie_model::usage::Durations;

/// The last stands for any that is not listed.
pub const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "other"];
pub const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

/// What one route has answered.
#[derive(Clone, Default)]
pub struct Answers {
    /// By method and class of status.
    pub counts: [[u64; CLASSES.len()]; METHODS.len()],
    /// Until the head of the response.
    pub durations: Durations,
}

#[derive(Clone, Default)]
pub struct Requests(Arc<RwLock<HashMap<String, Mutex<Answers>>>>);

impl Requests {
    /// Has the routes that `router` has so far counted.
    pub fn counted(&self, router: Router) -> Router {
        if !router.has_routes() {
            return router;
        }
        let requests = self.clone();
        router.route_layer(layer_fn(move |mut route: Route| {
            let requests = requests.clone();
            service_fn(move |request: Request| {
                let (requests, began) = (requests.clone(), Instant::now());
                let (path, method) = (request.extensions().get::<MatchedPath>().cloned(), place_of(request.method()));
                // A route is always ready.
                route.call(request).inspect_ok(move |response| {
                    let path = path.as_ref().map_or("", MatchedPath::as_str);
                    requests.note(path, method, response.status(), began.elapsed());
                })
            })
        }))
    }

    fn note(&self, path: &str, method: usize, status: StatusCode, took: Duration) {
        let add = |answers: &Mutex<Answers>| {
            let mut answers = answers.lock();
            answers.counts[method][usize::from(status.as_u16() / 100).min(CLASSES.len()) - 1] += 1;
            answers.durations.note(took);
        };
        if self.0.read().get(path).map(add).is_none() {
            add(self.0.write().entry(path.to_owned()).or_default());
        }
    }

    pub fn by_route(&self) -> BTreeMap<String, Answers> {
        self.0.read().iter().map(|(route, answers)| (route.clone(), answers.lock().clone())).collect()
    }
}

fn place_of(method: &Method) -> usize {
    METHODS.iter().position(|known| *known == method.as_str()).unwrap_or(METHODS.len() - 1)
}
