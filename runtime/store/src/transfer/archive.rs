//! A backup's file: a tar of small entries, so that no size need be known ahead.
//!
//! In order: `wharfie.json`, perhaps `secrets-key`, `tables/NAME/N`, `blobs/ID/N`, `end.json`, and `sha256`,
//! which is the digest of every byte before it.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tokio::io::{AsyncRead, AsyncReadExt};
use wharfie_model::quoted;

use super::{Contents, Ending, Outline, Piece, Transfer, TransferError, newest_schema};
use crate::rows::to_json;

const FORMAT: u32 = 1;
const BLOCK: usize = 512;
/// What ends a tar.
const TAIL: [u8; 2 * BLOCK] = [0; 2 * BLOCK];
const OUTLINE: &str = "wharfie.json";
const KEY: &str = "secrets-key";
const ENDING: &str = "end.json";
const DIGEST: &str = "sha256";

#[derive(Serialize, Deserialize)]
struct Opening {
    format: u32,
    has_key: bool,
    #[serde(flatten)]
    outline: Outline,
}

/// The part of an [`Opening`] that every release writes.
#[derive(Deserialize)]
struct Versions {
    format: u32,
    schema: i64,
    release: String,
}

impl Contents {
    /// The bytes of a backup.
    pub fn into_archive(self) -> impl Stream<Item = Transfer<Bytes>> + Send + use<> {
        let Self { outline, key, pieces } = self;
        let mut writer =
            Writer { digest: Sha256::new(), entries: 0, time: (outline.taken_at.0 / 1_000_000).unsigned_abs() };
        let opening = to_json(&Opening { format: FORMAT, has_key: key.is_some(), outline });
        let mut first = vec![writer.entry(OUTLINE, opening.into())];
        first.extend(key.map(|key| writer.entry(KEY, key.into())));
        let entries = stream::iter(first).chain(pieces.map(move |piece| writer.piece(piece?)));
        entries.map_ok(|parts| stream::iter(parts.into_iter().filter(|part| !part.is_empty()).map(Ok))).try_flatten()
    }

    /// Begins to read a backup. Damage may show only at its end, so [`Self::check`] one before acting on it.
    pub async fn from_archive(file: impl AsyncRead + Send + Unpin + 'static) -> Transfer<Self> {
        let mut reader = Reader { file, digest: Sha256::new() };
        let opening = reader.expect(OUTLINE).await.map_err(|error| match error {
            TransferError::Damaged(_) => TransferError::Refused(
                "this is not a Wharfie backup, or its start is damaged; unpack it first if it is compressed".into(),
            ),
            other => other,
        })?;
        let Versions { format, schema, release } = serde_json::from_slice(&opening).map_err(TransferError::damaged)?;
        if format > FORMAT || schema > newest_schema() {
            return Err(TransferError::Refused(format!(
                "the backup was made by a newer release of Wharfie, {}, and nothing was changed; use that release or a later one",
                quoted(&release)
            )));
        }
        let Opening { has_key, outline, .. } = serde_json::from_slice(&opening).map_err(TransferError::damaged)?;
        let key = match has_key {
            true => Some(String::from_utf8(reader.expect(KEY).await?).map_err(TransferError::damaged)?),
            false => None,
        };
        let pieces = stream::try_unfold(reader, |mut reader| async { Ok(Some((reader.piece().await?, reader))) });
        Ok(Self { outline, key, pieces: pieces.boxed() })
    }

    /// Reads to the end, to see that all is there and unchanged.
    pub async fn check(mut self) -> Transfer<Ending> {
        while let Some(piece) = self.pieces.try_next().await? {
            if let Piece::End(ending) = piece {
                return Ok(ending);
            }
        }
        Err(TransferError::damaged("it has no end"))
    }
}

fn header(name: &str, size: u64, time: u64) -> io::Result<Header> {
    let mut header = Header::new_ustar();
    header.set_path(name)?;
    header.set_entry_type(EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(time);
    header.set_cksum();
    Ok(header)
}

fn padding(size: usize) -> &'static [u8] {
    &TAIL[..size.next_multiple_of(BLOCK) - size]
}

struct Writer {
    digest: Sha256,
    entries: u64,
    time: u64,
}

impl Writer {
    fn piece(&mut self, piece: Piece) -> Transfer<Vec<Bytes>> {
        match piece {
            Piece::Rows(table, bytes) => self.entry(&format!("tables/{table}/{:09}", self.entries), bytes),
            Piece::Blob(id, bytes) => self.entry(&format!("blobs/{id}/{:09}", self.entries), bytes),
            Piece::End(ending) => {
                let ending = self.entry(ENDING, to_json(&ending).into())?;
                let digest = self.entry(DIGEST, hex::encode(self.digest.clone().finalize()).into())?;
                Ok([ending, digest, vec![Bytes::from_static(&TAIL)]].concat())
            }
        }
    }

    fn entry(&mut self, name: &str, bytes: Bytes) -> Transfer<Vec<Bytes>> {
        let header = Bytes::copy_from_slice(header(name, bytes.len() as u64, self.time)?.as_bytes());
        let padding = Bytes::from_static(padding(bytes.len()));
        let parts = vec![header, bytes, padding];
        parts.iter().for_each(|part| self.digest.update(part));
        self.entries += 1;
        Ok(parts)
    }
}

struct Reader<R> {
    file: R,
    digest: Sha256,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    async fn piece(&mut self) -> Transfer<Piece> {
        let (name, bytes) = self.entry().await?;
        match Vec::from_iter(name.split('/'))[..] {
            ["tables", table, _] => return Ok(Piece::Rows(table.into(), bytes.into())),
            ["blobs", id, _] => return Ok(Piece::Blob(id.parse().map_err(TransferError::damaged)?, bytes.into())),
            [ENDING] => {}
            _ => return Err(TransferError::damaged(format!("it has the unknown entry {}", quoted(&name)))),
        }
        let digest = hex::encode(self.digest.clone().finalize());
        if self.expect(DIGEST).await? != digest.as_bytes() {
            return Err(TransferError::damaged("its checksum does not match"));
        }
        if self.bytes(TAIL.len()).await? != TAIL || self.file.read(&mut [0]).await? > 0 {
            return Err(TransferError::damaged("something follows its end"));
        }
        serde_json::from_slice(&bytes).map(Piece::End).map_err(TransferError::damaged)
    }

    async fn expect(&mut self, wanted: &str) -> Transfer<Vec<u8>> {
        let (name, bytes) = self.entry().await?;
        if name == wanted { Ok(bytes) } else { Err(TransferError::damaged(format!("it lacks {wanted}"))) }
    }

    async fn entry(&mut self) -> Transfer<(String, Vec<u8>)> {
        let block = self.bytes(BLOCK).await?;
        let found = Header::from_byte_slice(&block);
        let name = String::from_utf8_lossy(&found.path_bytes()).into_owned();
        // Only a header that this module would have written is trusted for a size.
        let is_own = |size: &u64| {
            found.mtime().and_then(|time| header(&name, *size, time)).is_ok_and(|own| own.as_bytes()[..] == block[..])
        };
        let size = found.size().ok().filter(is_own).and_then(|size| usize::try_from(size).ok());
        let size = size.ok_or_else(|| TransferError::damaged("an entry's header is malformed"))?;
        let bytes = self.bytes(size).await?;
        if self.bytes(padding(size).len()).await? != padding(size) {
            return Err(TransferError::damaged("an entry's padding is malformed"));
        }
        Ok((name, bytes))
    }

    async fn bytes(&mut self, length: usize) -> Transfer<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(2 << 20));
        if (&mut self.file).take(length as u64).read_to_end(&mut bytes).await? < length {
            return Err(TransferError::damaged("it is cut short"));
        }
        self.digest.update(&bytes);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use wharfie_model::{blob::BlobId, time::Time};

    use super::*;

    async fn check(bytes: Vec<u8>) -> Transfer<Ending> {
        Contents::from_archive(io::Cursor::new(bytes)).await?.check().await
    }

    #[tokio::test]
    async fn any_cut_and_any_changed_byte_is_noticed() {
        let outline = Outline {
            release: "1".into(),
            taken_at: Time(0),
            blobs: 1,
            key_ids: Vec::new(),
            schema: 1,
            tables: Vec::new(),
        };
        let pieces = [
            Piece::Rows("jobs".into(), "rows".into()),
            Piece::Blob(BlobId([7; 16]), "bytes".into()),
            Piece::End(Ending { lost_blobs: 3 }),
        ];
        let contents = Contents { outline, key: Some("key".into()), pieces: stream::iter(pieces).map(Ok).boxed() };
        let whole = contents.into_archive().try_collect::<Vec<_>>().await.unwrap().concat();
        assert_eq!(check(whole.clone()).await.unwrap().lost_blobs, 3);
        assert_eq!(tar::Archive::new(&whole[..]).entries().unwrap().map(Result::unwrap).count(), 6);
        for place in 0..whole.len() {
            let mut changed = whole.clone();
            changed[place] ^= 1;
            assert!(check(changed).await.is_err() && check(whole[..place].to_vec()).await.is_err(), "byte {place}");
        }
    }
}
