//! `wharfie blobs`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::Subcommand;
use futures_util::TryStreamExt;
use reqwest::{
    Body, Method,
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
    client::{
        Client, Reply,
        download::{LONGEST_SILENCE, TRANSFER_TIME, copy, save},
    },
    exit::Status,
    output::{self, progress, words},
};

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
    let bar = progress::of_bytes(size)?;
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
