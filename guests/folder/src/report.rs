//! Paths as the items of a page, and when that page is full.

use std::{
    thread,
    time::{Duration, Instant},
};

use percent_encoding::percent_decode_str;
use wharfie_sdk::connector::{Binary, Entry, Next, Page, Result, Stop, Timestamp};

use crate::{
    snapshot::Known,
    tree::{Kind, Stat},
};

/// A page ends once it is past one of these, each well within an attempt's limits.
const PAGE_ITEMS: usize = 1_000;
const PAGE_TIME: Duration = Duration::from_secs(15);
const SNAPSHOT_BYTES: usize = 16 << 20;
/// About what the snapshot takes for a path, beside the path itself.
const KNOWN_BYTES: usize = 64;

/// How long two writes can be apart and still give one time: on most file systems, and on those that
/// keep whole seconds.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

pub struct Report<'a> {
    page: &'a Page<'a>,
    began: Instant,
    items: usize,
    snapshot_bytes: usize,
    /// By then, a write to any file in the page gives it another version.
    settled: Instant,
}

impl<'a> Report<'a> {
    pub fn new(page: &'a Page<'a>) -> Self {
        let began = Instant::now();
        Self { page, began, items: 0, snapshot_bytes: 0, settled: began }
    }

    pub fn is_full(&self) -> bool {
        self.items >= PAGE_ITEMS || self.snapshot_bytes >= SNAPSHOT_BYTES || self.began.elapsed() >= PAGE_TIME
    }

    pub fn count_read(&mut self, paths: &[Known]) {
        self.snapshot_bytes += paths.iter().map(|known| known.path.len() + KNOWN_BYTES).sum::<usize>();
    }

    pub fn entry(&mut self, path: &str, stat: &Stat) {
        if path.is_empty() {
            return;
        }
        let (parent, name) = path.rsplit_once('/').map_or((None, path), |(parent, name)| (Some(parent), name));
        let entry = Entry {
            parent: parent.map(id_of),
            location: Some(path.into()),
            created_at: stat.created,
            modified_at: stat.modified,
            ..Entry::new(id_of(path), name)
        };
        self.items += 1;
        if stat.kind == Kind::Directory {
            return self.page.aggregation(entry);
        }
        let content_type =
            Some(mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream").to_owned());
        let size = Some(stat.size);
        let binary =
            Binary { name: Some(name.into()), content_type: content_type.clone(), size, ..Binary::new("content") };
        self.page.record(Entry { version: Some(stat.version()), content_type, size, binaries: vec![binary], ..entry });
        if let Some(modified) = stat.modified {
            let tick = if modified.subsec_nanosecond() == 0 { COARSE_TICK } else { FINE_TICK };
            let age = Timestamp::now().duration_since(modified).unsigned_abs();
            self.settled = self.settled.max(Instant::now() + tick.saturating_sub(age));
        }
    }

    pub fn removal(&mut self, path: &str) {
        self.items += 1;
        self.page.removal(id_of(path));
    }

    pub fn fault(&mut self, path: &str, fault: &str) {
        self.items += 1;
        self.page.reject(if path.is_empty() { ".".into() } else { id_of(path) }, fault);
    }

    /// Waits out the tick of a file that was just written. Its bytes are fetched later, so a write is
    /// either in them or shows in the next pass.
    pub fn finish(self, next: Next) -> Next {
        thread::sleep(self.settled.saturating_duration_since(Instant::now()));
        next
    }
}

/// An id is the path, with control characters and `%` percent-encoded.
fn id_of(path: &str) -> String {
    let mut id = String::with_capacity(path.len());
    for character in path.chars() {
        if character.is_control() || character == '%' {
            id.extend(character.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte));
        } else {
            id.push(character);
        }
    }
    id
}

pub fn path_of(id: &str) -> Result<String> {
    let path = percent_decode_str(id).decode_utf8().ok();
    let path = path.filter(|path| path.split('/').all(|name| !matches!(name, "" | "." | "..")));
    path.map(Into::into)
        .ok_or_else(|| Stop::fatal(format_args!("{id:?} is not the id of a file, such as \"docs/a.txt\"")))
}
