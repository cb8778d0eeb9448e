//! Sending a queue's jobs to Camunda, as messages or as new process instances. The queue does the retrying.

mod event;
mod route;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_engine::{Engine, HealthBoard, Loan, Worker};
use wharfie_model::{
    attempt::Outcome,
    change::Effects,
    job::{Body, Job},
    name::Name,
};

use self::route::Target;
pub(super) use self::route::{Route, RouteSection};
use super::{
    BRIDGE,
    client::{Client, Error, Key, Refusal},
};

const PAUSE_UNDER_BACK_PRESSURE: Duration = Duration::from_secs(1);

pub(super) struct Inbound {
    pub engine: Engine,
    client: Option<Client>,
    /// By name. A queue's senders before and after a deploy share its place.
    parts: Mutex<BTreeMap<String, Weak<Part>>>,
}

/// A queue's place on the health board, for as long as it is consumed.
struct Part {
    health: HealthBoard,
    name: String,
}

/// Sends the jobs of one queue.
pub(super) struct Sender {
    client: Client,
    route: Route,
    part: Arc<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Published {
    message_key: Key,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Started {
    process_instance_key: Key,
}

impl Inbound {
    pub fn new(engine: &Engine, client: Option<Client>) -> Self {
        Self { engine: engine.clone(), client, parts: Mutex::default() }
    }

    /// There is none on a node without a cluster, which leaves the jobs to the others.
    pub fn sender(&self, worker: &Worker, queue: &Name, route: Route) -> Option<Arc<Sender>> {
        let (health, name) = (self.engine.bridges.health.clone(), format!("{}: queue {queue}", worker.manifest.name));
        let Some(client) = self.client.clone() else {
            health.report(
                BRIDGE,
                "queues",
                Some("this node knows no cluster; set CAMUNDA_REST_ADDRESS, and restart it".into()),
            );
            return None;
        };
        let mut parts = self.parts.lock();
        parts.retain(|_, part| part.strong_count() > 0);
        let part = parts.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            health.report(BRIDGE, &name, None);
            Arc::new(Part { health, name: name.clone() })
        });
        parts.insert(name, Arc::downgrade(&part));
        Some(Arc::new(Sender { client, route, part }))
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.health.forget(BRIDGE, &self.name);
    }
}

impl Sender {
    pub async fn send(self: Arc<Self>, loan: Loan) -> (Outcome, Effects) {
        let job = &loan.job.job;
        let (kind, outcome) = match self.request_for(job) {
            Ok(Some(request)) => self.conclude(self.call(request).await),
            Ok(None) if self.route.consume_unmatched => ("unmatched", done(&json!({"matched": false}))),
            Ok(None) => ("unmatched", Outcome::Fatal("the queue's `condition` is not met".into())),
            Err(cause) => ("rejected", Outcome::Fatal(cause)),
        };
        let detail = outcome.recorded_as().1.map_or_else(|| job.id.to_string(), |cause| format!("{}: {cause}", job.id));
        self.part.health.record(BRIDGE, &self.part.name, kind, 1, detail);
        (outcome, Effects::default())
    }

    fn request_for(&self, job: &Job) -> Result<Option<Value>, String> {
        self.route.request(&event::of(job)?, job.id, self.client.tenant.as_deref())
    }

    async fn call(&self, request: Value) -> Result<(&'static str, Value), Error> {
        let answer = match self.route.target {
            Target::Message { .. } => (self.client.post(&["messages", "publication"], request).await)
                .map(|Published { message_key }| ("published", json!({"message_key": message_key}))),
            Target::Process { .. } => {
                (self.client.post(&["process-instances"], request).await).map(|Started { process_instance_key }| {
                    ("started", json!({"process_instance_key": process_instance_key}))
                })
            }
        };
        match answer {
            Err(Error { kind: Refusal::Conflict, .. }) if self.route.has_id() => {
                Ok(("duplicate", json!({"duplicate": true})))
            }
            answer => answer,
        }
    }

    fn conclude(&self, answer: Result<(&'static str, Value), Error>) -> (&'static str, Outcome) {
        // A request that is unfit says nothing against the cluster.
        let trouble = answer.as_ref().err().filter(|error| error.kind != Refusal::Unfit).map(Error::to_string);
        self.part.health.report(BRIDGE, &self.part.name, trouble);
        match answer {
            Ok((kind, result)) => (kind, done(&result)),
            Err(Error { kind: Refusal::Unfit, cause }) => ("rejected", Outcome::Fatal(cause)),
            Err(Error { kind: Refusal::BackPressure, cause }) => {
                ("put off", Outcome::Throttled { delay: PAUSE_UNDER_BACK_PRESSURE, error: cause })
            }
            // A process that is unknown may be about to be deployed.
            Err(Error { cause, .. }) => ("failed", Outcome::Retry(cause)),
        }
    }
}

fn done(result: &Value) -> Outcome {
    Outcome::Done(Body::json(result.to_string()))
}
