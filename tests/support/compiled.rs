//! Guests' compiled code, which is kept from run to run for as long as the guest and the engine stay the same.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use wharfie_sandbox::{CompilerCommand, Sandbox, Settings};

use super::binary;

/// The file that a server's cache would have for the `component` that goes by `name`.
pub(super) async fn code(name: &str, component: impl FnOnce() -> Vec<u8>) -> PathBuf {
    // The compiler gives way to every other process, so new sites wait here until it has ended.
    static KNOWN: Mutex<BTreeMap<String, PathBuf>> = Mutex::const_new(BTreeMap::new());
    let mut known = KNOWN.lock().await;
    if !known.contains_key(name) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled").join(name);
        known.insert(name.into(), refresh(&folder, component()).await);
    }
    known[name].clone()
}

/// Leaves in `folder` the code of `component` and nothing else.
async fn refresh(folder: &Path, component: Vec<u8>) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    let against_other_runs = File::create(folder.with_extension("lock")).unwrap();
    against_other_runs.lock().unwrap();

    let compiler = CompilerCommand { program: binary(), args: vec!["compile-component".into()] };
    let sandbox = Sandbox::start(Settings { cache_dir: folder.into(), compiler, memory_budget: None }).unwrap();
    let digest = hex::encode(Sha256::digest(&component));
    if !sandbox.has_code(&digest).await {
        sandbox.compile(&digest, component.into()).await.unwrap();
    }
    sandbox.prune(HashSet::from([digest]), Duration::ZERO).await.unwrap();
    fs::read_dir(folder).unwrap().next().unwrap().unwrap().path()
}
