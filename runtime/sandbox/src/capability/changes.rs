//! Lets a guest tell that a file was written to, even if its size and its time of modification are as before.
//!
//! WASI's hash of a file's metadata is meant to change then, but wasmtime's stands only for the file's identity, and
//! it gives the time of creation as that of the last change. The hash's lower half, which C libraries take for the
//! inode, stays as it is; the kernel's time of the last change goes into the upper.

use std::{io, os::fd::AsFd};

use rustix::{
    fs::{FileType, Mode, OFlags, ResolveFlags, fstat, openat2},
    io::Errno,
};
use tokio::task::spawn_blocking;
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::{
    filesystem::{Descriptor, WasiFilesystemView},
    p2::{
        FsResult,
        bindings::filesystem::types::{ErrorCode, HostDescriptor, MetadataHashValue, PathFlags},
    },
};

use super::Guest;

const FILESYSTEM: &str = "wasi:filesystem/types@0.2.12";

type Answer = (Result<MetadataHashValue, ErrorCode>,);

pub fn link(linker: &mut Linker<Guest>) -> Result<()> {
    let mut types = linker.allow_shadowing(true).instance(FILESYSTEM)?;
    types.func_wrap_async("[method]descriptor.metadata-hash", |mut store, (file,): (Resource<Descriptor>,)| {
        Box::new(async move {
            let mut view = store.data_mut().filesystem();
            let opened = view.table.get(&file)?.clone();
            let hash = view.metadata_hash(file).await;
            marked(hash, move || if let Descriptor::File(it) = opened { last_change(&it.file) } else { Ok(0) }).await
        })
    })?;
    types.func_wrap_async(
        "[method]descriptor.metadata-hash-at",
        |mut store, (folder, flags, path): (Resource<Descriptor>, PathFlags, String)| {
            Box::new(async move {
                let mut view = store.data_mut().filesystem();
                let opened = view.table.get(&folder)?.clone();
                let hash = view.metadata_hash_at(folder, flags, path.clone()).await;
                let links = if flags.contains(PathFlags::SYMLINK_FOLLOW) { OFlags::empty() } else { OFlags::NOFOLLOW };
                let look = move || {
                    let Descriptor::Dir(it) = opened else { return Ok(0) };
                    // The kernel keeps the path inside the folder, and nothing can be read through what it opens.
                    let inside = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
                    let how = OFlags::PATH | OFlags::CLOEXEC | links;
                    match openat2(&it.dir, &path, how, Mode::empty(), inside) {
                        // A kernel or a container that lacks the call does so always, so hashes still agree.
                        Err(Errno::NOSYS | Errno::PERM) => Ok(0),
                        file => last_change(file?),
                    }
                };
                marked(hash, look).await
            })
        },
    )?;
    linker.allow_shadowing(false);
    Ok(())
}

/// A look that fails is an error, since a hash without its mark would pass for a change.
async fn marked(
    hash: FsResult<MetadataHashValue>,
    look: impl FnOnce() -> io::Result<u64> + Send + 'static,
) -> Result<Answer> {
    Ok((match hash {
        Ok(hash) => {
            let mark = spawn_blocking(look).await?.map_err(ErrorCode::from);
            mark.map(|mark| MetadataHashValue { upper: hash.upper ^ mark, ..hash })
        }
        Err(error) => Err(error.downcast()?),
    },))
}

/// In nanoseconds. A directory's is 0, so that its hash goes on telling which directory it is.
fn last_change(file: impl AsFd) -> io::Result<u64> {
    let stat = fstat(file)?;
    let nanoseconds = i128::from(stat.st_ctime) * 1_000_000_000 + i128::from(stat.st_ctime_nsec);
    Ok(if FileType::from_raw_mode(stat.st_mode).is_file() { nanoseconds as u64 } else { 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_cannot_be_looked_at_gives_no_hash() {
        let hash = Ok(MetadataHashValue { lower: 1, upper: 2 });
        let (answer,) = marked(hash, || Err(Errno::MFILE.into())).await.unwrap();
        assert!(answer.is_err());
    }
}
