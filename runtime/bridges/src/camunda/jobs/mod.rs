//! Being Camunda's job worker: its side of the loop for foreign tasks.

mod activated;
mod command;
mod secrets;
mod section;

use std::time::Duration;

use foldhash::HashMap;
use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use wharfie_engine::RelayEnd;
use wharfie_feel::Expression;
use wharfie_model::time::Time;

pub(super) use self::section::{Activation, JobSection};
use self::{activated::Ticket, command::Command};
use super::client::{Client, Error, Refusal, millis};
use crate::foreign::{Batch, Source, Undelivered};

/// The variable, local to its task, in which a job that was handed back keeps its checkpoint.
const CHECKPOINT_VARIABLE: &str = "wharfieCheckpoint";
const EXPRESSIONS_KEPT: usize = 256;

/// One cluster's jobs.
pub(super) struct Jobs {
    client: Client,
    expressions: Expressions,
}

/// Parsed expressions by their text, since every job of one task brings the same ones.
#[derive(Default)]
struct Expressions(Mutex<HashMap<String, Expression>>);

#[derive(Deserialize)]
struct Activated<'b> {
    #[serde(borrow)]
    jobs: Vec<&'b RawValue>,
}

impl Expressions {
    /// The expression in the job's `header`, if it has any `text`.
    fn parse(&self, header: &str, text: Option<&str>) -> Result<Option<Expression>, String> {
        let Some(text) = text else { return Ok(None) };
        if let Some(known) = self.0.lock().get(text) {
            return Ok(Some(known.clone()));
        }
        let parsed = Expression::parse(text).map_err(|error| format!("{header} cannot be used: {error}"))?;
        let mut known = self.0.lock();
        if known.len() >= EXPRESSIONS_KEPT {
            known.clear();
        }
        known.insert(text.to_owned(), parsed.clone());
        Ok(Some(parsed))
    }
}

impl Jobs {
    pub fn new(client: Client) -> Self {
        Self { client, expressions: Expressions::default() }
    }

    async fn send(&self, ticket: &Ticket, command: Command) -> Result<&'static str, Error> {
        let (kind, (route, mut request)) = (command.kind(), command.into_request());
        request["jobLeaseToken"] = ticket.lease_token.as_deref().into();
        self.client.send(Method::POST, &["jobs", &ticket.key.0, route], request).await.map(|_| kind)
    }
}

impl Source for Jobs {
    type Kind = Activation;
    type Ticket = Ticket;

    async fn fetch(&self, wanted: &Activation, most: usize, wait: Duration) -> Result<Batch<Ticket>, String> {
        let variables = wanted.input_variables.iter().map(String::as_str).chain([CHECKPOINT_VARIABLE]);
        let request = json!({
            "type": wanted.job_type,
            "worker": wanted.worker,
            "timeout": millis(wanted.timeout),
            "maxJobsToActivate": most,
            // Zero would ask for the cluster's own, longer wait.
            "requestTimeout": millis(wait).max(1),
            "fetchVariable": (!wanted.input_variables.is_empty()).then(|| Value::from_iter(variables)),
            "tenantIds": Some(&*self.client.job_tenants).filter(|tenants| !tenants.is_empty()),
            "withLease": wanted.with_lease.then_some(true),
        });
        let body =
            self.client.send(Method::POST, &["jobs", "activation"], request).await.map_err(|error| error.cause)?;
        let Activated { jobs } = self.client.read(&body).map_err(|error| error.cause)?;
        Ok(jobs.into_iter().map(|job| activated::read(job.get(), wanted, &self.expressions)).collect())
    }

    async fn extend(&self, ticket: &Ticket) -> Result<(), Undelivered> {
        let request = json!({"changeset": {"timeout": millis(ticket.timeout)}, "jobLeaseToken": ticket.lease_token});
        Ok(self.client.send(Method::PATCH, &["jobs", &ticket.key.0], request).await.map(drop)?)
    }

    async fn report(&self, ticket: &Ticket, end: &RelayEnd, _: bool, now: Time) -> Result<&'static str, Undelivered> {
        match self.send(ticket, Command::after(end, ticket, &self.expressions, now)).await {
            // Left alone, the job would time out and run again without end.
            Err(Error { kind: Refusal::Unfit, cause }) => {
                let incident = Command::incident(&format!("the job's result was not taken: {cause}"));
                Ok(Box::pin(self.send(ticket, incident)).await?)
            }
            answer => Ok(answer?),
        }
    }

    fn title(ticket: &Ticket) -> String {
        format!("job {}", ticket.key.0)
    }
}

impl From<Error> for Undelivered {
    fn from(Error { kind, cause }: Error) -> Self {
        match kind {
            Refusal::Unfit | Refusal::NotFound | Refusal::Conflict => Self::ForGood(cause),
            Refusal::BackPressure | Refusal::Other => Self::ForNow(cause),
        }
    }
}
