//! Statements and rows in a form that both databases take.
//!
//! A statement has either parameters (`$1`, `$2`, …) or a table of rows, which its text reads as
//! `batch`. `column IN_BATCH` is true if the column equals the first column of any such row.
//! `FOR_UPDATE` locks the selected rows where there are other writers.
//!
//! `LOOK_UP[table: condition]` joins the one row that the condition finds, if there is one, in a form
//! that leaves the planner no choice: a queue's tables go from empty to huge and back faster than
//! statistics can follow.

use std::borrow::Cow;

use async_trait::async_trait;
use futures_util::{Stream, TryStreamExt};
use sqlx::{Decode, Postgres, Row as _, Sqlite, Type, postgres::PgRow, sqlite::SqliteRow};

use crate::{Result, StoreError};

/// The values of one column, or the one value of a parameter.
#[derive(Clone)]
pub(crate) enum Values<'a> {
    Int(Vec<Option<i64>>),
    Text(Vec<Option<&'a str>>),
    Bytes(Vec<Option<Cow<'a, [u8]>>>),
}

/// A Rust value that can be bound.
pub(crate) trait Bind<'a>: Sized {
    fn values(items: impl Iterator<Item = Option<Self>>) -> Values<'a>;
}

macro_rules! bind_as {
    ($variant:ident, $type:ty, $convert:expr) => {
        impl<'a> Bind<'a> for $type {
            fn values(items: impl Iterator<Item = Option<Self>>) -> Values<'a> {
                Values::$variant(items.map(|item| item.map($convert)).collect())
            }
        }
    };
}

bind_as!(Int, i64, |number| number);
bind_as!(Int, u32, i64::from);
bind_as!(Int, usize, |number| i64::try_from(number).unwrap_or(i64::MAX));
bind_as!(Int, wharfie_model::time::Time, |time| time.0);
bind_as!(Int, wharfie_model::id::JobId, |id| id.0);
bind_as!(Int, wharfie_model::id::QueueId, |id| id.0);
bind_as!(Int, wharfie_model::job::JobState, |state| state as i64);
bind_as!(Text, &'a str, |text| text);
bind_as!(Bytes, &'a [u8], Cow::Borrowed);
bind_as!(Bytes, Vec<u8>, Cow::Owned);
bind_as!(Bytes, Cow<'a, [u8]>, |bytes| bytes);

impl<'a, T: Bind<'a>> Bind<'a> for Option<T> {
    fn values(items: impl Iterator<Item = Option<Self>>) -> Values<'a> {
        T::values(items.map(Option::flatten))
    }
}

#[derive(Clone)]
pub(crate) struct Statement<'a> {
    pub sql: Cow<'static, str>,
    pub values: Vec<Values<'a>>,
    /// The names of the batch's columns. Empty if `values` are parameters.
    pub columns: Vec<&'static str>,
    pub rows: usize,
}

impl<'a> Statement<'a> {
    pub fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), values: Vec::new(), columns: Vec::new(), rows: 1 }
    }

    /// Gives the next parameter.
    pub fn bind<T: Bind<'a>>(mut self, value: T) -> Self {
        self.values.push(T::values(std::iter::once(Some(value))));
        self
    }

    /// The text, with each look-up written by `join` from its table and its condition.
    pub fn with_look_ups(&self, join: impl Fn(&str, &str) -> String) -> String {
        let mut parts = self.sql.split("LOOK_UP[");
        let mut sql = parts.next().unwrap_or_default().to_owned();
        for ((table, condition), rest) in parts
            .filter_map(|part| part.split_once(']'))
            .filter_map(|(inside, rest)| Some((inside.split_once(':')?, rest)))
        {
            sql.extend([&join(table, condition), rest]);
        }
        sql
    }

    pub fn is_batch(&self) -> bool {
        !self.columns.is_empty()
    }
}

/// Builds a statement's table from a list of items, a column at a time.
pub(crate) struct Batch<'a, I> {
    items: I,
    statement: Statement<'a>,
}

impl<'a, I: Iterator + Clone> Batch<'a, I> {
    pub fn of(items: impl IntoIterator<IntoIter = I>) -> Self {
        let items = items.into_iter();
        Self { statement: Statement { rows: items.clone().count(), ..Statement::new("") }, items }
    }

    /// Adds a column. The first one must hold no NULL.
    pub fn column<T: Bind<'a>>(self, name: &'static str, value: impl Fn(I::Item) -> T) -> Self {
        let values = self.items.clone().map(value);
        self.with(name, values)
    }

    /// Adds a column from its values, one for each item.
    pub fn with<T: Bind<'a>>(mut self, name: &'static str, values: impl IntoIterator<Item = T>) -> Self {
        if self.statement.rows > 0 {
            self.statement.columns.push(name);
            self.statement.values.push(T::values(values.into_iter().map(Some)));
        }
        self
    }

    pub fn sql(self, sql: impl Into<Cow<'static, str>>) -> Statement<'a> {
        Statement { sql: sql.into(), ..self.statement }
    }

    pub fn insert_into(self, table: &str) -> Statement<'a> {
        self.insert(table, "")
    }

    /// Inserts the rows, replacing those that have the same first `key_columns`.
    pub fn upsert_into(self, table: &str, key_columns: usize) -> Statement<'a> {
        let Some((key, rest)) = self.statement.columns.split_at_checked(key_columns) else { return self.statement };
        let updates: Vec<String> = rest.iter().map(|column| format!("{column} = excluded.{column}")).collect();
        let on_conflict = format!("ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), updates.join(", "));
        self.insert(table, &on_conflict)
    }

    pub fn insert(self, table: &str, on_conflict: &str) -> Statement<'a> {
        if self.statement.rows == 0 {
            return self.statement;
        }
        let columns = self.statement.columns.join(", ");
        // Without the WHERE, SQLite would take an ON CONFLICT for the condition of a join.
        self.sql(format!("INSERT INTO {table} ({columns}) SELECT * FROM batch WHERE true {on_conflict}"))
    }
}

/// An open connection or transaction.
#[async_trait]
pub(crate) trait Link: Send {
    /// Hands each row to `take` as it arrives, while the database is finding the next.
    async fn each(&mut self, statement: Statement<'_>, take: &mut TakeRow<'_>) -> Result<()>;

    async fn fetch(&mut self, statement: Statement<'_>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each(statement, &mut |row| {
            rows.push(row);
            Ok(())
        })
        .await?;
        Ok(rows)
    }
}

pub(crate) type TakeRow<'a> = dyn FnMut(Row) -> Result<()> + Send + 'a;

/// Reads `rows` to their end, even past one that `take` refuses, so that the connection is free.
pub(crate) async fn take_all<R: Into<Row>>(
    mut rows: impl Stream<Item = sqlx::Result<R>> + Unpin,
    take: &mut TakeRow<'_>,
) -> sqlx::Result<Result<()>> {
    let mut taken = Ok(());
    while let Some(row) = rows.try_next().await? {
        taken = taken.and_then(|()| take(row.into()));
    }
    Ok(taken)
}

/// A row of either database, read from left to right.
pub(crate) struct Row {
    source: Source,
    next: std::cell::Cell<usize>,
}

enum Source {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl From<SqliteRow> for Row {
    fn from(row: SqliteRow) -> Self {
        Self { source: Source::Sqlite(row), next: 0.into() }
    }
}

impl From<PgRow> for Row {
    fn from(row: PgRow) -> Self {
        Self { source: Source::Postgres(row), next: 0.into() }
    }
}

impl Row {
    /// Reads the next column.
    pub fn next<'r, T>(&'r self) -> Result<T>
    where
        T: Decode<'r, Sqlite> + Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres>,
    {
        let index = self.next.replace(self.next.get() + 1);
        let value = match &self.source {
            Source::Sqlite(row) => row.try_get(index),
            Source::Postgres(row) => row.try_get(index),
        };
        value.map_err(StoreError::malformed)
    }

    /// Reads the next column into a narrower kind of number.
    pub fn next_number<T: TryFrom<i64>>(&self) -> Result<T> {
        narrow(self.next()?)
    }

    /// Whether the next `columns` are those of a join that found nothing, and passes them if so.
    pub fn skip_if_absent(&self, columns: usize) -> Result<bool> {
        let start = self.next.get();
        let is_absent = self.next::<Option<i64>>()?.is_none();
        self.next.set(if is_absent { start + columns } else { start });
        Ok(is_absent)
    }
}

pub(crate) fn narrow<T: TryFrom<i64>>(number: i64) -> Result<T> {
    T::try_from(number).map_err(|_| StoreError::malformed(format!("{number} is out of range")))
}

/// The one row of a query that always has one.
pub(crate) fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| StoreError::malformed("a row that must exist is missing"))
}
