//! The content report: what a connection's source has, as CSV. Nothing is submitted or stored.

use std::{borrow::Cow, collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use wharfie_engine::{Connection, Error, Rehearsal, Result};
use wharfie_model::{
    attempt::Outcome,
    content::{BadItem, Channel, Entry, Item, Page, SourceAnswer, SourceCall},
    time::Time,
};

use crate::{Connectors, progress::Cursor, watch::only_channel};

const COLUMNS: [&str; 16] = [
    "kind",
    "id",
    "title",
    "channel",
    "version",
    "parent",
    "location",
    "author",
    "content_type",
    "size",
    "created_at",
    "created_by",
    "modified_at",
    "modified_by",
    "binaries",
    "error",
];
/// A report waits this long in all for a source that asks for pauses before one page.
const PATIENCE: Duration = Duration::from_secs(60);

struct Walk {
    rehearsal: Rehearsal,
    connection: Arc<Connection>,
    /// What is being read: a channel, or without one the list of them.
    current: Option<Channel>,
    cursor: Cursor,
    unread: Vec<Channel>,
    seen: HashSet<String>,
    can_backfill: bool,
    is_over: bool,
}

impl Connectors {
    /// The records and aggregations that the connection's filters admit, a page at a time. A source
    /// that fails before it has given any is an error here, and a later failure ends the stream with one.
    pub async fn report(&self, connection: Arc<Connection>) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        self.connector(&connection)?;
        let mut walk = Walk {
            rehearsal: self.sources.rehearse(connection.clone()),
            connection,
            current: None,
            cursor: Cursor::default(),
            unread: Vec::new(),
            seen: HashSet::new(),
            can_backfill: true,
            is_over: false,
        };
        let first = [Some(csv([COLUMNS.map(String::from)])?), walk.next_rows().await?];
        let rest = stream::try_unfold(walk, |mut walk| async move {
            let rows = walk.next_rows().await.inspect_err(|error| {
                tracing::warn!(namespace = %walk.connection.namespace, connection = %walk.connection.name, "a content report breaks off: {error}");
            });
            Ok(rows?.map(|rows| (rows, walk)))
        });
        Ok(stream::iter(first.into_iter().flatten().map(Ok)).chain(rest))
    }
}

impl Walk {
    async fn next_rows(&mut self) -> Result<Option<Bytes>> {
        while !self.is_over {
            let mut page = self.read().await?;
            self.cursor.advance(&mut page).map_err(Error::Conflict)?;
            let (filters, channel) = (&self.connection.definition.content.filters, self.current.as_ref());
            let rows = csv(page.items.into_iter().filter_map(|item| match item {
                Ok(Item::Record(record)) if filters.admit(&record) => {
                    Some(row("record", *record, channel, String::new()))
                }
                Ok(Item::Aggregation(folder)) => Some(row("aggregation", *folder, channel, String::new())),
                Ok(_) => None,
                Err(BadItem { id, cause }) => Some(row("bad-item", Entry { id, ..Entry::default() }, channel, cause)),
            }))?;
            self.unread.extend(page.channels.into_iter().rev().filter(|channel| self.seen.insert(channel.id.clone())));
            if page.has_more {
                tokio::time::sleep(page.delay.unwrap_or_default().min(PATIENCE)).await;
            } else {
                (self.current, self.cursor) = (self.unread.pop(), Cursor::default());
                self.is_over = self.current.is_none();
            }
            if !rows.is_empty() {
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }

    /// A backfill with no bounds lists everything. Without one, so does a first synchronisation.
    async fn read(&mut self) -> Result<Page> {
        let mut waited = Duration::ZERO;
        loop {
            let cursor = self.cursor.value.clone();
            let call = match self.current.clone() {
                None => SourceCall::Discover { cursor },
                Some(channel) if self.can_backfill => SourceCall::Backfill { channel, from: None, to: None, cursor },
                Some(channel) => SourceCall::Synchronise { channel, cursor },
            };
            let pause = match self.rehearsal.call(call).await? {
                Ok(SourceAnswer::Page(page)) => return Ok(page),
                Ok(SourceAnswer::Gone) => return Ok(Page::default()),
                Ok(SourceAnswer::Unsupported) if self.current.is_none() => {
                    return Ok(Page { channels: vec![only_channel()], ..Page::default() });
                }
                Ok(SourceAnswer::Unsupported) if self.can_backfill => {
                    self.can_backfill = false;
                    continue;
                }
                Ok(SourceAnswer::BackOff(_, delay))
                | Err(Outcome::Throttled { delay, .. } | Outcome::Snooze(delay)) => delay.max(Duration::from_secs(1)),
                Ok(_) => return Err(Error::Conflict("the connector gave no page; have it synchronise".into())),
                Err(failure) => {
                    let cause = failure.recorded_as().1.unwrap_or_default();
                    return Err(Error::Conflict(format!("the connector failed, so there is no full report: {cause}")));
                }
            };
            waited = waited.saturating_add(pause);
            if waited > PATIENCE {
                let seconds = pause.as_secs();
                return Err(Error::Unavailable(format!("the source asks to be left alone for {seconds} s; try then")));
            }
            tokio::time::sleep(pause).await;
        }
    }
}

fn row(kind: &str, entry: Entry, channel: Option<&Channel>, error: String) -> [String; COLUMNS.len()] {
    let time = |time: Option<Time>| time.map(|time| time.to_string());
    [
        Some(kind.to_owned()),
        Some(entry.id),
        Some(entry.title),
        channel.map(|channel| channel.id.clone()),
        entry.version,
        entry.parent,
        entry.location,
        entry.author,
        entry.content_type,
        entry.size.map(|size| size.to_string()),
        time(entry.created_at),
        entry.created_by,
        time(entry.modified_at),
        entry.modified_by,
        Some(entry.binaries.len().to_string()),
        Some(error),
    ]
    .map(Option::unwrap_or_default)
}

fn csv(rows: impl IntoIterator<Item = [String; COLUMNS.len()]>) -> Result<Bytes> {
    let failed = |error: &dyn std::fmt::Display| Error::Internal(format!("cannot write the report: {error}"));
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for row in rows {
        let cells = row.each_ref().map(|cell| as_text(cell));
        writer.write_record(cells.iter().map(|cell| cell.as_bytes())).map_err(|error| failed(&error))?;
    }
    writer.into_inner().map(Bytes::from).map_err(|error| failed(&error))
}

/// Keeps a spreadsheet from taking `cell` for a formula. Some split at a semicolon or a tab, so what
/// follows those is treated as a cell too.
fn as_text(cell: &str) -> Cow<'_, str> {
    const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    if !cell.contains(FORMULA_SIGNS) {
        return cell.into();
    }
    let parts = cell.split_inclusive([';', '\t', '\r', '\n']).flat_map(|part| {
        let start = part.trim_start_matches(|it: char| it.is_whitespace() || it.is_control() || it == '"');
        [if start.starts_with(FORMULA_SIGNS) { "'" } else { "" }, part]
    });
    parts.collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula() {
        let cells = ["=1+1", " @a", "-2", "a;=b", "\t+1", "2030-01-31", "a=b"].map(as_text);
        assert_eq!(cells, ["'=1+1", "' @a", "'-2", "a;'=b", "\t'+1", "2030-01-31", "a=b"]);
    }
}
