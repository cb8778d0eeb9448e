//! What each release left behind, which every later one must open and run.
//!
//! A release's folder here is made once, by [`recipe`], and never changed.

mod component;
mod data;
mod fill;
mod recipe;

use std::{
    fs,
    path::{Path, PathBuf},
};

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, sqlite::SqliteConnectOptions};

use crate::support::{Db, Server, Site, guests::repository};

/// The build of the guest `witness`.
const COMPONENT: &str = "witness.wasm";
/// The contract that it was built against.
const CONTRACT: &str = "worker.wit";
/// Of the data on SQLite, with its key.
pub const BACKUP: &str = "backup.tar";
/// In each store's folder: the database as SQL, the files beside it, and what the API said of them.
const DUMP: &str = "dump.sql";
const FILES: &str = "files";
const NOTES: &str = "notes.json";
/// Stands for the component's bytes in a dump.
const COMPONENT_IN_HEX: &str = "WITNESS_WASM";

/// The folder of each release.
pub fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("tests/release")).unwrap().map(|entry| entry.unwrap().path());
    let mut folders = Vec::from_iter(entries.filter(|path| path.is_dir()));
    assert!(!folders.is_empty());
    folders.sort();
    folders
}

fn folder_of(release: &Path, db: Db) -> PathBuf {
    release.join(if db == Db::Sqlite { "sqlite" } else { "postgres" })
}

fn key_file(site: &Site) -> PathBuf {
    site.data().join("secrets-key")
}

/// A server whose key is in its data folder, on either store.
async fn start(site: &Site, arguments: &[&str]) -> Server {
    let mut command = site.serve_command();
    command.env_remove("WHARFIE_SECRETS_KEY").env("WHARFIE_SECRETS_KEY_FILE", key_file(site));
    site.start_with(command.args(arguments)).await
}

async fn run_sql(site: &Site, sql: String) {
    let sql = sqlx::raw_sql(AssertSqlSafe(sql));
    if let Some(url) = &site.database {
        let mut database = PgConnection::connect(url).await.unwrap();
        sql.execute(&mut database).await.unwrap();
    } else {
        let file = SqliteConnectOptions::new().filename(site.data().join("wharfie.db")).create_if_missing(true);
        let mut database = SqliteConnection::connect_with(&file).await.unwrap();
        sql.execute(&mut database).await.unwrap();
        database.close().await.unwrap();
    }
}

fn copy_tree(from: &Path, to: &Path) {
    if from.is_file() {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
        return;
    }
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy_tree(&entry.path(), &to.join(entry.file_name()));
    }
}
