//! What an activated job comes to: a job to run, and a ticket to report it by.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};
use wharfie_model::{
    job::{Body, Headers},
    placeholder, quoted,
    relay::{Checkpoint, Relay},
    time::Period,
};

use super::{Activation, CHECKPOINT_VARIABLE, Expressions, section::TIMEOUTS};
use crate::{
    camunda::{client::Key, mapping::Variables},
    foreign::{Fetched, Work, carried::Carried},
};

/// A stored format: a field may be added, with a default, but never renamed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub key: Key,
    pub lease_token: Option<String>,
    /// The tries that are left, this one included.
    pub retries: u32,
    /// How far each extension puts the deadline off.
    pub timeout: Duration,
    pub backoff: Option<Duration>,
    pub result_variable: Option<String>,
    pub result_expression: Option<String>,
    pub error_expression: Option<String>,
}

/// What it takes to tell of a job that cannot be read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handle {
    job_key: Key,
    job_lease_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job<'j> {
    job_key: Key,
    job_lease_token: Option<String>,
    retries: u32,
    process_instance_key: Key,
    process_definition_key: Key,
    element_instance_key: Key,
    process_definition_id: String,
    process_definition_version: i64,
    element_id: String,
    tenant_id: Option<String>,
    custom_headers: Option<BTreeMap<String, Value>>,
    #[serde(borrow)]
    variables: Option<&'j RawValue>,
}

/// Reads one member of a batch. It is an error only if the job cannot even be reported as failed.
pub(super) fn read(json: &str, wanted: &Activation, expressions: &Expressions) -> Result<Fetched<Ticket>, String> {
    let job = match serde_json::from_str::<Job>(json) {
        Ok(job) => job,
        Err(error) => {
            let Handle { job_key, job_lease_token } =
                serde_json::from_str(json).map_err(|error| format!("Camunda handed out a job with no key: {error}"))?;
            let ticket = Ticket { key: job_key, lease_token: job_lease_token, ..Ticket::default() };
            return Ok(Fetched { ticket, lease: None, work: Err(format!("Wharfie cannot read the job: {error}")) });
        }
    };
    let mut ticket = Ticket {
        key: job.job_key.clone(),
        lease_token: job.job_lease_token.clone(),
        retries: job.retries,
        timeout: wanted.timeout,
        ..Ticket::default()
    };
    let mut headers = job.headers(&wanted.job_type);
    let work = ticket.take_terms(&mut headers, expressions).and_then(|()| job.work(wanted, headers));
    // The first extension must come before the deadline that the activation set.
    Ok(Fetched { lease: Some(ticket.timeout.min(wanted.timeout)), ticket, work })
}

impl Ticket {
    /// Takes out the headers that are meant for the runtime. A fault is found before the handler has any effect.
    fn take_terms(&mut self, headers: &mut Headers, expressions: &Expressions) -> Result<(), String> {
        let mut take = |name| headers.remove(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let (result, error) = (take("resultExpression"), take("errorExpression"));
        // These come first, so that an error expression cannot keep their faults from being an incident.
        expressions.parse("resultExpression", result.as_deref())?;
        expressions.parse("errorExpression", error.as_deref())?;
        (self.result_variable, self.result_expression, self.error_expression) = (take("resultVariable"), result, error);
        let mut take_length = |name| {
            let unfit =
                |text| format!("{name} is {}, which is no ISO 8601 duration; write it like PT30S", quoted(text));
            let text = take(name);
            text.as_deref()
                .map(|text| text.parse::<Period>().map(|length| length.0).map_err(|_| unfit(text)))
                .transpose()
        };
        self.backoff = take_length("retryBackoff")?;
        if let Some(timeout) = take_length("jobTimeout")? {
            self.timeout = timeout.clamp(*TIMEOUTS.start(), *TIMEOUTS.end());
        }
        Ok(())
    }
}

impl Job<'_> {
    fn headers(&self, job_type: &str) -> Headers {
        let custom = self.custom_headers.iter().flatten().filter(|(_, value)| !value.is_null());
        let custom =
            custom.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into)));
        let own = [
            ("camunda-job-key", self.job_key.0.as_str()),
            ("camunda-job-type", job_type),
            ("camunda-process-id", &self.process_definition_id),
            ("camunda-process-version", &self.process_definition_version.to_string()),
            ("camunda-process-definition-key", &self.process_definition_key.0),
            ("camunda-process-instance-key", &self.process_instance_key.0),
            ("camunda-element-id", &self.element_id),
            ("camunda-element-instance-key", &self.element_instance_key.0),
            ("camunda-tenant-id", self.tenant_id.as_deref().unwrap_or("<default>")),
        ];
        custom.chain(own.map(|(name, value)| (name.into(), value.into()))).collect()
    }

    fn work(&self, wanted: &Activation, headers: Headers) -> Result<Work, String> {
        let (json, checkpoint, has_placeholders) = input(self.variables.map_or("{}", RawValue::get), wanted)?;
        // Camunda counts only the tries that are left.
        let relay =
            Relay { identity: self.identity(), attempt: 1, max_attempts: self.retries.max(1), has_placeholders };
        Ok(Work { payload: Body::json(json), headers, relay, checkpoint })
    }

    /// A job keeps its key over its retries. The rest sets it apart from another cluster's.
    fn identity(&self) -> String {
        let parts = [&self.process_definition_id, &self.element_id, &self.process_instance_key.0, &self.job_key.0];
        let digest = parts.into_iter().fold(Sha256::new(), |digest, part| digest.chain_update(part).chain_update([0]));
        hex::encode(&digest.finalize()[..16])
    }
}

/// The payload, the checkpoint that was among the variables, and whether they name secrets.
fn input(json: &str, wanted: &Activation) -> Result<(String, Option<Checkpoint>, bool), String> {
    if !json.contains(placeholder::MARK) && !json.contains(CHECKPOINT_VARIABLE) {
        return Ok((json.to_owned(), None, false));
    }
    let unreadable = |error| format!("Wharfie cannot read the job's variables: {error}");
    let mut variables: Variables = serde_json::from_str(json).map_err(unreadable)?;
    let carried = variables.remove(CHECKPOINT_VARIABLE).map(serde_json::from_value::<Carried>);
    let checkpoint = carried.transpose().map_err(unreadable)?.and_then(Carried::into_checkpoint);
    let variables = Value::from(variables);
    // Written anew, the text has just the placeholders that were approved, whatever it escaped or repeated.
    Ok((variables.to_string(), checkpoint, wanted.secrets.approve(&variables)?))
}
