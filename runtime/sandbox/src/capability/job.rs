//! `wharfie:worker/job`: the details of the running job.

use wasmtime::Result;
use wharfie_model::{attempt::Progress, failure::Failure};

use super::{Reply, wharfie::worker::job};
use crate::guest::Guest;

impl job::Host for Guest {
    fn id(&mut self) -> Result<String> {
        Ok(self.task.job.id.to_string())
    }

    fn content_type(&mut self) -> Result<String> {
        Ok(self.task.job.payload.content_type.to_string())
    }

    fn headers(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.task.job.headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    fn key(&mut self) -> Result<Option<String>> {
        Ok(self.task.job.keys.key.as_deref().map(str::to_owned))
    }

    fn tags(&mut self) -> Result<Vec<String>> {
        Ok(self.task.job.tags.clone())
    }

    fn attempt(&mut self) -> Result<u32> {
        Ok(self.task.attempt)
    }

    fn max_attempts(&mut self) -> Result<u32> {
        Ok(self.task.max_attempts)
    }

    fn checkpoint(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.task.checkpoint.as_deref().map(Vec::from))
    }

    fn idempotency_key(&mut self) -> Result<String> {
        Ok(self.host.idempotency_key() + &self.trail.as_ref().and_then(|trail| trail.key_suffix()).unwrap_or_default())
    }

    fn describe_failure(&mut self, code: String, details: String) -> Reply<()> {
        Ok(Failure::new(code, &details).map(|failure| self.failure = Some(Box::new(failure))).map_err(Into::into))
    }

    fn report_progress(&mut self, fraction: f64, message: String) -> Result<()> {
        self.host.report_progress(Progress::new(fraction, &message));
        Ok(())
    }
}
