//! Fetching and acknowledging notifications. Each registration's rounds are one job, so one node makes them.
//!
//! Records365 keeps a notification until it is acknowledged, so one that is not finished is met again.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use wharfie_engine::{Error, Loan, Result};
use wharfie_model::{
    attempt::Outcome,
    change::{Change, Effects},
    job::{Body, JobOptions},
    name::Name,
};

use super::{
    Handled, Sender, is_lasting,
    shapes::{self, Configuration, Notification},
};
use crate::records365::{
    NAME, POLLS, Records365, Target,
    api::{Api, Call, Kind, Setback},
};

const CONNECTORS_AT_ONCE: usize = 16;
/// The list of all connectors is large, so it is fetched once in so many rounds.
const ROUNDS_PER_LISTING: u32 = 6;

impl Records365 {
    /// Makes the job of each polled registration, unless it is there.
    pub(in crate::records365) async fn start_polls(&self) -> Result<()> {
        for api in Vec::from_iter(self.apis.values().filter(|api| api.registration.poll.is_some())) {
            let queue = self.engine.jobs.queue(&self.namespace, POLLS).await?;
            let options = JobOptions { unique: Some(api.name.to_string()), ..JobOptions::default() };
            let job = self.engine.bridges.new_job(
                &queue,
                Body::json(json!({ "registration": api.name }).to_string()),
                options,
            )?;
            self.engine.bridges.commit(Change::Apply(Effects { jobs: vec![job], ..Effects::default() })).await??;
        }
        Ok(())
    }

    /// One round for the registration that the job names.
    pub(in crate::records365) async fn poll(self: Arc<Self>, loan: Loan) -> Outcome {
        let payload: Value = serde_json::from_slice(&loan.job.job.payload.bytes).unwrap_or_default();
        let api = payload["registration"].as_str().and_then(|name| self.apis.get(name));
        let Some((api, poll)) = api.and_then(|api| Some((api, api.registration.poll.as_ref()?))) else {
            return Outcome::Abandon("this node's settings do not poll for that registration".into());
        };
        let round = loan.job.fate.standing().map_or(0, |standing| standing.tally.round);
        if let Some(tenant) = poll.tenant.as_ref().filter(|_| round.is_multiple_of(ROUNDS_PER_LISTING)) {
            let trouble = self.find_connectors(api, tenant).await.err().map(|setback| setback.cause);
            self.engine.bridges.health.report(NAME, &format!("listing for {}", api.name), trouble);
        }
        let connections = self.engine.connections.known(&self.namespace);
        let targets = connections.values().filter_map(|connection| Target::of(&connection.definition));
        let targets = Vec::from_iter(targets.filter(|target| target.registration == api.name));
        let answers = stream::iter(targets).map(|target| self.poll_connector(api, target));
        let answers: Vec<_> = answers.buffer_unordered(CONNECTORS_AT_ONCE).collect().await;
        let mut setbacks = answers.into_iter().filter_map(Result::err);
        let trouble = setbacks.find(|setback| !matches!(setback.kind, Kind::Throttled(_)));
        self.engine.bridges.health.report(NAME, &format!("polling for {}", api.name), trouble.map(|one| one.cause));
        Outcome::Again { delay: poll.every, checkpoint: Bytes::new() }
    }

    /// Makes the connections of connectors that have none, since only known connectors are polled.
    async fn find_connectors(&self, api: &Api, tenant: &Name) -> Result<(), Setback> {
        let call = api.call(tenant, Method::GET, "ConnectorConfigurations").expecting(StatusCode::NOT_FOUND);
        let (known, mut failure) = (self.connectors_known(), None);
        for json in list(api, call).await? {
            let adopted = match shapes::read::<Configuration>("a connector's configuration", json) {
                Ok(Configuration { id: Some(id), .. }) if known.contains(&id.to_ascii_lowercase()) => Ok(()),
                Ok(configuration) => self.adopt(api, configuration).await,
                Err(bad) => Err(bad.into()),
            };
            failure = failure.or(adopted.err());
        }
        failure.map_or(Ok(()), |error| Err(Kind::Failed.because(error)))
    }

    async fn poll_connector(&self, api: &Api, target: Target) -> Result<(), Setback> {
        let mut call = api.call(&target.tenant, Method::GET, "Notifications");
        call.url.query_pairs_mut().append_pair("connectorId", &target.connector);
        let pending = list(api, call).await?.into_iter().map(|json| {
            let id = json.get("id").or(json.get("Id")).and_then(Value::as_str).map(str::to_owned);
            (id, shapes::read::<Notification>("the notification", json))
        });
        let mut pending = Vec::from_iter(pending);
        pending.sort_by_key(|(_, notification)| notification.as_ref().ok().and_then(|read| read.timestamp));
        let sender = Sender { tenant: target.tenant.clone(), registrations: vec![api] };
        for (id, notification) in pending {
            let handled = match notification {
                Ok(notification) => self.handle(&sender, &notification, None).await,
                Err(bad) => Err(Error::Bad(bad)),
            };
            let (result, message) = match handled {
                Ok(Handled::UnderWay(_)) => continue,
                Ok(Handled::Done) => ("OK", String::new()),
                Ok(Handled::Foreign(cause)) => ("NotificationError", cause),
                Err(error) if is_lasting(&error) => ("NotificationError", error.to_string()),
                // Those after it wait too, so that they keep their order.
                Err(error) => return Err(Kind::Failed.because(error)),
            };
            let Some(id) = id else { continue };
            let body = json!({"connectorId": target.connector, "notificationId": id,
                "processingResult": result, "connectorStatusMessage": message});
            let call = api.call(&target.tenant, Method::POST, "Notifications").expecting(StatusCode::NOT_FOUND);
            api.send_json(call, &body).await?;
        }
        Ok(())
    }
}

async fn list(api: &Api, call: Call<'_>) -> Result<Vec<Value>, Setback> {
    let answer = api.get(call).await?;
    if answer.status() != StatusCode::OK {
        return Ok(Vec::new());
    }
    serde_json::from_slice(answer.body())
        .map_err(|error| Kind::Failed.because(format!("Records365 did not answer with a list: {error}")))
}
