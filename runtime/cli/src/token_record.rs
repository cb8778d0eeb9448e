//! How a user's commands find the token that the same user's server generated.
//!
//! The server leaves it in a private file named after its address, and holds a lock on that file
//! for as long as it lives. A record that nobody locks is ignored, so the token is never offered
//! to whoever takes the port after a crash.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

/// A live server's record. Dropping it withdraws the token.
pub struct TokenRecord {
    path: PathBuf,
    _locked: File,
}

impl TokenRecord {
    /// Records `token` as that of the server at `address`, which this process must be listening on.
    pub fn publish(address: SocketAddr, token: &str) -> io::Result<Self> {
        let folder = folder().ok_or_else(|| io::Error::other("this user has no home folder"))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.as_file().lock()?;
        file.write_all(token.as_bytes())?;
        let path = folder.join(address.to_string());
        Ok(Self { _locked: file.persist(&path)?, path })
    }

    /// The token of this user's server at `address`, if one is running.
    pub fn find(address: SocketAddr) -> Option<String> {
        let file = File::open(folder()?.join(address.to_string())).ok()?;
        let is_live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        is_live.then(|| io::read_to_string(file).ok())?
    }
}

impl Drop for TokenRecord {
    fn drop(&mut self) {
        // A record that stays behind is unlocked, and so harmless.
        let _ = fs::remove_file(&self.path);
    }
}

fn folder() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("wharfie/servers"))
}
