//! The mounted tree. A path in it is relative, with `/` between names; the root's is empty.

use std::{
    cmp::Ordering,
    io,
    path::{Path, PathBuf},
};

use wharfie_sdk::connector::Timestamp;

use crate::disk::Disk;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Directory,
    /// A symbolic link, which could loop or name a file twice, or a device, pipe or socket.
    Other,
}

pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub modified: Option<Timestamp>,
    pub created: Option<Timestamp>,
    /// Differs after any change to a file, even one that puts its time of modification back.
    pub mark: u64,
}

impl Stat {
    /// The time of creation tells a file from another that took its place with the same size and time.
    pub fn version(&self) -> String {
        let [modified, created] = [self.modified, self.created].map(|time| time.map_or(0, Timestamp::as_nanosecond));
        format!("{modified:x}-{:x}-{:x}-{created:x}", self.size, self.mark)
    }

    /// Whether `version` is one of this file's, as far as its time of creation tells.
    pub fn is_same_file_as(&self, version: &str) -> bool {
        self.created.is_some() && self.version().rsplit('-').next() == version.rsplit('-').next()
    }
}

#[derive(Default)]
pub struct Listing {
    pub names: Vec<String>,
    /// How many more there are whose names are not UTF-8, which WASI cannot reach.
    pub unnameable: usize,
}

pub struct Tree {
    root: PathBuf,
    disk: Disk,
}

impl Tree {
    pub fn open(root: &str) -> io::Result<Self> {
        Ok(Self { root: root.into(), disk: Disk::open(root)? })
    }

    pub fn locate(&self, path: &str) -> PathBuf {
        self.root.join(Path::new(path))
    }

    /// It does not follow a link.
    pub fn stat(&self, path: &str) -> io::Result<Stat> {
        self.disk.stat(or_dot(path))
    }

    /// Tells a directory from any other that has its path at another time.
    pub fn identity(&self, path: &str) -> io::Result<String> {
        self.disk.identity(or_dot(path))
    }

    /// A directory's names, and its identity.
    ///
    /// An empty one in place of the `known` one is refused: that is how a mount looks while it is away.
    pub fn list(&self, path: &str, known: Option<&str>) -> io::Result<(Listing, String)> {
        let (listing, identity) = self.disk.list(or_dot(path))?;
        if listing.names.is_empty() && known.is_some_and(|known| known != identity) {
            return Err(io::Error::other(
                "an empty directory has taken its place, as when a volume is not mounted; \
                 mount that again, or put a file there to confirm that the others are gone",
            ));
        }
        Ok((listing, identity))
    }
}

fn or_dot(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}

/// The order of a walk: a directory, then all that is in it, by name.
pub fn order(one: &str, other: &str) -> Ordering {
    one.split('/').cmp(other.split('/'))
}

pub fn is_inside(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'))
}
