//! Which tables there are, and their rows as bytes.
//!
//! The list comes from the catalogue of an empty SQLite database that has had the same migrations. So a
//! new table is copied with no change here, and other programs' tables in a PostgreSQL database are not.

use bytes::{Buf, BufMut};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, SqliteConnection};

use super::{Scan, Transfer, TransferError};
use crate::{
    OpenError, Result, StoreError,
    sql::{Batch, Link, Row, Statement, only},
    sqlite,
};

/// The length that stands for NULL. Any other is followed by that many bytes.
const NULL: u32 = u32::MAX;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Table {
    pub name: String,
    pub rows: u64,
    pub columns: Vec<(String, Kind)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Integer,
    Text,
    Blob,
}

/// The tables of a schema version, with no rows counted.
pub(super) async fn of_schema(version: i64) -> Transfer<Vec<Table>> {
    if version > super::newest_schema() {
        return Err(OpenError::Newer(version).into());
    }
    let place = "a database in memory";
    let mut model =
        SqliteConnection::connect("sqlite::memory:").await.map_err(|error| OpenError::failed(place, error))?;
    let migrated = sqlite::MIGRATIONS.run_direct(Some(version), &mut model, false).await;
    migrated.map_err(|error| OpenError::migrating(place, error))?;
    // A batch's first column must hold no NULL.
    let sql = "SELECT tables.name, columns.name, columns.type \
               FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns \
               WHERE tables.type = 'table' AND tables.name NOT GLOB '_sqlx_*' AND tables.name NOT GLOB 'sqlite_*' \
               ORDER BY tables.name, columns.pk = 0 AND NOT columns.\"notnull\", columns.cid";
    let mut tables = Vec::<Table>::new();
    for row in model.fetch(Statement::new(sql)).await? {
        let (name, column): (String, String) = (row.next()?, row.next()?);
        let kind = match row.next::<&str>()? {
            "INTEGER" => Kind::Integer,
            "TEXT" => Kind::Text,
            "BLOB" => Kind::Blob,
            other => return Err(StoreError::malformed(format!("{name}.{column} has the type {other}")).into()),
        };
        match tables.last_mut().filter(|table| table.name == name) {
            Some(table) => table.columns.push((column, kind)),
            None => tables.push(Table { name, rows: 0, columns: vec![(column, kind)] }),
        }
    }
    Ok(tables)
}

/// Counts the rows that follow `FROM`.
pub(super) async fn count(link: &mut dyn Scan, rows: &str) -> Result<u64> {
    only(link.scan(format!("SELECT count(*) FROM {rows}")).try_collect().await?)?.next_number()
}

impl Table {
    pub fn select(&self) -> String {
        let columns = Vec::from_iter(self.columns.iter().map(|(name, _)| name.as_str()));
        format!("SELECT {} FROM {}", columns.join(", "), self.name)
    }

    /// Appends a row of [`Self::select`] to `bytes`.
    pub fn encode(&self, row: Row, bytes: &mut Vec<u8>) -> Result<()> {
        let mut put = |value: Option<&[u8]>| {
            // Neither database holds a value of 4 GiB.
            bytes.put_u32(value.map_or(NULL, |value| value.len() as u32));
            bytes.extend_from_slice(value.unwrap_or_default());
        };
        for (_, kind) in &self.columns {
            match kind {
                Kind::Integer => put(row.next::<Option<i64>>()?.map(i64::to_be_bytes).as_ref().map(|bytes| &bytes[..])),
                Kind::Text => put(row.next::<Option<&str>>()?.map(str::as_bytes)),
                Kind::Blob => put(row.next()?),
            }
        }
        Ok(())
    }
}

/// Makes the statements that fill one table.
pub(super) struct Inserter {
    table: String,
    columns: Vec<(&'static str, Kind)>,
}

impl Inserter {
    /// The columns' names are leaked, since a batch wants them for good and a process fills one database.
    pub fn new(table: Table) -> Self {
        let columns = table.columns.into_iter().map(|(name, kind)| (&*name.leak(), kind));
        Self { table: table.name, columns: columns.collect() }
    }

    /// Inserts rows that [`Table::encode`] wrote.
    pub fn insert<'a>(&self, bytes: &'a [u8]) -> Transfer<Statement<'a>> {
        let malformed = || TransferError::damaged(format!("a row of table {} is malformed", self.table));
        self.decode(bytes).ok_or_else(malformed)
    }

    fn decode<'a>(&self, mut bytes: &'a [u8]) -> Option<Statement<'a>> {
        let mut columns: Vec<Vec<Option<&[u8]>>> = vec![Vec::new(); self.columns.len()];
        while !bytes.is_empty() {
            for column in &mut columns {
                let length = bytes.try_get_u32().ok()?;
                column.push(if length == NULL { None } else { Some(bytes.split_off(..length as usize)?) });
            }
        }
        let mut batch = Batch::of(0..columns.first()?.len());
        for (&(name, kind), values) in self.columns.iter().zip(columns) {
            batch = match kind {
                Kind::Integer => batch.with(name, read(values, |bytes| bytes.try_into().ok().map(i64::from_be_bytes))?),
                Kind::Text => batch.with(name, read(values, |bytes| str::from_utf8(bytes).ok())?),
                Kind::Blob => batch.with(name, values),
            };
        }
        Some(batch.insert_into(&self.table))
    }
}

/// Converts each value that is not NULL, unless one is malformed.
fn read<'a, T>(values: Vec<Option<&'a [u8]>>, convert: impl Fn(&'a [u8]) -> Option<T>) -> Option<Vec<Option<T>>> {
    values.into_iter().map(|value| value.map_or(Some(None), |bytes| convert(bytes).map(Some))).collect()
}
