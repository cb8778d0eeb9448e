//! Secrets in a folder with a file for each, as Kubernetes and Key Vault mount them.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use secrecy::zeroize::Zeroizing;
use tokio::{task::spawn_blocking, time::sleep};
use wharfie_model::{
    name::Name,
    quoted,
    secret::{self, Secret, SecretValues},
};

use super::vault::Vault;

/// Mounts change by a swap of links, often on file systems that send no events, so they are polled.
const POLL: Duration = Duration::from_secs(1);

pub(super) struct Folder {
    path: PathBuf,
    values: SecretValues,
    /// The files that the last pass did not find. A file may be away for a moment as it is replaced.
    absent: BTreeSet<Name>,
    /// What the last pass complained of, so that each fault is logged once.
    faults: BTreeSet<String>,
}

impl Folder {
    /// Reads the folder into `vault` for the first time.
    pub fn open(path: PathBuf, vault: &Vault) -> Result<Self, String> {
        let mut folder = Self { path, values: SecretValues::new(), absent: BTreeSet::new(), faults: BTreeSet::new() };
        let faults = folder.read().map_err(|error| format!("{}; check --secrets-dir", folder.unreadable(&error)))?;
        folder.report(faults, vault);
        Ok(folder)
    }

    pub async fn follow(mut self, vault: Arc<Vault>) {
        loop {
            sleep(POLL).await;
            let vault = vault.clone();
            let pass = spawn_blocking(move || {
                let faults = self.read().unwrap_or_else(|error| [self.unreadable(&error)].into());
                self.report(faults, &vault);
                self
            });
            let Ok(folder) = pass.await else { return };
            self = folder;
        }
    }

    /// Takes in what can be read, and says what cannot. Those secrets keep their last values.
    fn read(&mut self) -> io::Result<BTreeSet<String>> {
        let (mut absent, mut faults) = (BTreeSet::from_iter(self.values.keys().cloned()), BTreeSet::new());
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let file_name = entry.file_name().to_string_lossy().into_owned();
            if file_name.starts_with('.') || entry.path().is_dir() {
                continue;
            }
            let taken = file_name.parse::<Name>().map_err(io::Error::other).and_then(|name| {
                absent.remove(&name);
                self.values.insert(name, read_file(&entry.path())?);
                Ok(())
            });
            if let Err(cause) = taken {
                faults.insert(format!("cannot use {} in {}: {cause}", quoted(&file_name), self.path.display()));
            }
        }
        self.values.retain(|name, _| !(absent.contains(name) && self.absent.contains(name)));
        self.absent = absent;
        Ok(faults)
    }

    fn report(&mut self, faults: BTreeSet<String>, vault: &Vault) {
        vault.follow_folder(&self.values);
        for fault in faults.difference(&self.faults) {
            tracing::warn!("secrets keep the values that they had: {fault}");
        }
        self.faults = faults;
    }

    fn unreadable(&self, error: &io::Error) -> String {
        format!("cannot read the secrets folder {}: {error}", self.path.display())
    }
}

fn read_file(path: &Path) -> io::Result<Secret> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut bytes = Zeroizing::new(Vec::new());
    File::open(path)?.take(secret::SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    secret::read(&bytes).map_err(io::Error::other)
}
