//! Compiled code on disk.
//!
//! A file is named `<digest>.<engine>.cwasm` and ends with a checksum of its name and its code,
//! because the engine runs whatever it is given. Files are never changed once they have that name.

use std::{
    collections::HashSet,
    fs::{self, File, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wasmtime::{Engine, component::Component};

use crate::{
    compiler::CompileError,
    program::{Loader, Program},
};

const CODE: &str = ".cwasm";
const SCRATCH: &str = ".compiling";
type Checksum = [u8; 32];

pub struct Cache {
    folder: PathBuf,
    /// How the names of this engine's files end.
    suffix: String,
    engine: Engine,
}

impl Cache {
    /// Opens `folder`, and removes other engines' code and what a crash left behind.
    pub fn open(folder: &Path, engine: &Engine) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let suffix = format!(".{:016x}{CODE}", hasher.finish());
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.to_string_lossy();
            let is_stale = name.ends_with(SCRATCH) || (name.ends_with(CODE) && !name.ends_with(&suffix));
            if is_stale && let Err(error) = fs::remove_file(&path) {
                tracing::warn!(file = %path.display(), %error, "cannot remove stale compiled code");
            }
        }
        Ok(Self { folder: path::absolute(folder)?, suffix, engine: engine.clone() })
    }

    /// A file for the compiler to fill, which is removed unless it is admitted.
    pub fn scratch_file(&self) -> Result<NamedTempFile, CompileError> {
        NamedTempFile::with_suffix_in(SCRATCH, &self.folder).map_err(|error| self.cannot_write(&error))
    }

    /// Links freshly compiled `code`, and keeps it if that works.
    pub fn admit(&self, digest: &str, code: NamedTempFile, loader: &Loader) -> Result<Program, CompileError> {
        let cannot_write = |error: io::Error| self.cannot_write(&error);
        let name = self.name(digest).map_err(cannot_write)?;
        let sum = checksum(&name, code.as_file()).map_err(cannot_write)?;
        code.as_file().write_all(&sum).map_err(cannot_write)?;
        let program = loader.link(self.map(code.path()))?;

        code.as_file().sync_all().map_err(cannot_write)?;
        code.persist(self.folder.join(name)).map_err(|failure| cannot_write(failure.error))?;
        File::open(&self.folder).and_then(|folder| folder.sync_all()).map_err(cannot_write)?;
        Ok(program)
    }

    pub fn load(&self, digest: &str, loader: &Loader) -> Option<Program> {
        let name = self.name(digest).ok()?;
        let path = self.folder.join(&name);
        let fault = match verify(&name, &path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => error.to_string(),
            Ok(()) => match loader.link(self.map(&path)) {
                Ok(program) => return Some(program),
                Err(error) => error.to_string(),
            },
        };
        tracing::warn!(file = %path.display(), fault, "cached code is not usable, so it will be compiled again");
        None
    }

    pub fn has(&self, digest: &str) -> bool {
        self.name(digest).is_ok_and(|name| self.folder.join(name).exists())
    }

    pub fn remove(&self, digest: &str) -> io::Result<()> {
        match fs::remove_file(self.folder.join(self.name(digest)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub fn prune(&self, kept: &HashSet<String>, age: Duration) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let (entry, is_unused) = (entry?, |digest: &str| !kept.contains(digest));
            if entry.file_name().to_string_lossy().strip_suffix(&self.suffix).is_some_and(is_unused)
                && entry.metadata()?.modified()?.elapsed().is_ok_and(|elapsed| elapsed >= age)
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Maps the file, so that only the pages in use take memory.
    #[expect(unsafe_code, reason = "loading compiled code is unsafe by nature")]
    fn map(&self, path: &Path) -> wasmtime::Result<Component> {
        // SAFETY: our compiler wrote the file, just now or as its checksum shows. No other user can
        // reach the folder, and a file is only ever replaced by renaming, which leaves a mapping be.
        unsafe { Component::deserialize_file(&self.engine, path) }
    }

    fn name(&self, digest: &str) -> io::Result<String> {
        if digest.is_empty() || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(io::Error::other(format!("{digest:?} is not a digest in hex")));
        }
        Ok(format!("{digest}{}", self.suffix))
    }

    fn cannot_write(&self, error: &io::Error) -> CompileError {
        CompileError::Failed(format!("cannot write compiled code to {}: {error}", self.folder.display()))
    }
}

fn verify(name: &str, path: &Path) -> io::Result<()> {
    let mut file = File::open(path)?;
    let code_bytes = file.metadata()?.len().saturating_sub(size_of::<Checksum>() as u64);
    let actual = checksum(name, (&file).take(code_bytes))?;
    let mut recorded = Checksum::default();
    file.read_exact(&mut recorded)?;
    if actual == recorded { Ok(()) } else { Err(io::Error::other("its checksum does not match")) }
}

fn checksum(name: &str, code: impl Read) -> io::Result<Checksum> {
    let mut hasher = Sha256::new_with_prefix(name);
    let mut code = BufReader::with_capacity(64 << 10, code);
    while let chunk @ [_, ..] = code.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        code.consume(length);
    }
    Ok(hasher.finalize().into())
}
