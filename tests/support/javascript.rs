//! Building JavaScript projects, with one toolchain for all of them.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::{guests, wharfie};

/// `wharfie build` of the project in `folder`.
pub fn build_command(home: &Path, folder: &Path) -> Command {
    let mut command = wharfie(home);
    command.arg("build").arg(folder).env("WHARFIE_TOOLCHAINS", guests::target_folder().with_file_name("toolchains"));
    command
}

/// Builds the worker `name` in `folder`, and gives its component.
pub async fn build(folder: &Path, name: &str) -> Vec<u8> {
    let home = tempfile::tempdir().unwrap();
    let output = build_command(home.path(), folder).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(PathBuf::from_iter([folder, ".wharfie/dist".as_ref(), format!("{name}.wasm").as_ref()])).unwrap()
}
