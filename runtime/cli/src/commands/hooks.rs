//! `wharfie hooks`.

use anyhow::Result;
use clap::Subcommand;

use super::Format;
use crate::client::Client;

#[derive(Subcommand)]
pub enum Verb {
    /// List
    List,
}

impl Verb {
    pub(super) async fn run(self, _client: &Client, _format: Format) -> Result<()> {
        Ok(())
    }
}
