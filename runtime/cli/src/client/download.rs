//! Replies that are too large to hold.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Result, anyhow};
use reqwest::Response;
use tokio::time::timeout;

use crate::{
    exit::{Status, unless_interrupted},
    output::progress,
};

/// A large body on a slow link outlasts any time-out that suits other requests.
pub const TRANSFER_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
pub const LONGEST_SILENCE: Duration = Duration::from_secs(120);

/// Replaces a file only with the whole body. A device, a pipe or a link is written through.
pub async fn save(response: Response, path: &Path) -> Result<()> {
    let existing = fs::symlink_metadata(path).ok();
    if existing.as_ref().is_some_and(|details| !details.is_file()) {
        let mut file = File::create(path)?;
        return copy(response, |piece| Ok(file.write_all(piece)?)).await;
    }
    let permissions = existing.map_or_else(|| Permissions::from_mode(0o666), |details| details.permissions());
    unless_interrupted(async move {
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(path))?;
        copy(response, |piece| Ok(file.write_all(piece)?)).await?;
        Ok(file.persist(path).map(drop)?)
    })
    .await
}

pub async fn copy(mut response: Response, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let bar = progress::of_bytes(response.content_length())?;
    loop {
        let piece = timeout(LONGEST_SILENCE, response.chunk()).await.map_err(|_| anyhow!("the server fell silent"));
        let piece = piece.and_then(|piece| Ok(piece?)).map_err(|error| {
            let (cause, so_far) = (error.root_cause(), bar.position());
            Status::Unreachable.because(format!("the download broke off after {so_far} bytes: {cause}; try again"))
        })?;
        let Some(piece) = piece else { return Ok(()) };
        write(&piece)?;
        bar.inc(piece.len() as u64);
    }
}
