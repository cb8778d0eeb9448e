//! The list of bridges.

pub mod conductor;
pub mod dropzone;

use std::sync::Arc;

use anyhow::Result;
use wharfie_bridges::{Bridge, Footing};

use super::settings::Settings;

/// Makes every bridge.
pub fn open(settings: &Settings, footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
    let mut bridges = settings.conductor.open(footing)?;
    bridges.extend(settings.dropzone.open(footing)?);
    Ok(bridges)
}
