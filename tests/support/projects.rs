//! JavaScript and Python projects, built with one toolchain for each language.

use std::{fs, os::unix::fs::symlink, path::Path};

use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::{Ran, guests, wharfie};

/// All that goes into a component, beside its own project.
const BUILD_INPUTS: [&str; 4] = ["runtime/cli/src/project", "sdk-guest/js", "sdk-guest/python", "wit"];

/// `wharfie build` of the project in `folder`.
pub fn build_command(home: &Path, folder: &Path) -> Command {
    let toolchains = guests::target_folder().with_file_name("toolchains");
    if folder.join("pyproject.toml").exists() && !folder.join(".wharfie/toolchain").exists() {
        fs::create_dir_all(toolchains.join("python")).unwrap();
        fs::create_dir_all(folder.join(".wharfie")).unwrap();
        // An earlier link may lead to a target folder that is gone.
        _ = fs::remove_file(folder.join(".wharfie/toolchain"));
        symlink(toolchains.join("python"), folder.join(".wharfie/toolchain")).unwrap();
    }
    let mut command = wharfie(home);
    command.arg("build").arg(folder).env("WHARFIE_TOOLCHAINS", toolchains);
    command
}

/// The component of the worker `name` in `folder`. As Cargo would, this builds it only if an input has changed.
pub async fn build(folder: &Path, name: &str) -> Vec<u8> {
    let mut inputs = Sha256::new();
    for input in BUILD_INPUTS.map(|input| guests::repository().join(input)) {
        hash_sources(&input, &mut inputs);
    }
    hash_sources(folder, &mut inputs);
    let stamp_of = |component: &[u8]| inputs.clone().chain_update(component).finalize().to_vec();

    let (built, stamp) = (folder.join(format!(".wharfie/dist/{name}.wasm")), folder.join(".wharfie/test-stamp"));
    if let (Ok(component), Ok(stamp)) = (fs::read(&built), fs::read(&stamp))
        && stamp == stamp_of(&component)
    {
        return component;
    }
    let home = tempfile::tempdir().unwrap();
    Ran::of(&mut build_command(home.path(), folder)).await.text();
    let component = fs::read(built).unwrap();
    fs::write(stamp, stamp_of(&component)).unwrap();
    component
}

fn hash_sources(folder: &Path, hasher: &mut Sha256) {
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()));
    names.retain(|name| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules" && name != "__pycache__");
    names.sort();
    for name in names {
        hasher.update(name.as_encoded_bytes());
        match folder.join(name) {
            inner if inner.is_dir() => hash_sources(&inner, hasher),
            file => hasher.update(fs::read(file).unwrap()),
        }
    }
}
