//! What is refused, and that a refusal changes nothing.

use sqlx::{Connection, SqliteConnection};

use super::*;
use crate::support::postgres::psql;

on_both_stores!(
    a_restore_that_is_refused_or_fails_leaves_nothing_and_overwrites_nothing,
    a_newer_releases_database_is_refused_and_not_a_byte_changes,
);

/// Each table's rows, with the transactions that wrote them.
fn dump(url: &str) -> String {
    let rows = "query_to_xml(format('SELECT xmin::text AS written, t::text FROM %I t ORDER BY 2', tablename), true, false, '')";
    psql(url, &format!("SELECT tablename, {rows} FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"))
}

fn everything(site: &Site) -> (BTreeMap<PathBuf, Vec<u8>>, Option<String>) {
    (files(site.home()), site.database.as_deref().map(dump))
}

async fn a_restore_that_is_refused_or_fails_leaves_nothing_and_overwrites_nothing(db: Db) {
    let server = Server::start(Db::Sqlite).await;
    let blob = upload(&server, 100_000).await;
    server.cli("backup b.tar").await.text();
    server.cli("backup b.tar").await.assert_fails(1, &["exists", "--force"]);
    server.cli("backup b.tar --force").await.text();
    let (file, bad) = (server.site.home().join("b.tar"), server.site.home().join("bad.tar"));
    let whole = fs::read(&file).unwrap();
    let changed = |place: usize, byte: u8| [&whole[..place], &[byte], &whole[place + 1..]].concat();
    let schema = whole.windows(9).position(|bytes| bytes == b"\"schema\":").unwrap() + 9;

    let site = Site::bare(db.new_database());
    let empty = everything(&site);
    for (bytes, cause) in [
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (changed(whole.len() - 50_000, 255), "checksum"),
        (changed(schema, b'9'), "newer release"),
        (pattern(0..5000), "not a Wharfie backup"),
    ] {
        fs::write(&bad, &bytes).unwrap();
        restore(&site, &bad).await.assert_fails(1, &[cause]);
        Ran::of(on(&site, "restore").arg(&bad).arg("--check")).await.assert_fails(1, &[cause]);
        assert!(everything(&site) == empty && fs::read(&bad).unwrap() == bytes, "{cause}");
    }
    assert_mentions(&json!(Ran::of(on(&site, "restore").arg(&file).arg("--check")).await.text()), &["is whole"]);
    assert!(everything(&site) == empty);

    // The blob store fails once all the rows are in.
    fs::create_dir(site.home().join("broken")).unwrap();
    fs::write(site.home().join("broken/default"), "").unwrap();
    Ran::of(on(&site, "restore").arg(&file).args(["--blobs", "broken"])).await.assert_fails(1, &["blob store failed"]);
    let (left, tables) = everything(&site);
    assert!(left.values().all(Vec::is_empty) && tables == empty.1, "{:?}", left.keys());

    // As a restore that was killed leaves it.
    let folder = site.blobs().join("default");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(format!("{}#1", blob.rsplit('/').next().unwrap())), "part").unwrap();
    restore(&site, &file).await.text();
    assert_eq!(files(&folder).len(), 1);
    let restored = everything(&site);
    restore(&site, &file).await.assert_fails(1, &["never overwritten"]);
    assert!(everything(&site) == restored);
    assert_blob(&site.start(&[]).await, &blob, 100_000).await;
}

async fn a_newer_releases_database_is_refused_and_not_a_byte_changes(db: Db) {
    const UPGRADE: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
                           SELECT 900, 'later', true, checksum, 0 FROM _sqlx_migrations LIMIT 1";
    // After a kill, the news of the upgrade is only in SQLite's log.
    for ending in [Signal::TERM, Signal::KILL] {
        let site = Site::bare(db.new_database());
        let server = site.start(&[]).await;
        if let Some(url) = &site.database {
            psql(url, UPGRADE);
        } else {
            let url = format!("sqlite://{}", site.data().join("wharfie.db").display());
            let mut connection = SqliteConnection::connect(&url).await.unwrap();
            sqlx::raw_sql(UPGRADE).execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
        }
        server.cli("backup b.tar").await.assert_fails(1, &["newer release"]);
        server.stop(ending).await;

        let before = everything(&site);
        Ran::of(&mut site.serve_command()).await.assert_fails(1, &["newer release", "900", "untouched"]);
        if db == Db::Sqlite && postgres::is_installed() {
            let target = postgres::shared().new_database();
            Ran::of(on(&site, "migrate").args(["--to", &target])).await.assert_fails(1, &["newer release"]);
            assert_eq!(dump(&target), "");
        }
        assert!(everything(&site) == before);
    }
}
