//! Submitting the jobs of `records365.deliveries`. A job is done only once Records365 has answered for it.

mod binary;
mod shapes;

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use serde_json::json;
use wharfie_engine::{Connection, Consumed, Error, Loan};
use wharfie_model::{
    attempt::Outcome,
    change::Effects,
    connection::CONNECTION_HEADER,
    content::{ContentPolicy, Delivery, Item},
    job::{Body, Job},
    life::FREE_THROTTLING,
};

use self::{binary::Upload, shapes::Envelope};
use super::{
    NAME, Records365, Target,
    api::{Api, Kind, Setback},
    no_registration,
};

/// Brief failures cost no attempt for this long, which makes waits of 2, 4, 8 and 16 seconds.
const BRIEF_FAILURES_FOR: Duration = Duration::from_secs(30);
const FIRST_BRIEF_WAIT: Duration = Duration::from_secs(2);
/// A binary waits this long for its record at no cost. The record's next version waits behind it.
const EARLY_FOR: Duration = Duration::from_secs(3600);

enum Submitted {
    Taken,
    /// Records365 does not want it, for this reason.
    Skipped(String),
}

impl Records365 {
    pub(super) async fn deliver(self: Arc<Self>, Loan { job: record, .. }: Loan) -> Consumed {
        let waited = record.fate.standing().map_or(0, |standing| standing.tally.throttled_seconds);
        let (outcome, retry) = match self.connection_of(&record.job).await {
            Ok((connection, policy)) => {
                let outcome = self.deliver_for(&connection, &record.job, Duration::from_secs(waited.into())).await;
                (outcome, Some(policy.retry))
            }
            Err(outcome) => (outcome, None),
        };
        Consumed { outcome, effects: Effects::default(), retry }
    }

    /// The open connection that `job` came from, or else what becomes of the job.
    async fn connection_of(&self, job: &Job) -> Result<(Arc<Connection>, ContentPolicy), Outcome> {
        let from_none = || Outcome::Fatal("the job came from no connection; only connectors feed this queue".into());
        let deleted = || Outcome::Abandon("its connection was deleted".into());
        let failed = |error| match error {
            Error::NotFound(_) => deleted(),
            other => Outcome::Retry(other.to_string()),
        };
        let (connections, name) = (&self.engine.connections, job.headers.get(CONNECTION_HEADER).ok_or_else(from_none)?);
        let connection = connections.get(&self.namespace, name).await.map_err(failed)?;
        // Its name may be another tenant's by now.
        if connection.is_later_than(job) {
            return Err(deleted());
        }
        if let Some(parked) = connections.parking(&self.namespace, name) {
            return Err(parked);
        }
        let defaults = connections.worker_of(&connection).map_err(failed)?.manifest.connector.unwrap_or_default();
        let policy = ContentPolicy::of(&connection.definition.content.options, &defaults);
        Ok((connection, policy))
    }

    /// `waited` is how long the job has been put off at no cost.
    async fn deliver_for(&self, connection: &Connection, job: &Job, waited: Duration) -> Outcome {
        let Some(target) = Target::of(&connection.definition) else {
            return Outcome::Fatal(
                "the connection's destination is no longer records365; reset it to read again".into(),
            );
        };
        let Some(api) = self.apis.get(&target.registration) else {
            return Outcome::Retry(no_registration(&target.registration).to_string());
        };
        if let Err((left, cause)) = self.disabled_connectors.pass(&target.connector).await {
            return kept(left, cause, waited);
        }
        let (submitted, wait) = (self.submit(api, &target, job).await, api.registration.default_wait);
        let Setback { kind, cause } = match submitted {
            Ok(Submitted::Taken) => return Outcome::Done(Body::json(r#""submitted""#)),
            Ok(Submitted::Skipped(cause)) => return self.skipped(job, &target, cause),
            Err(setback) => setback,
        };
        match kind {
            Kind::Unprotected => self.skipped(job, &target, cause),
            Kind::Throttled(asked) => kept(asked, cause, waited),
            Kind::Disabled => {
                self.disabled_connectors.hold(&target.connector, wait, &cause);
                kept(wait, cause, waited)
            }
            Kind::NoToken => kept(wait, cause, waited),
            Kind::Forbidden => Outcome::Throttled { delay: wait, error: cause },
            Kind::Early if waited < EARLY_FOR => Outcome::Throttled { delay: wait / 3, error: cause },
            Kind::Brief if waited < BRIEF_FAILURES_FOR => {
                Outcome::Throttled { delay: waited + FIRST_BRIEF_WAIT, error: cause }
            }
            Kind::Early | Kind::Brief | Kind::Failed => Outcome::Retry(cause),
            Kind::Rejected => Outcome::Fatal(cause),
        }
    }

    async fn submit(
        &self,
        api: &Api,
        Target { connector, tenant, .. }: &Target,
        job: &Job,
    ) -> Result<Submitted, Setback> {
        let Delivery { item, .. } = serde_json::from_slice(&job.payload.bytes)
            .map_err(|error| Kind::Rejected.because(format!("the payload is not a connector's item: {error}")))?;
        let envelope = Envelope::new(connector, job.id, job.created_at);
        // A conflict says that an earlier try arrived.
        let call = |method, route| api.call(tenant, method, route).expecting(StatusCode::CONFLICT);
        match &item {
            Item::Record(entry) => api.send_json(call(Method::POST, "Items"), &envelope.record(entry)).await?,
            Item::Aggregation(entry) => {
                api.send_json(call(Method::POST, "Aggregations"), &envelope.aggregation(entry)).await?
            }
            Item::AuditEvent(event) => {
                api.send_json(call(Method::PUT, "AuditEvents"), &envelope.audit_event(event)).await?
            }
            Item::Binary(binary) => {
                return Upload::of(api, tenant, &self.engine.blobs, &envelope, binary).await?.run().await;
            }
            Item::Removal { .. } => return Ok(Submitted::Skipped("Records365 takes no removals".into())),
        };
        Ok(Submitted::Taken)
    }

    fn skipped(&self, job: &Job, target: &Target, cause: String) -> Outcome {
        let part = format!("tenant {}", target.tenant);
        self.engine.bridges.health.record(NAME, &part, "skipped", 1, format!("{}: {cause}", job.id));
        Outcome::Done(Body::json(json!({ "skipped": cause }).to_string()))
    }
}

/// Puts a job off at no cost, however long that goes on. Its `cause` is shown while throttling is free.
fn kept(delay: Duration, cause: String, waited: Duration) -> Outcome {
    if waited < FREE_THROTTLING {
        Outcome::Throttled { delay, error: cause }
    } else {
        Outcome::Snooze(delay.max(FIRST_BRIEF_WAIT))
    }
}
