//! Sending a queue's jobs to Camunda, as messages or as new process instances. The queue does the retrying.

mod event;
mod route;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_engine::{Engine, Loan, Worker};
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
use crate::part::{Part, Parts};

const PAUSE_UNDER_BACK_PRESSURE: Duration = Duration::from_secs(1);

pub(super) struct Inbound {
    pub engine: Engine,
    client: Option<Client>,
    parts: Parts,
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
        Self { engine: engine.clone(), client, parts: Parts::new(BRIDGE, engine.bridges.health.clone()) }
    }

    /// There is none on a node without a cluster, which leaves the jobs to the others.
    pub fn sender(&self, worker: &Worker, queue: &Name, route: Route) -> Option<Arc<Sender>> {
        let Some(client) = self.client.clone() else {
            self.engine.bridges.health.report(
                BRIDGE,
                "queues",
                Some("this node knows no cluster; set CAMUNDA_REST_ADDRESS, and restart it".into()),
            );
            return None;
        };
        let part = self.parts.named(format!("{}: queue {queue}", worker.manifest.name));
        part.report(None);
        Some(Arc::new(Sender { client, route, part }))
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
        self.part.note(kind, detail);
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
        self.part.report(trouble);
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
