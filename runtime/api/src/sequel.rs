//! The query that names the job which follows a batch.

use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_engine::{Sequel, SequelJob};
use wharfie_model::id::JobId;

use crate::{
    caller::Visitor,
    problem::{Problem, Result},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SequelQuery {
    /// A queue that gets one job, which starts when all members have ended. Its payload is
    /// `{"counts": …, "payload": …}`.
    then: Option<String>,
    /// With `then`: JSON for that job's `payload`.
    then_payload: Option<String>,
    /// In place of `then`: the job of an earlier request with `more`, whose batch these members join.
    then_job: Option<JobId>,
    /// Later requests add to the batch, so its job waits for one without `more`.
    more: Option<bool>,
}

impl SequelQuery {
    pub async fn sequel(self, caller: &Visitor) -> Result<Option<Sequel>> {
        let job = match (self.then, self.then_payload, self.then_job) {
            (None, None, None) if self.more.is_none() => return Ok(None),
            (None, None, Some(id)) => SequelJob::Existing(id),
            (Some(queue), payload, None) => {
                let payload = payload.as_deref().map(serde_json::from_str).transpose().map_err(|error| {
                    Problem::invalid(format!("`then_payload` is not JSON: {error}; put text in double quotes"))
                })?;
                SequelJob::New(caller.engine().jobs.queue(caller.namespace(), &queue).await?, payload)
            }
            (.., Some(_)) => {
                return Err(Problem::invalid(
                    "`then_job` names a job that exists, so `then` and `then_payload` do not apply; leave them out",
                ));
            }
            (None, _, None) => {
                return Err(Problem::invalid(
                    "`then_payload` or `more` is given, but no job follows the batch; name its queue with `then`",
                ));
            }
        };
        Ok(Some(Sequel { job, is_open: self.more.unwrap_or(false) }))
    }
}
