//! Makes a release's folder from the present code. It needs `sqlite3` and `pg_dump`:
//!
//! ```sh
//! FREEZE_INTO=$PWD/tests/release/VERSION cargo test --test blackbox release::recipe -- --ignored
//! ```

use std::{env, fs, path::Path};

use reqwest::Method;
use rustix::process::Signal;
use tokio::process::Command;

use super::*;
use crate::support::{Ran, guests};

/// The year 9000, in microseconds.
const NEVER: i64 = 221_845_392_000_000_000;

#[tokio::test]
#[ignore = "is run once for each release"]
async fn freezes_this_release() {
    let scratch = tempfile::tempdir().unwrap();
    let release = env::var_os("FREEZE_INTO").map_or_else(|| scratch.path().into(), PathBuf::from);
    _ = fs::remove_dir_all(&release);
    fs::create_dir_all(&release).unwrap();
    let component = build_component().await;
    fs::write(release.join(COMPONENT), &component).unwrap();
    fs::copy(repository().join("wit").join(CONTRACT), release.join(CONTRACT)).unwrap();
    for db in [Db::Sqlite, Db::Postgres] {
        freeze_data(&release, db, &component).await;
        data::assert_opens(&release, db).await;
    }
}

/// As small as it goes, and with no path of this machine in it.
async fn build_component() -> Vec<u8> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository().join("guests")).env("CARGO_TARGET_DIR", guests::target_folder());
    cargo
        .args("rustc --locked --release --target wasm32-wasip2 -p witness -- -Copt-level=z -Cstrip=symbols".split(' '));
    for place in [env::home_dir().unwrap().join(".cargo/registry/src"), repository()] {
        cargo.arg(format!("--remap-path-prefix={}=", place.display()));
    }
    Ran::of(&mut cargo).await.text();
    fs::read(guests::target_folder().join("wasm32-wasip2/release/witness.wasm")).unwrap()
}

async fn freeze_data(release: &Path, db: Db, component: &[u8]) {
    let (site, folder) = (Site::bare(db.new_database()), folder_of(release, db));
    fs::create_dir_all(site.data()).unwrap();
    fs::write(key_file(&site), "5eed".repeat(16)).unwrap();
    let server = start(&site, &[]).await;
    let mut notes = fill::with_everything(&server, component).await;
    server.stop(Signal::KILL).await;

    // Or the tests would find less as time passes.
    let mut sql = format!("UPDATE state SET expires_at = {NEVER} WHERE expires_at IS NOT NULL;");
    sql += &format!("UPDATE recordings SET expires_at = {NEVER};");
    if db == Db::Sqlite {
        sql += &format!("UPDATE repeats SET marks = CAST(json_set(CAST(marks AS TEXT), '$[0][2]', {NEVER}) AS BLOB);");
    }
    run_sql(&site, sql).await;

    for path in [key_file(&site), site.blobs()] {
        copy_tree(&path, &folder.join(FILES).join(path.strip_prefix(site.home()).unwrap()));
    }
    fs::write(folder.join(DUMP), dump(&site).await.replace(&hex::encode(component), COMPONENT_IN_HEX)).unwrap();
    let server = start(&site, &["--api-only"]).await;
    notes.take_answers(&server).await;
    fs::write(folder.join(NOTES), serde_json::to_string_pretty(&notes).unwrap() + "\n").unwrap();
    if db == Db::Sqlite {
        fs::write(release.join(BACKUP), server.send(Method::GET, "/v1/backup?secrets_key=true").await.bytes).unwrap();
    }
}

async fn dump(site: &Site) -> String {
    let dumped = match &site.database {
        Some(url) => Ran::of(Command::new("pg_dump").args(["--inserts", "--no-owner", "--no-privileges", url])).await,
        None => Ran::of(Command::new("sqlite3").arg(site.data().join("wharfie.db")).arg(".dump")).await,
    };
    let is_sql = |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\');
    dumped.text().lines().filter(is_sql).flat_map(|line| [line, "\n"]).collect()
}
