//! A job's options, as a query and as a batch's member.

use std::{fmt, marker::PhantomData, time::Duration};

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use wharfie_model::{
    BadInput,
    job::{Headers, JobOptions},
    name::Name,
    time::{Period, Time},
};

use crate::{
    extract::parse_query,
    problem::{Problem, Result},
};

const LONGEST_WAIT: Period = Period::seconds(300);
/// Entries in one member's `headers` or `tags`. Each takes far more memory than its text.
const MOST_ENTRIES: usize = 1_000;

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
            /// Jobs with one key run one at a time, in order.
            key: Option<String>,
            /// While a job with this value is unfinished, that twin stands for this one.
            unique: Option<String>,
            /// With `unique`: a waiting twin takes this payload, and a running one is followed by this job.
            replace: Option<bool>,
            /// The job runs as this connection of its queue's worker.
            connection: Option<Name>,
        }

        impl $(<$life>)? $name $(<$life>)? {
            fn options_with(self, headers: Headers, tags: Vec<String>) -> JobOptions {
                let Self { delay, at, priority, ttl, attempts, key, unique, replace, connection, .. } = self;
                let (priority, replace) = (priority.unwrap_or(0), replace.unwrap_or(false));
                JobOptions { delay, at, priority, ttl, attempts, key, unique, replace, tags, connection, headers }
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
        /// A label to find the job by. It may be repeated, up to 32 times.
        #[serde(default)]
        tag: Vec<String>,
    }
}

impl EnqueueQuery {
    pub fn options(mut self, headers: Headers) -> JobOptions {
        let tags = std::mem::take(&mut self.tag);
        self.options_with(headers, tags)
    }
}

impl<S: Sync> FromRequestParts<S> for EnqueueQuery {
    type Rejection = Problem;

    /// Serde refuses a parameter that is repeated, so the tags are taken out first.
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = parts.uri.query().unwrap_or_default();
        let is_tag = |pair: &&str| pair.split('=').next() == Some("tag");
        if !query.split('&').any(|pair| is_tag(&pair)) {
            return parse_query(query);
        }
        let (tags, others): (Vec<_>, Vec<_>) = query.split('&').partition(is_tag);
        let tags: Vec<(String, String)> = parse_query(&tags.join("&"))?;
        Ok(Self { tag: tags.into_iter().map(|(_, tag)| tag).collect(), ..parse_query(&others.join("&"))? })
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
        headers: Option<Few<Headers>>,
        /// Labels to find the job by; up to 32.
        #[schema(value_type = Option<Vec<String>>)]
        tags: Option<Few<Vec<String>>>,
        /// One more label.
        tag: Option<String>,
    }
}

impl BatchMember<'_> {
    /// How many headers and tags it has.
    pub fn entries(&self) -> usize {
        self.headers.as_ref().map_or(0, |headers| headers.0.len()) + self.tags.as_ref().map_or(0, |tags| tags.0.len())
    }

    pub fn options(mut self) -> JobOptions {
        let (Few(headers), Few(mut tags)) =
            (self.headers.take().unwrap_or_default(), self.tags.take().unwrap_or_default());
        tags.extend(self.tag.take());
        self.options_with(headers, tags)
    }
}

/// A collection that is refused as soon as it grows past [`MOST_ENTRIES`].
#[derive(Default)]
struct Few<T>(T);

impl<T: Default> Few<T> {
    fn gather<V, E: de::Error>(mut next: impl FnMut() -> Result<Option<V>, E>) -> Result<Self, E>
    where
        T: Extend<V>,
    {
        let mut all = T::default();
        for _ in 0..=MOST_ENTRIES {
            let Some(entry) = next()? else { return Ok(Self(all)) };
            all.extend([entry]);
        }
        Err(E::custom(format_args!("it has more than {MOST_ENTRIES} entries; move them into the payload")))
    }
}

impl<'de> Deserialize<'de> for Few<Headers> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Gathering::<Headers>(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Few<Vec<String>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Gathering::<Vec<String>>(PhantomData))
    }
}

struct Gathering<T>(PhantomData<T>);

impl<'de> Visitor<'de> for Gathering<Headers> {
    type Value = Few<Headers>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        Few::gather(|| entries.next_entry::<String, String>())
    }
}

impl<'de> Visitor<'de> for Gathering<Vec<String>> {
    type Value = Few<Vec<String>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of strings")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        Few::gather(|| elements.next_element::<String>())
    }
}

/// How long a request may be held open for a job to end, or to come.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Period")]
pub struct Wait(pub Duration);

impl TryFrom<Period> for Wait {
    type Error = BadInput;

    fn try_from(wait: Period) -> Result<Self, BadInput> {
        if wait > LONGEST_WAIT {
            let remedy = "wait less, then wait again (for a job to end, with GET /v1/jobs/{id})";
            return Err(BadInput::Invalid(format!("{wait} is past the limit of {LONGEST_WAIT}; {remedy}")));
        }
        Ok(Self(wait.0))
    }
}
