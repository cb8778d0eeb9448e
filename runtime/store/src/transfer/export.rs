//! Turns a snapshot into pieces, no faster than they are taken.

use std::{
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    mem,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use wharfie_model::{
    blob::{Blob, BlobId, Phase},
    time::Time,
};

use super::{Contents, Ending, Outline, Piece, Source, Transfer, TransferError, find_blob, schema_version, tables};
use crate::{Objects, sqlite};

/// A piece ends with the row or the read that takes it past this.
const PIECE_BYTES: usize = 1 << 20;

struct Export {
    source: Box<dyn Source>,
    outline: Outline,
    objects: Option<Objects>,
    pieces: mpsc::Sender<Transfer<Piece>>,
}

pub(super) async fn start(mut source: Box<dyn Source>, objects: Option<Objects>, taken_at: Time) -> Transfer<Contents> {
    let schema = schema_version(source.link()).await?;
    let mut tables = tables::of_schema(schema).await?;
    tables.retain(|table| table.name != sqlite::REPEATS || source.has_repeats());
    for table in &mut tables {
        table.rows = tables::count(source.link(), &table.name).await?;
    }
    let blobs = tables::count(source.link(), &visible_blobs()).await?;
    let outline =
        Outline { release: env!("CARGO_PKG_VERSION").into(), taken_at, blobs, key_ids: Vec::new(), schema, tables };
    let (pieces, mut taken) = mpsc::channel(1);
    tokio::spawn(Export { source, outline: outline.clone(), objects, pieces }.run());
    Ok(Contents { outline, key: None, pieces: stream::poll_fn(move |context| taken.poll_recv(context)).boxed() })
}

fn visible_blobs() -> String {
    format!("blobs WHERE phase = {}", Phase::Visible as i64)
}

async fn send(pieces: &mpsc::Sender<Transfer<Piece>>, piece: Piece) -> Transfer<()> {
    pieces.send(Ok(piece)).await.map_err(|_| TransferError::Io(io::ErrorKind::BrokenPipe.into()))
}

impl Export {
    async fn run(mut self) {
        let ending = self.send_all().await;
        if ending.is_err() {
            self.source.abandon().await;
        }
        drop(self.source);
        _ = self.pieces.send(ending.map(Piece::End)).await;
    }

    async fn send_all(&mut self) -> Transfer<Ending> {
        self.send_tables().await?;
        let mut ending = Ending::default();
        let Some(objects) = self.objects.take() else {
            self.source.end_snapshot().await?;
            return Ok(ending);
        };
        let mut ids = self.list_blobs().await?;
        self.source.end_snapshot().await?;
        for _ in 0..self.outline.blobs {
            let mut id = BlobId([0; 16]);
            ids.read_exact(&mut id.0)?;
            let blob = find_blob(self.source.link(), id).await?;
            if !self.send_blob(&objects, &blob).await? {
                // This fails if the hold was lost with its connection, in which case the collector is to blame.
                find_blob(self.source.link(), id).await?;
                tracing::error!(blob = %id, "the blob store has lost a blob's bytes, so the copy lacks them");
                ending.lost_blobs += 1;
            }
        }
        Ok(ending)
    }

    async fn send_tables(&mut self) -> Transfer<()> {
        for table in &self.outline.tables {
            let (mut rows, mut bytes) = (self.source.link().scan(table.select()), Vec::new());
            while let Some(row) = rows.try_next().await? {
                table.encode(row, &mut bytes)?;
                if bytes.len() >= PIECE_BYTES {
                    send(&self.pieces, Piece::Rows(table.name.clone(), mem::take(&mut bytes).into())).await?;
                }
            }
            if !bytes.is_empty() {
                send(&self.pieces, Piece::Rows(table.name.clone(), bytes.into())).await?;
            }
        }
        Ok(())
    }

    /// The ids wait in a file, so that the snapshot need not last for as long as the bytes take.
    async fn list_blobs(&mut self) -> Transfer<Box<dyn Read + Send>> {
        if self.outline.blobs == 0 {
            return Ok(Box::new(io::empty()));
        }
        let mut file = BufWriter::new(tempfile::tempfile()?);
        let mut rows = self.source.link().scan(format!("SELECT id FROM {}", visible_blobs()));
        while let Some(row) = rows.try_next().await? {
            file.write_all(row.next()?)?;
        }
        let mut file = file.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        Ok(Box::new(BufReader::new(file)))
    }

    /// Says whether the store has it.
    async fn send_blob(&mut self, objects: &Objects, blob: &Blob) -> Transfer<bool> {
        let (mut bytes, mut left) = (Vec::new(), blob.size);
        if left > 0 {
            let mut chunks = match objects.read(blob, 0..blob.size).await {
                Ok(chunks) => chunks,
                Err(error) if objects.has(blob).await? => return Err(error.into()),
                Err(_) => return Ok(false),
            };
            while let Some(chunk) = chunks.try_next().await? {
                if bytes.len() >= PIECE_BYTES {
                    send(&self.pieces, Piece::Blob(blob.id, mem::take(&mut bytes).into())).await?;
                }
                left = left.saturating_sub(chunk.len() as u64);
                bytes.extend_from_slice(&chunk);
            }
        }
        if left > 0 {
            return Err(io::Error::other(format!("the bytes of {} ended early", blob.id)).into());
        }
        send(&self.pieces, Piece::Blob(blob.id, bytes.into())).await.map(|()| true)
    }
}
