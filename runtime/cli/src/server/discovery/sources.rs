//! The files that workers come from: listing them, noticing a change, and reading what each offers.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wharfie_model::{
    definition::WorkerVersion,
    limits::{COMPONENT_BYTES, check_size},
    manifest::Manifest,
    name::Name,
};

use super::environment::{Declaration, Environment};

/// A component's file, in the folder or declared by a variable.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub path: PathBuf,
    pub declaration: Option<Declaration>,
}

/// Differs once a path leads to another file, or the file is written to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    file: (u64, u64),
    length: u64,
    times: [i64; 4],
}

/// What makes a version: the digests of a component and of its manifest.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    component: String,
    manifest: String,
}

impl Content {
    pub fn is(&self, version: &WorkerVersion) -> bool {
        self.component == version.component && self.manifest == version.manifest
    }
}

/// The worker that a source would deploy.
#[derive(Clone, PartialEq, Eq)]
pub struct Offer {
    pub name: Name,
    pub manifest: String,
    pub job_types: Vec<String>,
    pub content: Content,
}

/// The components in `folder`. Hidden files are those that copying tools have not finished.
pub fn in_folder(folder: &Path) -> Result<Vec<Source>> {
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut paths = paths.with_context(|| format!("cannot read the workers' folder {}", folder.display()))?;
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
            && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    Ok(paths.into_iter().map(|path| Source { path, declaration: None }).collect())
}

impl Source {
    pub fn stamp(&self) -> Option<Stamp> {
        let file = fs::metadata(&self.path).ok()?;
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        Some(Stamp { file: (file.dev(), file.ino()), length: file.len(), times })
    }

    pub fn read(&self, environment: &Environment) -> Result<(Offer, Bytes)> {
        let component = self.bytes().context("cannot read the file")?;
        let embedded = wharfie_sandbox::embedded_manifest(&component)?;
        let declared = self.declaration.as_ref().map(Declaration::worker).transpose()?;
        // The manifest comes last, so a file that is cut off between two sections looks like this too.
        let written = embedded.map(str::to_owned).or(declared.as_ref().map(Manifest::plain_text)).context(
            "the component has no embedded manifest, or is cut short; use the file whose path `wharfie build` prints",
        )?;
        let name = Manifest::parse(&written, declared.as_ref())?.name;
        let (manifest, job_types) = environment.apply(&written, self.declaration.as_ref())?;
        let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        let content = Content { component: digest(&component), manifest: digest(manifest.as_bytes()) };
        Ok((Offer { name, manifest, job_types, content }, component.into()))
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        // Opening a pipe would wait for a writer.
        let file = fs::metadata(&self.path)?;
        ensure!(file.is_file(), "it is not a regular file");
        check_size("the component", file.len().try_into()?, COMPONENT_BYTES)?;
        let mut bytes = Vec::new();
        File::open(&self.path)?.take(file.len()).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.to_string_lossy();
        let path = path.replace(char::is_control, "\u{fffd}");
        match &self.declaration {
            Some(declaration) => write!(f, "{}={path}", declaration.variable()),
            None => f.write_str(&path),
        }
    }
}
