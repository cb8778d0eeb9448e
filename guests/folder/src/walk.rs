//! A walk through the tree in order, which can stop after any path and go on in a later call.
//!
//! A large directory is listed once in a pass: what is left of its listing waits in the state.

use std::{collections::VecDeque, io::ErrorKind, ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use wharfie_sdk::{
    Context,
    connector::{Result, Stop},
};

use crate::tree::{Kind, Stat, Tree, is_inside, order};

/// Names in one saved part of a listing. A smaller directory is just listed again.
const PART_NAMES: usize = 2_000;
/// So that a walk which is given up leaves nothing.
const PART_LIFE: Duration = Duration::from_hours(24);
/// The host's limit on an id.
const PATH_BYTES: usize = 4 << 10;

/// Where a walk stands.
#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    /// The last path given; none before the root.
    last: Option<String>,
    /// The directories that it is in, from the root down.
    open: Vec<Directory>,
    /// The last path whose content could not be seen.
    unseen: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Directory {
    /// Its path is this much of the last one given.
    length: usize,
    identity: String,
    saved: Option<Saved>,
    /// The next names, once they are loaded.
    #[serde(skip)]
    names: Option<VecDeque<String>>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    prefix: String,
    /// The first of these is in use.
    parts: Range<usize>,
}

/// What is at a path.
pub struct Found {
    /// None if it could not be looked at.
    pub stat: Option<Stat>,
    /// A file's version or a directory's identity, if it could be read.
    pub stamp: Option<String>,
    /// What someone should know about it.
    pub fault: Option<String>,
}

pub struct Walk<'a> {
    ctx: &'a Context,
    tree: &'a Tree,
    at: Position,
    /// The paths whose content could not be seen, in order.
    unseen: Vec<String>,
}

impl<'a> Walk<'a> {
    pub fn resume(ctx: &'a Context, tree: &'a Tree, position: Option<Position>) -> Result<Self> {
        let mut at = position.unwrap_or_default();
        let unseen = Vec::from_iter(at.unseen.take());
        let mut walk = Self { ctx, tree, at, unseen };
        // From the bottom up, so that `unseen` ends with the outermost.
        (0..walk.at.open.len()).rev().try_for_each(|depth| walk.load(depth))?;
        Ok(walk)
    }

    /// Moves to the next path, unless that comes after `bound`.
    pub fn next_up_to(&mut self, bound: Option<&str>) -> Result<Option<String>> {
        if self.at.last.is_none() {
            self.at.last = Some(String::new());
            return Ok(self.at.last.clone());
        }
        while let Some(depth) = self.at.open.len().checked_sub(1) {
            let (above, directory) = (self.path_of(depth).to_owned(), &mut self.at.open[depth]);
            let names = directory.names.get_or_insert_default();
            if let Some(name) = names.front() {
                let path = if above.is_empty() { name.clone() } else { format!("{above}/{name}") };
                if bound.is_some_and(|bound| order(&path, bound).is_gt()) {
                    break;
                }
                names.pop_front();
                self.at.last = Some(path.clone());
                return Ok(Some(path));
            }
            if let Some(Saved { prefix, parts }) = &mut directory.saved {
                self.ctx.state().delete(&format!("{prefix}{}", parts.start))?;
                parts.start += 1;
                if parts.start < parts.end {
                    self.load(depth)?;
                    continue;
                }
            }
            self.at.open.pop();
        }
        Ok(None)
    }

    /// Looks at the path that was just given, and enters it if it is a directory. `known` is the identity that
    /// a directory there had. There is nothing for a link or the like.
    pub fn visit(&mut self, path: &str, known: Option<&str>) -> Result<Option<Found>> {
        let (stat, error) = match self.tree.stat(path) {
            Ok(_) if path.len() > PATH_BYTES => (None, std::io::Error::other("its path is too long; shorten it")),
            Ok(stat) if stat.kind == Kind::Other => return Ok(None),
            Ok(stat) if stat.kind == Kind::File => {
                return Ok(Some(Found { stamp: Some(stat.version()), stat: Some(stat), fault: None }));
            }
            Ok(stat) => match self.tree.list(path, known) {
                Ok((mut listing, identity)) => {
                    listing.names.sort_unstable();
                    let (stamp, names) = (Some(identity.clone()), Some(listing.names.into()));
                    self.at.open.push(Directory { length: path.len(), identity, saved: None, names });
                    let fault = (listing.unnameable > 0).then(|| {
                        format!("{} name(s) in it are not UTF-8, so they are left out; rename them", listing.unnameable)
                    });
                    return Ok(Some(Found { stat: Some(stat), stamp, fault }));
                }
                Err(error) => (Some(stat), error),
            },
            Err(error) => (None, error),
        };
        self.lose_sight_of(path, &error)?;
        // It went since it was listed, and the next pass will find that out.
        let fault = (error.kind() != ErrorKind::NotFound).then(|| format!("it cannot be read: {error}"));
        Ok(Some(Found { stat, stamp: None, fault }))
    }

    /// Whether `path`, which the walk has passed without giving it, may be there all the same.
    pub fn is_hidden(&self, path: &str) -> bool {
        self.unseen.iter().rev().any(|unseen| is_inside(path, unseen))
    }

    pub fn suspend(mut self) -> Result<Position> {
        for (depth, directory) in self.at.open.iter_mut().enumerate() {
            let names = directory.names.get_or_insert_default().make_contiguous();
            if directory.saved.is_none() && names.len() > PART_NAMES {
                let prefix = format!("listing/{}/{depth}/", self.ctx.job().idempotency_key());
                for (number, part) in names.chunks(PART_NAMES).enumerate() {
                    self.ctx.state().set_expiring(&format!("{prefix}{number}"), part, PART_LIFE)?;
                }
                directory.saved = Some(Saved { prefix, parts: 0..names.len().div_ceil(PART_NAMES) });
            }
        }
        Ok(Position { unseen: self.unseen.pop(), ..self.at })
    }

    /// Gets the names that follow the last path, in a directory that an earlier call entered.
    fn load(&mut self, depth: usize) -> Result<()> {
        let path = self.path_of(depth).to_owned();
        let directory = &mut self.at.open[depth];
        let key = directory.saved.as_ref().map(|Saved { prefix, parts }| format!("{prefix}{}", parts.start));
        let key = key.filter(|_| self.tree.identity(&path).is_ok_and(|identity| identity == directory.identity));
        let mut names: Vec<String> = match key.map(|key| self.ctx.state().get(&key)).transpose()?.flatten() {
            Some(part) => part,
            None => {
                directory.saved = None;
                match self.tree.list(&path, Some(&directory.identity)) {
                    Ok((listing, _)) => listing.names,
                    Err(error) => self.lose_sight_of(&path, &error).map(|()| Vec::new())?,
                }
            }
        };
        let below = self.at.last.as_deref().unwrap_or_default()[path.len()..].trim_start_matches('/');
        let passed = below.split('/').next().unwrap_or_default();
        names.retain(|name| name.as_str() > passed);
        names.sort_unstable();
        self.at.open[depth].names = Some(names.into());
        Ok(())
    }

    fn lose_sight_of(&mut self, path: &str, error: &std::io::Error) -> Result<()> {
        if path.is_empty() {
            return Err(Stop::retry(format_args!("cannot read the mounted folder: {error}")));
        } else if !self.unseen.last().is_some_and(|above| is_inside(path, above)) {
            self.unseen.push(path.into());
        }
        Ok(())
    }

    fn path_of(&self, depth: usize) -> &str {
        &self.at.last.as_deref().unwrap_or_default()[..self.at.open[depth].length]
    }
}
