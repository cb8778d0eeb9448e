//! `wharfie blobs`.

use std::{
    fs::{self, File, Permissions},
    io::{self, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use clap::Subcommand;
use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{
    Body, Method, Response,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use serde::Deserialize;
use tokio::{io::AsyncRead, time::timeout};
use tokio_util::io::ReaderStream;
use wharfie_model::{
    blob::BlobId,
    time::{Period, Time},
};

use super::Format;
use crate::{
    client::{Client, Reply},
    exit::Status,
    output::{self, words},
};

/// A large blob on a slow link outlasts any time-out that suits other requests.
pub(super) const TRANSFER_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const PIECE_BYTES: usize = 256 << 10;
/// The most that is shown on a terminal.
const SHOWN_BYTES: u64 = 1 << 20;

#[derive(Subcommand)]
pub enum Verb {
    /// Upload a file, and print its blob's id
    Put {
        /// The file, or `-` to read standard input
        file: PathBuf,
        /// Its media type
        #[arg(long, value_name = "TYPE", default_value = "application/octet-stream")]
        content_type: String,
        /// Keep it this long even if nothing names it [default: 24h]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Period>,
    },
    /// Download a blob
    Get {
        /// The blob
        id: BlobId,
        /// Write it to this file, and not to standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete a blob that nothing names
    Delete {
        /// The blob
        id: BlobId,
    },
    /// Print a URL that needs no token: to download a blob, or to upload one once
    Link {
        /// The blob to download
        #[arg(required_unless_present = "upload", conflicts_with_all = ["upload", "max_size", "ttl"])]
        id: Option<BlobId>,
        /// Make a URL to PUT a new blob to
        #[arg(long)]
        upload: bool,
        /// How long the URL works [default: 1h]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Period>,
        /// The most that may be uploaded [default: 1GiB]
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
        /// Keep the upload this long even if nothing names it [default: 24h]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Period>,
    },
}

#[derive(Deserialize)]
struct Stored {
    id: BlobId,
}

#[derive(Deserialize)]
struct Link {
    id: BlobId,
    method: String,
    path: String,
    expires_at: Time,
}

impl Verb {
    pub(super) async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Put { file, content_type, ttl } => {
                format.one(&put(client, &file, content_type, ttl).await?, |stored| output::line(stored.id))
            }
            Self::Get { id, output } => get(client, id, output.as_deref()).await,
            Self::Delete { id } => {
                client.send(client.request(Method::DELETE, &["blobs", &id.to_string()])).await.map(drop)
            }
            Self::Link { id, expires_in, max_size, ttl, .. } => {
                let request = match id {
                    Some(id) => client.request(Method::POST, &["blobs", &id.to_string(), "links"]),
                    None => client.request(Method::POST, &["blobs", "uploads"]),
                };
                let request = request
                    .query(&[("expires_in", expires_in), ("ttl", ttl)])
                    .query(&[("max_bytes", max_size.map(|size| size.as_u64()))]);
                format.one(&client.read(request).await?, |Link { id, method, path, expires_at }| {
                    output::note(format_args!("{method} {id} with this until {}:", words::time(*expires_at)));
                    output::line(format_args!("{}{path}", client.url()))
                })
            }
        }
    }
}

/// A bar that shows only on a terminal.
fn bar(size: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}"),
        None => (ProgressBar::no_length(), "{bytes}, {bytes_per_sec}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?).with_finish(ProgressFinish::AndClear))
}

async fn put(client: &Client, path: &Path, content_type: String, ttl: Option<Period>) -> Result<Reply<Stored>> {
    let (source, size): (Box<dyn AsyncRead + Send + Unpin>, _) = if path == "-" {
        (Box::new(tokio::io::stdin()), None)
    } else {
        let unreadable = || format!("cannot read {}", path.display());
        let file = tokio::fs::File::open(path).await.with_context(unreadable)?;
        let details = file.metadata().await.with_context(unreadable)?;
        ensure!(!details.is_dir(), "{} is a folder; pack it into one file first", path.display());
        // Pipes, and the files under /proc, say that they are empty.
        (Box::new(file), Some(details.len()).filter(|size| *size > 0))
    };
    let bar = bar(size)?;
    let progress = bar.clone();
    let pieces =
        ReaderStream::with_capacity(source, PIECE_BYTES).inspect_ok(move |piece| progress.inc(piece.len() as u64));
    let mut request =
        client.request(Method::POST, &["blobs"]).query(&[("ttl", ttl)]).header(CONTENT_TYPE, content_type);
    if let Some(size) = size {
        request = request.header(CONTENT_LENGTH, size);
    }
    let reply = client.read(request.timeout(TRANSFER_TIME).body(Body::wrap_stream(pieces))).await;
    bar.finish_and_clear();
    reply
}

async fn get(client: &Client, id: BlobId, path: Option<&Path>) -> Result<()> {
    let opening = client.open(client.get(&["blobs", &id.to_string()]).timeout(TRANSFER_TIME));
    let silent = |_| Status::Unreachable.because(format!("the server at {} fell silent; try again", client.url()));
    let response = timeout(LONGEST_SILENCE, opening).await.map_err(silent)??;
    let Some(path) = path else {
        if !io::stdout().is_terminal() {
            return copy(response, output::verbatim).await;
        }
        if response.content_length().is_none_or(|size| size > SHOWN_BYTES) {
            bail!("the blob is too large to show; send it to a pipe, or to a file with --output");
        }
        return output::content(&response.bytes().await?);
    };
    save(response, path).await.with_context(|| format!("cannot download to {}", path.display()))
}

/// Replaces a file only with the whole blob. A device, a pipe or a link is written through.
pub(super) async fn save(response: Response, path: &Path) -> Result<()> {
    let existing = fs::symlink_metadata(path).ok();
    if existing.as_ref().is_some_and(|details| !details.is_file()) {
        let mut file = File::create(path)?;
        return copy(response, |piece| Ok(file.write_all(piece)?)).await;
    }
    let permissions = existing.map_or_else(|| Permissions::from_mode(0o666), |details| details.permissions());
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(path))?;
    copy(response, |piece| Ok(file.write_all(piece)?)).await?;
    Ok(file.persist(path).map(drop)?)
}

pub(super) async fn copy(mut response: Response, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let bar = bar(response.content_length())?;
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
