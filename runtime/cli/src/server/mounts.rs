//! The `mount` setting: the folders that manifests may ask for.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use wharfie_engine::{Mount, Mounts};
use wharfie_model::{manifest::Access, name::Name, quoted};

/// Reads entries like `NAME=DIR` and `NAME=DIR:rw`, whose relative paths start from `base`.
pub fn parse(entries: &[String], base: &Path) -> Result<Mounts> {
    let mut mounts = Mounts::new();
    for entry in entries {
        let (name, mount) = parse_one(entry, base).with_context(|| format!("cannot mount {}", quoted(entry)))?;
        ensure!(mounts.insert(name.clone(), mount).is_none(), "two folders are mounted as \"{name}\"; rename one");
    }
    Ok(mounts)
}

fn parse_one(entry: &str, base: &Path) -> Result<(Name, Mount)> {
    let (name, folder) = entry.split_once('=').context("write it like files=/srv/files, or files=/srv/files:rw")?;
    let (folder, access) = match folder.strip_suffix(":rw") {
        Some(folder) => (folder, Access::Write),
        None => (folder.strip_suffix(":ro").unwrap_or(folder), Access::Read),
    };
    let path = base.join(folder);
    ensure!(!folder.is_empty() && path.is_dir(), "{} is not a folder; create it, or name another", path.display());
    Ok((name.trim().parse()?, Mount { path: std::path::absolute(path)?, access }))
}
