//! One `[bridges.camunda.jobs.TYPE]` table.

use std::{ops::RangeInclusive, time::Duration};

use serde::Deserialize;
use toml::Spanned;
use wharfie_model::{
    manifest::{Fault, Manifest},
    name::Name,
    policy::{Backoff, RetryPolicy},
    quoted,
    time::Period,
};

use super::secrets::{SecretFields, SecretsSection};
use crate::foreign::{
    Binding, Plan,
    section::{concurrency, label},
};

const TIMEOUT: Period = Period::seconds(300);
pub(super) const TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(365 * 86_400);
/// Each poll is held for this long, and the next follows at once.
const POLL: Period = Period::seconds(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobSection {
    /// The queue that the jobs run in, with its concurrency, rate and input schema. Default: the only one.
    queue: Option<Spanned<Name>>,
    /// The name that Camunda shows. Default: the worker's.
    worker: Option<Spanned<String>>,
    /// The variables to fetch. Default: all.
    #[serde(default)]
    input_variables: Vec<Spanned<String>>,
    /// How long Camunda waits for a sign of life, from 1s to 365d. It is extended while the job runs. Default: 5m.
    timeout: Option<Spanned<Period>>,
    /// Jobs of this type at once on each node. Only free slots are asked for. Default: 64.
    concurrency: Option<Spanned<usize>>,
    /// Takes jobs with a lease token, so that Camunda 8.10 refuses a late or repeated report. Default: `false`.
    #[serde(default)]
    with_lease: bool,
    /// For each variable, the secrets whose placeholders are filled in within it.
    #[serde(default)]
    secrets: SecretsSection,
}

/// Which jobs to ask for, and on what terms.
#[derive(PartialEq)]
pub(crate) struct Activation {
    pub(super) job_type: String,
    pub(super) worker: String,
    /// None stands for all.
    pub(super) input_variables: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) with_lease: bool,
    pub(super) secrets: SecretFields,
}

impl JobSection {
    pub fn plan(&self, manifest: &Manifest, job_type: &Spanned<String>) -> Result<Plan<Activation>, Fault> {
        if let Some(timeout) = self.timeout.as_ref().filter(|timeout| !TIMEOUTS.contains(&timeout.get_ref().0)) {
            return Err(Fault::new("`timeout` is out of range", timeout.span(), "give one from 1s to 365d"));
        }
        let (place, job_type) = (job_type.span(), label("the job type", job_type)?);
        let queue = manifest.fed_queue(&format!("job type {}", quoted(&job_type)), self.queue.clone(), place)?;
        let worker = self.worker.as_ref().map(|worker| label("`worker`", worker)).transpose()?;
        let variables = self.input_variables.iter().map(|name| label("an input variable", name));
        let kind = Activation {
            job_type: job_type.clone(),
            worker: worker.unwrap_or_else(|| manifest.name.to_string()),
            input_variables: variables.collect::<Result<_, _>>()?,
            timeout: self.timeout.clone().map_or(TIMEOUT, Spanned::into_inner).0,
            with_lease: self.with_lease,
            secrets: SecretFields::new(&self.secrets, manifest)?,
        };
        Ok(Plan {
            server: Name::default_namespace(),
            group: job_type.clone(),
            concurrency: concurrency(self.concurrency.as_ref())?,
            while_idle: RetryPolicy {
                attempts: u32::MAX,
                delay: POLL,
                backoff: Backoff::Fixed,
                max_delay: POLL,
                jitter: false,
            },
            bindings: vec![Binding { title: job_type, kind, queue, priority: None }],
        })
    }
}
