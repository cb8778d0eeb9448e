//! The protocol's JSON, with its names and in its order.

use std::{collections::BTreeMap, net::IpAddr};

use serde::Serialize;
use wharfie_model::time::Time;

use super::{
    dates::{Calendar, NEVER},
    guard::Caller,
    routes::Action,
};
use crate::dropzone::zones::{self, Metrics, Notes};

/// Clients read most counts into 32 bits.
fn narrow(count: u64) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}

/// An object as text, which the protocol then sends as a JSON string.
pub fn heartbeat(calendar: &Calendar, started_at: Time) -> String {
    #[derive(Serialize)]
    struct Heartbeat {
        name: &'static str,
        version: &'static str,
        built: String,
    }
    let built = calendar.format(started_at, "%m/%d/%Y %H:%M:%S");
    serde_json::to_string_pretty(&Heartbeat { name: "BOG.DropZone", version: "2.4.4.0", built }).unwrap_or_default()
}

/// Sorts keys without regard to case, and then with small letters first.
pub fn in_reading_order(mut keys: Vec<String>) -> Vec<String> {
    keys.sort_by_cached_key(|key| (key.to_lowercase(), std::cmp::Reverse(key.clone())));
    keys
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Inquiry<'a> {
    tracking: &'a str,
    found: bool,
    expiration: String,
}

impl<'a> Inquiry<'a> {
    /// `expiry` is present if a payload was found.
    pub fn of(calendar: &Calendar, tracking: &'a str, expiry: Option<Option<Time>>) -> Self {
        let expiration = if expiry == Some(None) { NEVER.into() } else { calendar.write(expiry.flatten()) };
        Self { tracking, found: expiry.is_some(), expiration }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statistics<'a> {
    name: &'a str,
    recipients: BTreeMap<String, u64>,
    message: &'static str,
    reference_sets_failed_count: i32,
    payload_drop_offs_failed_count: i32,
    metrics: Metrics,
    payload_size: i64,
    payload_count: i64,
    payload_expired_count: i32,
    reference_size: i64,
    reference_count: i64,
    reference_expired_count: i32,
    blob_count: i32,
    last_dropoff: String,
    last_pickup: String,
    last_get_reference: String,
    last_set_reference: String,
}

impl<'a> Statistics<'a> {
    pub fn of(calendar: &Calendar, name: &'a str, zone: zones::Statistics) -> Self {
        let notes: Notes = zone.notes;
        Self {
            name,
            recipients: zone.recipients,
            message: "",
            reference_sets_failed_count: narrow(notes.failed_reference_sets),
            payload_drop_offs_failed_count: narrow(notes.failed_dropoffs),
            metrics: zone.metrics,
            payload_size: zone.payload_size,
            payload_count: zone.payload_count,
            payload_expired_count: narrow(notes.expired_payloads),
            reference_size: zone.reference_size,
            reference_count: zone.reference_count,
            reference_expired_count: narrow(notes.expired_references),
            blob_count: 0,
            last_dropoff: calendar.write(notes.last_dropoff),
            last_pickup: calendar.write(notes.last_pickup),
            last_get_reference: calendar.write(notes.last_get_reference),
            last_set_reference: calendar.write(notes.last_set_reference),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct SecurityInfo {
    ip_address: IpAddr,
    access_points: BTreeMap<String, BTreeMap<Action, u32>>,
    access_attempts_total_count: u64,
    failed_access_attempts_total_count: u64,
    failed_access_attempts_current_count: usize,
    first_attempt: String,
    latest_attempt: String,
}

impl SecurityInfo {
    pub fn of(calendar: &Calendar, caller: Caller) -> Self {
        Self {
            ip_address: caller.address,
            access_points: caller.calls,
            access_attempts_total_count: caller.attempts,
            failed_access_attempts_total_count: caller.failures,
            failed_access_attempts_current_count: caller.recent_failures.len(),
            first_attempt: calendar.write(Some(caller.first)),
            latest_attempt: calendar.write(Some(caller.latest)),
        }
    }
}
