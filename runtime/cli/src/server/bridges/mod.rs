//! The list of bridges.

pub mod amqp;
pub mod camunda;
pub mod conductor;
pub mod dropzone;
pub mod records365;

use std::sync::Arc;

use anyhow::Result;
use wharfie_bridges::{Bridge, Footing};

use super::settings::Settings;

/// Makes every bridge.
pub fn open(settings: &Settings, footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
    let mut bridges = settings.conductor.open(footing)?;
    bridges.extend(settings.dropzone.open(footing)?);
    bridges.extend(settings.amqp.open(footing, &settings.extra_cas)?);
    bridges.push(settings.records365.open(footing)?);
    bridges.extend(settings.camunda.open(footing)?);
    Ok(bridges)
}
