//! The query parameters that pick jobs, for a listing and for an action on many.

use serde::Deserialize;
use utoipa::IntoParams;
use wharfie_engine::JobQuery;
use wharfie_model::{job::JobState, time::Time};

use crate::{
    paging::Limit,
    problem::{Problem, Result},
};

/// Declares a query with the filter and then its own fields. Serde's `flatten` does not work with
/// `deny_unknown_fields`, and a misspelt filter must not widen an action.
macro_rules! with_job_filter {
    (pub struct $name:ident { $($own_fields:tt)* }) => {
        #[derive(Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            /// Only this queue's jobs.
            queue: Option<String>,
            /// Only those in the queues that this worker consumes.
            worker: Option<String>,
            /// Only those that run as this connection.
            connection: Option<String>,
            /// Only those in this state.
            state: Option<JobState>,
            /// Only those with this tag.
            tag: Option<String>,
            /// Only those whose error holds this text.
            error: Option<String>,
            /// Only those whose error has this `pattern`, as `GET /v1/jobs/errors` gives it.
            error_group: Option<String>,
            /// Only those created at or after this time.
            since: Option<Time>,
            /// Only those created before this time.
            until: Option<Time>,
            $($own_fields)*
        }

        impl $name {
            pub fn filter(&self) -> JobQuery<'_> {
                JobQuery {
                    queue: self.queue.as_deref(),
                    worker: self.worker.as_deref(),
                    connection: self.connection.as_deref(),
                    state: self.state,
                    tag: self.tag.as_deref(),
                    error: self.error.as_deref(),
                    error_group: self.error_group.as_deref(),
                    since: self.since,
                    until: self.until,
                }
            }
        }
    };
}

with_job_filter! {
    pub struct ListQuery {
        #[serde(default)]
        pub limit: Limit,
        /// The `next` of the previous page.
        pub cursor: Option<String>,
    }
}

with_job_filter! {
    pub struct BulkQuery {
        /// Confirms that a request with no filter is meant.
        #[serde(default)]
        all: bool,
    }
}

impl BulkQuery {
    /// The filter, unless it covers everything by what may be an accident.
    pub fn guarded_filter(&self) -> Result<JobQuery<'_>> {
        let filter @ JobQuery { queue, worker, connection, state, tag, error, error_group, since, until } =
            self.filter();
        if error == Some("") {
            return Err(Problem::invalid(
                "`error` is empty, so any error would match; give some text, or leave it out",
            ));
        }
        let text = queue.or(worker).or(connection).or(tag).or(error).or(error_group);
        if text.is_none() && state.is_none() && since.or(until).is_none() && !self.all {
            return Err(Problem::invalid(
                "no filter is given, so this would cover every queue; narrow it with queue, worker, state, tag, \
                 connection, error, since or until, or confirm it with all=true",
            ));
        }
        Ok(filter)
    }
}
