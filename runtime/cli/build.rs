//! Finds WASI's WIT files in the crate that implements them, so that guests build against just what is linked.

use std::{env, error::Error, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    let listing = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version", "1", "--filter-platform", &env::var("TARGET")?])
        .output()?;
    let manifest = str::from_utf8(&listing.stdout)?
        .split('"')
        .map(Path::new)
        .filter(|path| path.ends_with("Cargo.toml"))
        .find(|path| {
            path.iter().nth_back(1).is_some_and(|folder| folder.to_string_lossy().starts_with("wasmtime-wasi-http"))
        })
        .ok_or_else(|| format!("cannot find wasmtime-wasi-http: {}", String::from_utf8_lossy(&listing.stderr)))?;
    println!("cargo::rustc-env=WASI_WIT={}", manifest.with_file_name("wit").join("deps").display());
    println!("cargo::rerun-if-changed=build.rs");
    if Path::new("../../Cargo.lock").exists() {
        println!("cargo::rerun-if-changed=../../Cargo.lock");
    }
    Ok(())
}
