//! Fills an empty database, which no server can open until it is whole.

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use foldhash::HashMap;
use futures_util::TryStreamExt;
use wharfie_model::{blob::Blob, id::Mint, time::Time};

use super::{
    Contents, Ending, Outline, Piece, Scan, Transfer, TransferError, find_blob,
    tables::{self, Inserter},
};
use crate::{
    Clock, Location, Objects, Parts, Result, StoreError, postgres,
    sql::{Link, Statement},
    sqlite,
};

/// A database in the making. If it is dropped, or the process dies, it never was.
#[async_trait]
pub(crate) trait Draft: Send {
    fn link(&mut self) -> &mut dyn Scan;

    /// Makes the tables of schema `version`, as SQLite has them.
    async fn create(&mut self, version: i64) -> Transfer<()>;

    /// Brings filled tables from schema `version` to this database's newest.
    async fn upgrade(&mut self, version: i64, now: Time) -> Transfer<()>;

    async fn publish(self: Box<Self>) -> Transfer<()>;
}

/// An empty database, which this process has to itself.
pub struct Target(Box<dyn Draft>);

/// What came of filling a [`Target`].
#[derive(Debug, Default)]
pub struct Loaded {
    /// How the source ended.
    pub ending: Ending,
    /// How many blobs the blob store had already. They were left as they were.
    pub blobs_found: u64,
}

impl Target {
    /// Refuses a database that is not empty.
    pub async fn claim(location: &Location) -> Transfer<Self> {
        Ok(Self(match location {
            Location::Sqlite(path) => sqlite::draft(path).await?,
            Location::Postgres(url) => postgres::draft(url).await?,
        }))
    }

    /// Writes the rows, and the blobs' bytes if there are `objects`, then checks the counts. `progress`
    /// hears how many more rows and blobs are done.
    pub async fn fill(
        &mut self,
        contents: Contents,
        objects: Option<&Objects>,
        progress: impl Fn(u64),
    ) -> Transfer<Loaded> {
        let Contents { outline, mut pieces, .. } = contents;
        let inserters = inserters(&outline).await?;
        self.0.create(outline.schema).await?;
        let link = self.0.link();
        // Migrations may have left first rows.
        for table in inserters.keys() {
            link.fetch(Statement::new(format!("DELETE FROM {table}"))).await?;
        }

        let (mut loaded, mut blobs, mut writing) = (Loaded::default(), 0, None::<BlobCopy>);
        loaded.ending = loop {
            match pieces.try_next().await?.ok_or_else(|| TransferError::damaged("it has no end"))? {
                Piece::Rows(table, bytes) => {
                    let unknown = || TransferError::damaged("it has rows of an unknown table");
                    let statement = inserters.get(&table).ok_or_else(unknown)?.insert(&bytes)?;
                    let rows = statement.rows as u64;
                    link.fetch(statement).await?;
                    progress(rows);
                }
                Piece::Blob(id, bytes) => {
                    let Some(objects) = objects else { continue };
                    let mut copy = match writing.take() {
                        Some(copy) if copy.blob.id == id => copy,
                        Some(copy) => return Err(TransferError::damaged(format!("{} is cut short", copy.blob.id))),
                        None => BlobCopy::begin(objects, find_blob(link, id).await?).await?,
                    };
                    if copy.add(objects, bytes).await? {
                        blobs += 1;
                        loaded.blobs_found += u64::from(copy.is_there);
                        progress(1);
                    } else {
                        writing = Some(copy);
                    }
                }
                Piece::End(ending) => break ending,
            }
        };

        for table in &outline.tables {
            check_count(&format!("rows of table {}", table.name), tables::count(link, &table.name).await?, table.rows)?;
        }
        if objects.is_some() {
            check_count("blobs", blobs + loaded.ending.lost_blobs, outline.blobs)?;
        }
        let now = Clock::default().now();
        self.0.upgrade(outline.schema, now).await?;
        disown(self.0.link(), outline.taken_at, now).await?;
        Ok(loaded)
    }

    /// Makes the filled database one that a server opens, durably and at once.
    pub async fn publish(self) -> Transfer<()> {
        self.0.publish().await
    }
}

/// The names in the statements are this release's own, never a file's.
async fn inserters(outline: &Outline) -> Transfer<HashMap<String, Inserter>> {
    let mut known = tables::of_schema(outline.schema).await?;
    known.retain(|table| table.name != sqlite::REPEATS || outline.tables.iter().any(|given| given.name == table.name));
    let given = outline.tables.iter().map(|table| (&table.name, &table.columns));
    if !given.eq(known.iter().map(|table| (&table.name, &table.columns))) {
        return Err(TransferError::Refused("the backup's tables are not those of its schema version in this release; use the build of Wharfie that made it".into()));
    }
    Ok(known.into_iter().map(|table| (table.name.clone(), Inserter::new(table))).collect())
}

fn check_count(what: &str, arrived: u64, expected: u64) -> Result<()> {
    if arrived == expected {
        return Ok(());
    }
    Err(StoreError::Rejected(format!("{arrived} {what} arrived, where the source has {expected}")))
}

/// Forgets the source's nodes, and keeps new ids above theirs even if the clock here is behind.
async fn disown(link: &mut dyn Link, taken_at: Time, now: Time) -> Result<()> {
    link.fetch(Statement::new("DELETE FROM nodes")).await?;
    link.fetch(sqlite::lapse_claims(now)).await?;
    let floor = Mint::first_at(taken_at.max(now));
    link.fetch(Statement::new("UPDATE installation SET id_floor = $1 WHERE id_floor < $1").bind(floor)).await.map(drop)
}

/// A blob whose bytes are arriving.
struct BlobCopy {
    blob: Blob,
    /// A blob never changes, so one that the store has is not written again.
    is_there: bool,
    left: u64,
    gathered: BytesMut,
    parts: Option<Parts>,
}

impl BlobCopy {
    async fn begin(objects: &Objects, blob: Blob) -> Transfer<Self> {
        let is_there = objects.has(&blob).await?;
        if !is_there {
            // A try that was killed may have left a part of it.
            objects.remove(&blob, None).await?;
        }
        Ok(Self { left: blob.size, blob, is_there, gathered: BytesMut::new(), parts: None })
    }

    /// Says whether those were the last.
    async fn add(&mut self, objects: &Objects, bytes: Bytes) -> Transfer<bool> {
        let too_long = || TransferError::damaged(format!("{} is too long", self.blob.id));
        self.left = self.left.checked_sub(bytes.len() as u64).ok_or_else(too_long)?;
        if self.is_there {
            return Ok(self.left == 0);
        }
        self.gathered.extend_from_slice(&bytes);
        while self.gathered.len() > objects.part_bytes() {
            let parts = match &mut self.parts {
                Some(parts) => parts,
                none => none.insert(objects.put_in_parts(&self.blob).await?),
            };
            parts.put(self.gathered.split_to(objects.part_bytes()).freeze()).await?;
        }
        if self.left > 0 {
            return Ok(false);
        }
        let rest = self.gathered.split().freeze();
        match &mut self.parts {
            Some(parts) => {
                parts.put(rest).await?;
                parts.complete().await?;
            }
            None => objects.put(&self.blob, rest).await?,
        }
        Ok(true)
    }
}
