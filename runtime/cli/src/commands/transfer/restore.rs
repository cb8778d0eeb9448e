//! `wharfie restore`.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use wharfie_store::{Location, Outline, Target};

use crate::{
    exit::unless_interrupted,
    output,
    server::{
        self, KEY_FILE,
        settings::{Settings, Storage},
    },
};

#[derive(Args)]
pub struct Restore {
    /// A file that `wharfie backup` wrote
    file: PathBuf,
    /// Only see that the file is whole and that this release can restore it
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    storage: Storage,
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let file = self.file.display().to_string();
        let failed = || format!("cannot restore {file}");
        let is_stream = fs::metadata(&self.file).is_ok_and(|file| !file.is_file());
        ensure!(self.check || !is_stream, "{file} is not a plain file, and a backup is read twice; save it first");
        // Nothing is touched before all of it is known to be sound.
        let (outline, ending) = super::check(&self.file).await.with_context(failed)?;
        if self.check {
            output::line(format_args!("The backup is whole, and has {}.", super::summary(&outline)))?;
        } else {
            let settings = self.storage.resolve()?;
            let has_key = unless_interrupted(restore(&self.file, &settings)).await.with_context(failed)?;
            output::line(format_args!("Restored {}.", super::summary(&outline)))?;
            output::note(next_steps(&outline, has_key, &settings));
        }
        super::losses(&ending).into_iter().for_each(|losses| output::note(format_args!("warning: {losses}")));
        Ok(())
    }
}

/// Says whether the backup has the secrets key.
async fn restore(file: &Path, settings: &Settings) -> Result<bool> {
    let mut contents = super::open(file).await?;
    let (key, key_file) = (contents.key.take(), settings.data.join(KEY_FILE));
    let is_shared = matches!(settings.store, Location::Postgres(_));
    if !is_shared || key.is_some() {
        server::create_data_folder(&settings.data)?;
    }
    let mut target = Target::claim(&settings.store).await?;
    let unsaved_key = match (&key, fs::read_to_string(&key_file)) {
        (None, _) => None,
        (Some(key), Err(error)) if error.kind() == ErrorKind::NotFound => Some(key),
        (Some(key), Ok(there)) if there.trim() == key.trim() => None,
        _ => bail!("{} is not the backup's key, and is never overwritten; move it aside", key_file.display()),
    };
    let objects = settings.blobs.open(&settings.data, is_shared)?.objects;
    ensure!(
        objects.is_some() || contents.outline.blobs == 0,
        "it has blobs, and PostgreSQL has no place for them; name the nodes' blob store with --blobs"
    );
    super::fill(&mut target, contents, objects.as_ref()).await?;
    if let Some(key) = unsaved_key {
        server::save_key(key.trim(), &key_file)?;
    }
    target.publish().await?;
    Ok(key.is_some())
}

fn next_steps(outline: &Outline, has_key: bool, settings: &Settings) -> String {
    let key_file = settings.data.join(KEY_FILE);
    let (key_file, is_shared) = (key_file.display(), matches!(settings.store, Location::Postgres(_)));
    let key = match super::needed_keys(outline) {
        None => String::new(),
        Some(_) if has_key && is_shared => {
            format!("The secrets key is in {key_file}; give it to every node with --secrets-key-file.\n")
        }
        Some(_) if has_key => format!("The secrets key is in {key_file}, where the server looks for it.\n"),
        Some(keys) => format!(
            "{keys} is not in the backup, and a server that has stored secrets does not start \
             without it. Give it in WHARFIE_SECRETS_KEY or --secrets-key-file{}. If it is lost for good, start once \
             with `--lost-secrets-key {}`, which deletes those secrets.\n",
            if is_shared { String::new() } else { format!(", or copy it to {key_file}") },
            if let [id] = &outline.key_ids[..] { id.as_str() } else { "ID" }
        ),
    };
    format!(
        "{key}The admin token is not part of a backup; all other tokens are as they were then.\n\
         Jobs that were running then run again, as soon as a server starts. Keep the old server stopped."
    )
}
