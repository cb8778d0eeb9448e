//! Finds WASI's WIT files in the crate that implements them, so that guests build against just what is linked.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const CRATE: &str = "wasmtime-wasi-http";
/// What the world in `src/project/wit.rs` asks for.
const PACKAGE: &str = "package wasi:http@0.2.12;";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = match downloaded() {
        Some(folder) => folder,
        None => vendored()?,
    };
    println!("cargo::rustc-env=WASI_WIT={}", folder.display());
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={}", folder.display());
    Ok(())
}

/// The WIT in `source`, if that is a copy of the crate with the right version of WASI.
fn wit_in(source: &Path) -> Option<PathBuf> {
    let folder = source.file_name()?.to_str()?.starts_with(CRATE).then(|| source.join("wit/deps"))?;
    fs::read_to_string(folder.join("http.wit")).ok()?.contains(PACKAGE).then_some(folder)
}

/// Cargo unpacks every dependency before it builds any.
fn downloaded() -> Option<PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries(home.join("registry/src")).flat_map(entries).filter_map(|source| wit_in(&source)).max()
}

/// Only a last resort: while a package is verified, its sibling crates are in no registry that this can ask.
fn vendored() -> Result<PathBuf, Box<dyn Error>> {
    let listing = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version", "1", "--filter-platform", &env::var("TARGET")?])
        .output()?;
    let manifests = str::from_utf8(&listing.stdout)?.split('"').filter(|text| text.ends_with("Cargo.toml"));
    let found = manifests.filter_map(|manifest| wit_in(Path::new(manifest).parent()?)).next();
    Ok(found.ok_or_else(|| {
        format!("cannot find a {CRATE} whose WIT has `{PACKAGE}`: {}", String::from_utf8_lossy(&listing.stderr))
    })?)
}
