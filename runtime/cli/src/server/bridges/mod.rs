//! The list of bridges.

pub mod amqp;
pub mod camunda;
pub mod conductor;
pub mod dropzone;
pub mod records365;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use wharfie_bridges::{Bridge, Footing};
use wharfie_model::time::Period;

use super::settings::Settings;

const TIMEOUT: Period = Period::seconds(30);
/// A poll may be held for a second.
const LEAST_TIMEOUT: Period = Period::seconds(2);

/// Makes every bridge.
pub fn open(settings: &Settings, footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
    let mut bridges = settings.conductor.open(footing)?;
    bridges.extend(settings.dropzone.open(footing)?);
    bridges.extend(settings.amqp.open(footing, &settings.extra_cas)?);
    bridges.push(settings.records365.open(footing)?);
    bridges.extend(settings.camunda.open(footing)?);
    Ok(bridges)
}

/// For each call to a server that is polled for work.
fn call_timeout(given: Option<Period>) -> Result<Duration> {
    let timeout = given.unwrap_or(TIMEOUT);
    ensure!(timeout >= LEAST_TIMEOUT, "a timeout of {timeout} would cut off its polls; give at least {LEAST_TIMEOUT}");
    Ok(timeout.0)
}
