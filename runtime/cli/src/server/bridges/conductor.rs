//! The settings for Conductor.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use serde::Deserialize;
use wharfie_bridges::{Bridge, Footing};

/// Flags and variables, or the `[conductor]` table of the settings file.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConductorOptions {}

impl ConductorOptions {
    /// Lays these over the `file`'s.
    pub fn over(self, _file: Self) -> Self {
        self
    }

    pub fn open(&self, _footing: &Footing) -> Result<Vec<Arc<dyn Bridge>>> {
        Ok(Vec::new())
    }
}
