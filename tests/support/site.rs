//! Where a server keeps its data.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::TempDir;
use tokio::process::Command;

use super::{Port, Server, command::wharfie_after, compiled, guests, postgres, wharfie};

/// The admin token of every test server.
pub const TOKEN: &str = "test-admin-token-0123456789abcdef";
/// The key that the nodes of a PostgreSQL database share.
const SECRETS_KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const ANY_PORT: &str = "127.0.0.1:0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Db {
    Sqlite,
    Postgres,
}

impl Db {
    /// The URL of a new database, unless the store is a file.
    pub fn new_database(self) -> Option<String> {
        (self == Self::Postgres).then(|| postgres::shared().new_database())
    }
}

/// A data folder and perhaps a database, which outlive the servers that are started on them.
#[derive(Clone)]
pub struct Site {
    folder: Arc<TempDir>,
    pub database: Option<String>,
}

impl Site {
    /// A site whose cache already holds the common guests, so that each test need not compile them.
    pub async fn new(db: Db) -> Self {
        Self::on(db.new_database()).await
    }

    /// Like [`Self::new`], on a database that other sites may share.
    pub async fn on(database: Option<String>) -> Self {
        let mut site = Self::bare(database);
        for guest in guests::COMMON {
            site = site.with_guest(guest).await;
        }
        site
    }

    /// Adds the code of one more guest to the cache.
    pub async fn with_guest(self, name: &str) -> Self {
        self.linking(&compiled::code(name, || guests::component(name)).await)
    }

    /// The same for any `component`, with a `name` that no other has.
    pub async fn with_component(self, name: &str, component: &[u8]) -> Self {
        self.linking(&compiled::code(name, || component.to_vec()).await)
    }

    fn linking(self, code: &Path) -> Self {
        fs::create_dir_all(self.cache()).unwrap();
        symlink(code, self.cache().join(code.file_name().unwrap())).unwrap();
        self
    }

    /// A site with nothing in it.
    pub fn bare(database: Option<String>) -> Self {
        Self { folder: Arc::new(TempDir::new().unwrap()), database }
    }

    pub fn home(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.home().join("data")
    }

    pub fn cache(&self) -> PathBuf {
        self.data().join("cache")
    }

    pub fn blobs(&self) -> PathBuf {
        if self.database.is_some() { self.home().join("blobs") } else { self.data().join("blobs") }
    }

    /// `wharfie serve` on this site and a free port.
    pub fn serve_command(&self) -> Command {
        self.serve_command_at(ANY_PORT)
    }

    pub fn serve_command_at(&self, address: &str) -> Command {
        self.serving(wharfie(self.home()), address)
    }

    fn serving(&self, mut command: Command, address: &str) -> Command {
        command.args(["serve", "--listen", address, "--data"]).arg(self.data()).env("WHARFIE_ADMIN_TOKEN", TOKEN);
        if let Some(url) = &self.database {
            command.env("WHARFIE_DATABASE", url).env("WHARFIE_SECRETS_KEY", SECRETS_KEY);
            command.env("WHARFIE_BLOBS", self.blobs());
        }
        command
    }

    pub async fn start(&self, arguments: &[&str]) -> Server {
        self.start_with(self.serve_command().args(arguments)).await
    }

    /// For a server whose address is still used once it has stopped.
    pub async fn start_on(&self, port: &Port) -> Server {
        self.start_with(&mut self.serve_command_at(&port.address.to_string())).await
    }

    /// Starts a server from a shell that has first run `prelude`.
    pub async fn start_after(&self, prelude: &str) -> Server {
        self.start_with(&mut self.serving(wharfie_after(prelude, self.home()), ANY_PORT)).await
    }

    /// Starts `command`, and waits until it says where it listens.
    pub async fn start_with(&self, command: &mut Command) -> Server {
        Server::spawn(self.clone(), command).await
    }
}
