//! `wharfie backup`.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;
use tempfile::NamedTempFile;
use wharfie_store::{Ending, Outline};

use crate::{
    client::{Client, download},
    commands::Format,
    exit::unless_interrupted,
    output,
};

#[derive(Args)]
pub struct Backup {
    /// The file to write
    file: PathBuf,
    /// Put the secrets key in too, so that whoever has the file can read every stored secret
    #[arg(long)]
    with_secrets_key: bool,
    /// Replace the file if it exists, once the new backup is whole
    #[arg(long)]
    force: bool,
}

impl Backup {
    pub(in crate::commands) async fn run(self, client: &Client, format: Format) -> Result<()> {
        let file = self.file.display();
        ensure!(
            self.file.as_os_str() != "-",
            "a backup is checked once it is written, so name a file; for a pipe, GET /v1/backup"
        );
        if let Ok(existing) = fs::symlink_metadata(&self.file) {
            ensure!(existing.is_file(), "{file} is not a plain file; choose another name");
            ensure!(self.force, "{file} exists; choose another name, or replace it with --force");
        }
        let saved = unless_interrupted(self.save(client)).await;
        let (outline, ending) = saved.with_context(|| format!("cannot back up to {file}"))?;
        match format {
            Format::Json => output::json(&json!({
                "file": file.to_string(),
                "taken_at": outline.taken_at,
                "jobs": outline.jobs(),
                "blobs": outline.blobs,
                "lost_blobs": ending.lost_blobs,
                "secrets_key": self.with_secrets_key,
                "key_ids": outline.key_ids,
            }))?,
            Format::Text => output::line(format_args!("Backed up {}, to {file}.", super::summary(&outline)))?,
        }
        output::note(match (super::needed_keys(&outline), self.with_secrets_key) {
            (None, _) => "The backup has no secrets key, since the server has none.".into(),
            (Some(keys), true) => {
                format!("{keys} is in the backup: whoever has the file can read every stored secret.")
            }
            (Some(keys), false) => format!(
                "{keys} is not in the backup, and stored secrets cannot be restored without it. \
                 Keep a copy of it elsewhere, or add --with-secrets-key."
            ),
        });
        match super::losses(&ending) {
            Some(losses) => bail!("{losses}; the rest can be restored, and the server's log names those blobs"),
            None => Ok(()),
        }
    }

    /// The file is private from its first moment, and gets its name once it is synced and has been read back.
    async fn save(&self, client: &Client) -> Result<(Outline, Ending)> {
        let path = std::path::absolute(&self.file)?;
        let folder = path.parent().unwrap_or(&path);
        let mut draft = NamedTempFile::with_prefix_in(".wharfie-backup-", folder)?;
        let request = client.get(&["backup"]).query(&[("secrets_key", self.with_secrets_key)]);
        let response = client.open(request.timeout(download::TRANSFER_TIME)).await?;
        download::copy(response, |piece| Ok(draft.write_all(piece)?)).await?;
        draft.as_file().sync_all()?;
        let checked = super::check(draft.path()).await?;
        let named = if self.force { draft.persist(&path) } else { draft.persist_noclobber(&path) };
        named.map_err(|failure| failure.error)?;
        File::open(folder)?.sync_all()?;
        Ok(checked)
    }
}
