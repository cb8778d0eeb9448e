//! A job's options, as a query and as a batch's member.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use wharfie_model::{
    BadInput,
    job::{Headers, JobOptions},
    time::{Period, Time},
};

const LONGEST_WAIT: Period = Period::seconds(300);

/// Declares a struct with its own fields and then the options. Serde's `flatten` would buffer
/// every field, and works with neither raw values nor `deny_unknown_fields`.
macro_rules! with_job_options {
    ($(#[$attribute:meta])* pub struct $name:ident $(<$life:lifetime>)? { $($own_fields:tt)* }) => {
        $(#[$attribute])*
        pub struct $name $(<$life>)? {
            $($own_fields)*
            /// The job is due after this long.
            delay: Option<Period>,
            /// The job is due at this time.
            at: Option<Time>,
            /// From -32768 to 32767. Jobs of a higher priority start first; the default is 0.
            priority: Option<i16>,
            /// The job expires if it has not started this long after it fell due.
            ttl: Option<Period>,
            /// How many tries the job gets, in place of its queue's number.
            attempts: Option<u32>,
        }

        impl $(<$life>)? $name $(<$life>)? {
            pub fn options(&self, headers: Headers) -> JobOptions {
                let Self { delay, at, priority, ttl, attempts, .. } = *self;
                JobOptions { delay, at, priority: priority.unwrap_or(0), ttl, attempts, connection: None, headers }
            }
        }
    };
}

with_job_options! {
    #[derive(Deserialize, IntoParams)]
    #[serde(deny_unknown_fields)]
    #[into_params(parameter_in = Query)]
    pub struct EnqueueQuery {
        /// How long to wait for the job to end before answering; at most 5m.
        #[param(value_type = Option<Period>)]
        pub wait: Option<Wait>,
    }
}

with_job_options! {
    /// One job of a batch.
    #[derive(Deserialize, ToSchema)]
    #[serde(deny_unknown_fields)]
    pub struct BatchMember<'a> {
        /// Any JSON, `null` included. It is stored as it is written.
        #[serde(borrow)]
        #[schema(value_type = Value)]
        pub payload: &'a RawValue,
        /// Details for the handler beside the payload.
        #[schema(value_type = Option<BTreeMap<String, String>>)]
        pub headers: Option<Headers>,
    }
}

/// How long a request may be held open for a job to end.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Period")]
pub struct Wait(pub Duration);

impl TryFrom<Period> for Wait {
    type Error = BadInput;

    fn try_from(wait: Period) -> Result<Self, BadInput> {
        if wait > LONGEST_WAIT {
            let remedy = "wait less, then wait again with GET /v1/jobs/{id}";
            return Err(BadInput::Invalid(format!("{wait} is past the limit of {LONGEST_WAIT}; {remedy}")));
        }
        Ok(Self(wait.0))
    }
}
