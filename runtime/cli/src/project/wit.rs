//! The WIT that a worker in any language builds against: Wharfie's, WASI's, and a world that fits its manifest.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use wharfie_model::manifest::Manifest;

const WORKER: &str = include_str!("../../wit/worker.wit");
static WASI: Dir = include_dir!("$WASI_WIT");

/// What a worker exports beside `task`. A server refuses a `source` that nothing would call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Exports {
    /// `wasi:http/incoming-handler`, for reply hooks.
    pub reply: bool,
    /// `wharfie:worker/source`, for a connector.
    pub source: bool,
}

impl Exports {
    pub fn of(manifest: &Manifest) -> Self {
        Self { reply: manifest.hooks.values().any(|hook| hook.queue.is_none()), source: manifest.connector.is_some() }
    }
}

/// Writes `world.wit` and its `deps` into `folder`.
pub fn write(folder: &Path, exports: Exports) -> Result<()> {
    let deps = folder.join("deps");
    fs::create_dir_all(&deps).with_context(|| format!("cannot make {}", deps.display()))?;
    let world = world(exports);
    [(folder.join("world.wit"), world.as_bytes()), (deps.join("worker.wit"), WORKER.as_bytes())]
        .into_iter()
        .chain(WASI.files().map(|file| (deps.join(file.path()), file.contents())))
        .try_for_each(|(path, text)| fs::write(&path, text).with_context(|| format!("cannot write {}", path.display())))
}

fn world(Exports { reply, source }: Exports) -> String {
    let is_wanted =
        |line: &&str| (reply || !line.contains("/incoming-handler")) && (source || !line.contains("/source"));
    include_str!("world.wit").split_inclusive('\n').filter(is_wanted).collect()
}
