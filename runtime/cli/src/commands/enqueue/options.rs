//! A new job's options: as flags, in a query, and in a batch's member.

use std::{collections::BTreeMap, num::NonZeroU32};

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use reqwest::{
    RequestBuilder,
    header::{HeaderName, HeaderValue},
};
use serde::{Serialize, Serializer};
use wharfie_model::{
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob},
    name::Name,
    time::{Period, Time},
};

/// Serialises as a batch's member does, less its payload.
#[derive(Args, Clone, Default, Serialize)]
pub struct Options {
    /// Run it after this long, like 90s or "1h 30m"
    #[arg(long, value_name = "DURATION", conflicts_with = "at")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Period>,
    /// Run it at this time, like 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    /// Higher runs first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i16>,
    /// Let it expire if it has not started within this long
    #[arg(long, value_name = "DURATION")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Period>,
    /// How many tries it gets [default: the queue's]
    #[arg(long, value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<NonZeroU32>,
    /// Jobs with one key run one at a time, in order
    #[arg(long, value_name = "TEXT")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Add nothing while a job with this value is unfinished
    #[arg(long, value_name = "TEXT")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique: Option<String>,
    /// With --unique: give a waiting twin this payload, or run again after a running one
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    /// Run it as this connection of the queue's worker
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Name>,
    /// A label to find it by; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// A header for the handler to read; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_object")]
    pub headers: Vec<(String, String)>,
}

impl Options {
    /// Adds these options to a request for one job.
    pub fn put_on(&self, request: RequestBuilder) -> RequestBuilder {
        let single = Self { tags: Vec::new(), headers: Vec::new(), ..self.clone() };
        let request = self.tags.iter().fold(request.query(&single), |request, tag| request.query(&[("tag", tag)]));
        (self.headers.iter())
            .fold(request, |request, (name, value)| request.header(format!("wharfie-header-{name}"), value.as_bytes()))
    }

    /// Refuses what the server would, by the server's own rules.
    pub fn check(self) -> Result<()> {
        let Self { delay, at, priority, ttl, attempts, key, unique, replace, connection, tags, headers } = self;
        let (priority, attempts) = (priority.unwrap_or_default(), attempts.map(NonZeroU32::get));
        let headers = headers.into_iter().collect();
        let options =
            JobOptions { delay, at, priority, ttl, attempts, key, unique, replace, tags, connection, headers };
        NewJob::new(JobId(0), QueueId(0), Body::json(""), options, None, Timestamp::now().into())?;
        Ok(())
    }
}

fn parse_header(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).context("write it as NAME=VALUE")?;
    let name: HeaderName = name.parse().context("use letters, digits, `-`, `_` and `.` in the name")?;
    HeaderValue::from_bytes(value.as_bytes()).context("the value cannot hold line breaks or control characters")?;
    Ok((name.to_string(), value.to_owned()))
}

/// Joins the values of a repeated name with commas, as the server does for one job.
fn as_object<S: Serializer>(headers: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    let mut joined = BTreeMap::<&str, String>::new();
    for (name, value) in headers {
        joined.entry(name).and_modify(|all| all.extend([", ", value])).or_insert_with(|| value.clone());
    }
    joined.serialize(serializer)
}
