//! The example and test guests, built from source once for each run of the tests.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

/// Every guest, by the name of its crate.
pub const ALL: [&str; 3] = ["counter", "hello", "probe"];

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
        let build = Command::new(env!("CARGO"))
            .args(["build", "--locked", "--release", "--target", "wasm32-wasip2"])
            .current_dir(repository().join("guests"))
            .env("CARGO_TARGET_DIR", target_folder())
            .output()
            .unwrap();
        assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    });
    std::fs::read(target_folder().join(format!("wasm32-wasip2/release/{name}.wasm"))).unwrap()
}
