//! The disk through WASI. `std` would end a listing at the first name that is not UTF-8, and hide
//! the half of a file's hash that tells of a change.

use std::io;

use wasip2::{
    clocks::wall_clock::Datetime,
    filesystem::{
        preopens,
        types::{Descriptor, DescriptorFlags, DescriptorType, ErrorCode, MetadataHashValue, OpenFlags, PathFlags},
    },
};
use wharfie_sdk::connector::Timestamp;

use crate::tree::{Kind, Listing, Stat};

pub struct Disk(Descriptor);

impl Disk {
    pub fn open(root: &str) -> io::Result<Self> {
        let mut mounts = preopens::get_directories().into_iter();
        let found = mounts.find_map(|(mount, name)| Some((Self(mount), root.strip_prefix(&name)?)));
        let (mount, rest) = found.ok_or_else(|| io::Error::other("the mounted folder is not there"))?;
        mount.directory(&format!(".{rest}")).map(Self)
    }

    pub fn stat(&self, path: &str) -> io::Result<Stat> {
        let stat = self.0.stat_at(PathFlags::empty(), path).map_err(error)?;
        let kind = match stat.type_ {
            DescriptorType::RegularFile => Kind::File,
            DescriptorType::Directory => Kind::Directory,
            _ => Kind::Other,
        };
        // The host gives the time of creation as that of the last change of status.
        let [modified, created] = [stat.data_modification_timestamp, stat.status_change_timestamp].map(timestamp);
        let hash = (kind == Kind::File).then(|| self.0.metadata_hash_at(PathFlags::empty(), path));
        // Both halves stand for the file's identity, which another mount of it need not keep. Only the upper has more.
        let mark = hash.transpose().map_err(error)?.map_or(0, |hash| hash.upper ^ hash.lower);
        Ok(Stat { kind, size: stat.size, modified, created, mark })
    }

    pub fn identity(&self, path: &str) -> io::Result<String> {
        self.0.metadata_hash_at(PathFlags::empty(), path).map(show).map_err(error)
    }

    pub fn list(&self, path: &str) -> io::Result<(Listing, String)> {
        let directory = self.directory(path)?;
        let (entries, mut listing) = (directory.read_directory().map_err(error)?, Listing::default());
        loop {
            match entries.read_directory_entry() {
                Ok(Some(entry)) => listing.names.push(entry.name),
                Ok(None) => return Ok((listing, directory.metadata_hash().map(show).map_err(error)?)),
                Err(ErrorCode::IllegalByteSequence) => listing.unnameable += 1,
                // It went while the directory was being read.
                Err(ErrorCode::NoEntry) => {}
                Err(code) => return Err(error(code)),
            }
        }
    }

    fn directory(&self, path: &str) -> io::Result<Descriptor> {
        self.0.open_at(PathFlags::empty(), path, OpenFlags::DIRECTORY, DescriptorFlags::READ).map_err(error)
    }
}

fn show(hash: MetadataHashValue) -> String {
    format!("{:x}", hash.lower)
}

fn timestamp(time: Option<Datetime>) -> Option<Timestamp> {
    Timestamp::new(time?.seconds.try_into().ok()?, time?.nanoseconds.try_into().ok()?).ok()
}

fn error(code: ErrorCode) -> io::Error {
    match code {
        ErrorCode::NoEntry => io::ErrorKind::NotFound.into(),
        ErrorCode::NotDirectory => io::ErrorKind::NotADirectory.into(),
        ErrorCode::Access | ErrorCode::NotPermitted => io::ErrorKind::PermissionDenied.into(),
        other => io::Error::other(other.name()),
    }
}
