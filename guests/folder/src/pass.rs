//! A pass: the walk and the snapshot side by side, a chunk at a time.
//!
//! A path is reported as removed only if a directory above it was read, and lacked it. A pass that finds
//! nothing new, and fits in one page, writes nothing.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wharfie_sdk::{
    Context,
    connector::{Next, Page, Result},
};

use crate::{
    report::Report,
    snapshot::{CHUNK_PATHS, Chunk, FIRST, Known, Link},
    tree::{Kind, Tree, order},
    walk::{Found, Position, Walk},
};

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// None between passes.
    walk: Option<Position>,
    chunk: u64,
    /// The pass after a reset reports what is unchanged too.
    is_first: bool,
}

struct Pass<'a> {
    ctx: &'a Context,
    walk: Walk<'a>,
    report: Report<'a>,
    is_first: bool,
}

pub fn next_page(ctx: &Context, tree: &Tree, page: &Page) -> Result<Next> {
    let Cursor { walk, mut chunk, is_first } =
        page.cursor()?.unwrap_or(Cursor { walk: None, chunk: FIRST, is_first: true });
    let mut pass = Pass { ctx, walk: Walk::resume(ctx, tree, walk)?, report: Report::new(page), is_first };
    while let Some(next) = pass.compare(chunk)? {
        chunk = next;
        if pass.report.is_full() {
            let cursor = Cursor { walk: Some(pass.walk.suspend()?), chunk, is_first };
            return Ok(pass.report.finish(Next::more(&cursor)?));
        }
    }
    Ok(pass.report.finish(Next::caught_up(&Cursor::default())?))
}

impl Pass<'_> {
    /// Brings one chunk up to date, and returns the number of the next.
    fn compare(&mut self, number: u64) -> Result<Option<u64>> {
        let before = Chunk::load_merging(self.ctx, number)?;
        let mut old = VecDeque::from(before.paths.clone());
        let mut after = Chunk { paths: Vec::new(), next: before.next.clone() };
        let bound = before.next.as_ref().map(|link| &*link.after);
        while let Some(path) = self.walk.next_up_to(bound)? {
            while let Some(passed) = old.pop_front_if(|known| order(&known.path, &path).is_lt()) {
                after.paths.extend(self.missing(passed));
            }
            let known = old.pop_front_if(|known| known.path == path);
            after.paths.extend(self.present(&path, known)?);
            // A chunk that has not grown is never split, so a merge is not undone.
            if after.paths.len() >= CHUNK_PATHS
                && after.paths.len() + old.len() > before.paths.len().min(2 * CHUNK_PATHS)
            {
                let rest = Chunk { paths: old.drain(..).collect(), next: after.next.take() };
                after.next = Some(Link { after: path, number: rest.add(self.ctx)? });
                break;
            }
        }
        after.paths.extend(old.into_iter().filter_map(|known| self.missing(known)));
        self.report.count_read(&before.paths);
        if after != before {
            after.save(self.ctx, number)?;
        }
        Ok(after.next.map(|link| link.number))
    }

    /// Returns what is to be known of a path that the walk did not give.
    fn missing(&mut self, known: Known) -> Option<Known> {
        if self.walk.is_hidden(&known.path) {
            return Some(known);
        }
        self.report.removal(&known.path);
        None
    }

    /// Returns what is to be known of a path that the walk gave.
    fn present(&mut self, path: &str, known: Option<Known>) -> Result<Option<Known>> {
        let identity = known.as_ref().filter(|known| known.is_directory && !known.stamp.is_empty());
        let Some(Found { stat, stamp, fault }) = self.walk.visit(path, identity.map(|known| &*known.stamp))? else {
            return Ok(known.and_then(|known| self.missing(known)));
        };
        let said = known.as_ref().and_then(|known| known.fault.as_ref());
        if let Some(fault) = fault.as_ref().filter(|fault| self.is_first || said != Some(fault)) {
            self.report.fault(path, fault);
        }
        let (Some(stat), Some(stamp)) = (stat, stamp) else {
            let unread = || {
                fault.is_some().then(|| Known {
                    path: path.into(),
                    stamp: String::new(),
                    is_directory: false,
                    fault: None,
                })
            };
            return Ok(known.or_else(unread).map(|known| Known { fault, ..known }));
        };
        let is_directory = stat.kind == Kind::Directory;
        let is_unchanged = match known {
            Some(known) if known.is_directory == is_directory => is_directory || known.stamp == stamp,
            Some(known) if !known.stamp.is_empty() => {
                self.report.removal(path);
                false
            }
            _ => false,
        };
        if self.is_first || !is_unchanged {
            self.report.entry(path, &stat);
        }
        Ok(Some(Known { path: path.into(), stamp, is_directory, fault }))
    }
}
