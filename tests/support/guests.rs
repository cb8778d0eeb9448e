//! The example and test guests, built from source once for each run of the tests.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

/// The guests that every site has compiled already, by the names of their crates.
pub const COMMON: [&str; 3] = ["counter", "hello", "probe"];

pub const TINY: &str = include_str!("tiny.wat");

/// It takes longer to build than all the others, so only its own test waits for it.
const SLOW: &str = "thumbnails";

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The target folder that all guest builds share.
pub fn target_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("guests")
}

/// A guest's component, with no manifest embedded.
pub fn component(name: &str) -> Vec<u8> {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        // If this fails and the target is missing, the build below says so.
        _ = Command::new("rustup").args(["--quiet", "target", "add", "wasm32-wasip2"]).output();
        build(&["--workspace", "--exclude", SLOW]);
    });
    if name == SLOW {
        build(&["--package", SLOW]);
    }
    let file = format!("wasm32-wasip2/release/{}.wasm", name.replace('-', "_"));
    std::fs::read(target_folder().join(file)).unwrap()
}

/// A component that compiles at once, with a manifest of this `name` and these `sections`. Its jobs fail.
pub fn tiny(name: &str, sections: &str) -> Vec<u8> {
    with_manifest(&wat::parse_str(TINY).unwrap(), name, sections)
}

/// A component as `wharfie build` leaves it.
pub fn with_manifest(component: &[u8], name: &str, sections: &str) -> Vec<u8> {
    wharfie_sandbox::embed_manifest(component, &format!("name = '{name}'\n{sections}")).unwrap()
}

fn build(selection: &[&str]) {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--locked", "--release", "--target", "wasm32-wasip2"])
        .args(selection)
        .current_dir(repository().join("guests"))
        .env("CARGO_TARGET_DIR", target_folder())
        .output()
        .unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
}
