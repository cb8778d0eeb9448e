//! The folders that the operator has mounted on this node.

use std::{collections::BTreeMap, path::PathBuf};

use wharfie_model::{
    manifest::{Access, Manifest, WantedAccess},
    name::Name,
};
use wharfie_sandbox::Folder;

/// A folder that manifests may ask for.
#[derive(Clone, Debug)]
pub struct Mount {
    /// Where it is.
    pub path: PathBuf,
    /// The most that a manifest may ask for.
    pub access: Access,
}

/// Mounted folders, by name.
pub type Mounts = BTreeMap<Name, Mount>;

/// The folders that `manifest` asks for, or why this node cannot give them.
pub(crate) fn granted(mounts: &Mounts, manifest: &Manifest) -> Result<Vec<Folder>, String> {
    let folders = manifest.folders.iter().map(|(name, wanted)| {
        let access = match wanted {
            WantedAccess::Read => Access::Read,
            WantedAccess::Write => Access::Write,
            WantedAccess::AsMounted => mounts.get(name).map_or(Access::Read, |mount| mount.access),
        };
        let option = format!("--mount {name}=DIR{}", if access == Access::Write { ":rw" } else { "" });
        match mounts.get(name) {
            Some(mount) if access <= mount.access => {
                Ok(Folder { name: name.clone(), path: mount.path.clone(), access })
            }
            Some(_) => Err(format!(
                "the manifest asks to write in folder \"{name}\", which is mounted read-only; \
                 ask for \"read\", or start the server with {option}"
            )),
            None => Err(format!(
                "the manifest asks for folder \"{name}\", which is not mounted; start the server with {option}"
            )),
        }
    });
    folders.collect()
}
