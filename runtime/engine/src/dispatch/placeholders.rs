//! Secrets in a relayed job's payload: filled in for one run, and masked in what that run leaves.

use std::sync::Arc;

use wharfie_model::{
    BadInput,
    attempt::Outcome,
    failure::Failure,
    job::{Body, Job},
    placeholder, quoted,
    secret::value_of,
};
use wharfie_sandbox::{Task, TaskRun};

use super::host::AttemptHost;

fn has_placeholders(job: &Job) -> bool {
    job.relay.as_ref().is_some_and(|relay| relay.has_placeholders)
}

impl AttemptHost {
    /// The task as its guest sees it, which is stored nowhere.
    pub fn with_secrets(&self, task: &Task) -> Result<Task, BadInput> {
        if !has_placeholders(&task.job) {
            return Ok(task.clone());
        }
        let (readable, secrets) = (&self.resident.worker.manifest.readable_secrets, &self.grants().secrets);
        let filled = placeholder::fill(&String::from_utf8_lossy(&task.job.payload.bytes), |name| {
            let name = readable.get(name).ok_or_else(|| {
                BadInput::Invalid(format!("the payload names secret {}; list it under [allow] secrets", quoted(name)))
            })?;
            value_of(name, secrets).map_err(|missing| BadInput::Invalid(missing.to_string()))
        })?;
        Ok(Task { job: Arc::new(Job { payload: Body::json(filled), ..Job::clone(&task.job) }), ..task.clone() })
    }

    /// Masks the JSON that a run of `job` has left. A guest cannot tell which parts of its payload were
    /// secret, so it may well repeat them.
    pub fn mask_values(&self, job: &Job, run: &mut TaskRun) {
        if let Some(Failure { code, details }) = run.failure.as_deref_mut() {
            let mut json = details.to_string();
            self.mask(code);
            self.mask(&mut json);
            // A masked number is no JSON.
            *details = serde_json::from_str(&json).unwrap_or_else(|_| json.into());
        }
        if has_placeholders(job)
            && let Some(Outcome::Done(Body { bytes, .. }) | Outcome::Again { checkpoint: bytes, .. }) = &mut run.outcome
            && let Some(masked) = self.grants().mask.masked(bytes)
        {
            *bytes = masked.into();
        }
    }
}
