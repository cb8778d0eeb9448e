//! What has been reported so far: every path in the order of a walk, in a chain of state values.

use serde::{Deserialize, Serialize};
use wharfie_sdk::{Context, connector::Result};

use crate::tree::order;

/// The number of the first chunk.
pub const FIRST: u64 = 0;
/// A chunk that grows is split after this many paths.
pub const CHUNK_PATHS: usize = 1_000;
const LAST_NUMBER: &str = "snapshot-chunks";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub path: String,
    /// A file's version, or a directory's identity. It is empty if that has never been read.
    pub stamp: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_directory: bool,
    /// What has been said to be wrong with it, so that it is said once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub paths: Vec<Known>,
    /// The last chunk has none.
    pub next: Option<Link>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// Paths that come after this one belong further on.
    pub after: String,
    pub number: u64,
}

impl Chunk {
    pub fn load(ctx: &Context, number: u64) -> Result<Self> {
        Ok(ctx.state().get(&key(number))?.unwrap_or_default())
    }

    /// Like `load`, but one that has dwindled takes in the next.
    pub fn load_merging(ctx: &Context, number: u64) -> Result<Self> {
        let mut chunk = Self::load(ctx, number)?;
        if let Some(link) = chunk.next.as_ref().filter(|_| chunk.paths.len() < CHUNK_PATHS / 4) {
            let Self { paths, next } = Self::load(ctx, link.number)?;
            ctx.state().delete(&key(link.number))?;
            chunk.paths.extend(paths);
            chunk.next = next;
            chunk.save(ctx, number)?;
        }
        Ok(chunk)
    }

    pub fn save(&self, ctx: &Context, number: u64) -> Result<()> {
        Ok(ctx.state().set(&key(number), self)?)
    }

    /// Saves it under a new number, which it returns.
    pub fn add(&self, ctx: &Context) -> Result<u64> {
        let number = ctx.state().get(LAST_NUMBER)?.unwrap_or(FIRST) + 1;
        ctx.state().set(LAST_NUMBER, &number)?;
        self.save(ctx, number)?;
        Ok(number)
    }
}

pub fn find(ctx: &Context, path: &str) -> Result<Option<Known>> {
    let mut chunk = Chunk::load(ctx, FIRST)?;
    while let Some(link) = chunk.next.as_ref().filter(|link| order(path, &link.after).is_gt()) {
        chunk = Chunk::load(ctx, link.number)?;
    }
    Ok(chunk.paths.into_iter().find(|known| known.path == path))
}

fn key(number: u64) -> String {
    format!("snapshot/{number}")
}
