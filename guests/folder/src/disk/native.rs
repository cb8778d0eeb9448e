//! The disk in unit tests. `wasi` has the same methods.

use std::{fs, io, os::unix::fs::MetadataExt, path::PathBuf};

use crate::tree::{Kind, Listing, Stat};

pub struct Disk(PathBuf);

impl Disk {
    pub fn open(root: &str) -> io::Result<Self> {
        fs::canonicalize(root).map(Self)
    }

    pub fn stat(&self, path: &str) -> io::Result<Stat> {
        let stat = fs::symlink_metadata(self.0.join(path))?;
        let kind = match stat.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Directory,
            _ => Kind::Other,
        };
        let [modified, created] = [stat.modified(), stat.created()].map(|time| time.ok()?.try_into().ok());
        let mark = (stat.ctime() * 1_000_000_000 + stat.ctime_nsec()).cast_unsigned();
        Ok(Stat { kind, size: stat.len(), modified, created, mark })
    }

    pub fn identity(&self, path: &str) -> io::Result<String> {
        fs::symlink_metadata(self.0.join(path)).map(|stat| format!("{:x}.{:x}", stat.dev(), stat.ino()))
    }

    pub fn list(&self, path: &str) -> io::Result<(Listing, String)> {
        let mut listing = Listing::default();
        for entry in fs::read_dir(self.0.join(path))? {
            match entry?.file_name().into_string() {
                Ok(name) => listing.names.push(name),
                Err(_) => listing.unnameable += 1,
            }
        }
        Ok((listing, self.identity(path)?))
    }
}
