//! The commands that copy a whole installation, and what they share.

mod backup;
mod migrate;
mod restore;

use std::path::Path;

use anyhow::{Context, Result};
use wharfie_store::{Contents, Ending, Loaded, Objects, Outline, Target};

pub use self::{backup::Backup, migrate::Migrate, restore::Restore};
use crate::output::{self, progress, words};

async fn open(file: &Path) -> Result<Contents> {
    let opened = tokio::fs::File::open(file).await.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Contents::from_archive(tokio::io::BufReader::with_capacity(1 << 20, opened)).await?)
}

/// Reads a whole backup, to see that it is sound.
async fn check(file: &Path) -> Result<(Outline, Ending)> {
    let contents = open(file).await?;
    Ok((contents.outline.clone(), contents.check().await?))
}

/// Fills `target` behind a bar, which shows only on a terminal.
async fn fill(target: &mut Target, contents: Contents, objects: Option<&Objects>) -> Result<Loaded> {
    let total = contents.outline.rows() + objects.map_or(0, |_| contents.outline.blobs);
    let bar = progress::bar(Some(total), "{wide_bar} {human_pos} of {human_len} rows and blobs, {eta} left")?;
    let loaded = target.fill(contents, objects, |more| bar.inc(more)).await?;
    bar.finish_and_clear();
    if loaded.blobs_found > 0 {
        output::note(format_args!(
            "The blob store already had {}. Two installations must not run on one store: each would delete the other's.",
            words::counted(loaded.blobs_found, "blob")
        ));
    }
    Ok(loaded)
}

/// Like `3 jobs and 1 blob, as of 2030-01-31 09:00:00`.
fn summary(outline: &Outline) -> String {
    let (jobs, blobs) = (words::counted(outline.jobs(), "job"), words::counted(outline.blobs, "blob"));
    format!("{jobs} and {blobs}, as of {}", words::time(outline.taken_at))
}

/// The subject of a sentence about the keys that a backup needs, if it needs any.
fn needed_keys(outline: &Outline) -> Option<String> {
    match &outline.key_ids[..] {
        [] => None,
        [id] => Some(format!("The secrets key (id {id})")),
        ids => Some(format!("The set of secrets keys (ids {}; a rotation has not ended)", ids.join(" and "))),
    }
}

/// What to say if the source's blob store was not whole.
fn losses(ending: &Ending) -> Option<String> {
    let lost = words::counted(ending.lost_blobs, "blob");
    (ending.lost_blobs > 0)
        .then(|| format!("the source's blob store had lost the bytes of {lost}, so the copy lacks them"))
}
