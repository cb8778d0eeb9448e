//! Moving from SQLite to PostgreSQL.

use sqlx::{Connection, SqliteConnection};

use super::*;
use crate::support::{postgres::psql, s3::S3};

#[tokio::test]
async fn a_stopped_installation_moves_whole_and_its_files_stay_as_they_were() {
    if !postgres::is_installed() {
        return;
    }
    let server = Server::start(Db::Sqlite).await;
    let belongings = Belongings::make(&server, 300_000).await;
    let (old, new) = (server.site.clone(), Site::new(Db::Postgres).await);
    let migrate = async || {
        let arguments = ["--to", new.database.as_deref().unwrap(), "--to-blobs"];
        Ran::of(on(&old, "migrate").args(arguments).arg(new.home().join("blobs"))).await
    };
    migrate().await.assert_fails(1, &["stop it first"]);
    server.stop(Signal::KILL).await;

    let before = files(&old.data());
    let ran = migrate().await;
    assert_mentions(&json!(ran.stderr), &["WHARFIE_ADMIN_TOKEN", "data/secrets-key", "WHARFIE_BLOBS"]);
    assert_mentions(&json!(ran.text()), &["3 jobs and 3 blobs"]);
    migrate().await.assert_fails(1, &["never overwritten"]);
    assert!(files(&old.data()) == before);
    belongings.assert_at(&start_with_key(&new, &old.data().join("secrets-key")).await).await;
}

#[tokio::test]
async fn blobs_go_to_s3_and_come_back_in_a_backup() {
    const IN_TWO_PARTS: usize = 9 << 20;
    if !postgres::is_installed() {
        return;
    }
    let Some(s3) = S3::start().await else { return };
    let (old, new) = (Site::bare(None), Site::bare(Some(postgres::shared().new_database())));
    let server = old.start(&[]).await;
    let blob = upload(&server, IN_TWO_PARTS).await;
    server.stop(Signal::TERM).await;

    let (before, mut migrate, mut serve) = (files(&old.data()), on(&old, "migrate"), new.serve_command());
    s3.configure(&mut migrate);
    let bucket = migrate.as_std().get_envs().find(|(name, _)| *name == "WHARFIE_BLOBS").unwrap().1.unwrap().to_owned();
    migrate.env_remove("WHARFIE_BLOBS").args(["--to", new.database.as_deref().unwrap(), "--to-blobs"]).arg(bucket);
    Ran::of(&mut migrate).await.text();
    assert!(files(&old.data()) == before);
    s3.configure(&mut serve);
    new.start_with(&mut serve).await.cli("backup b.tar").await.text();

    let back = Site::bare(None);
    restore(&back, &new.home().join("b.tar")).await.text();
    assert_blob(&back.start(&[]).await, &blob, IN_TWO_PARTS).await;
}

/// Copies go by SQLite's catalogue, so what only PostgreSQL had would be left out of its backups.
#[tokio::test]
async fn both_stores_have_the_same_tables_and_columns() {
    if !postgres::is_installed() {
        return;
    }
    let (file, url) = (Site::bare(None), postgres::shared().new_database());
    file.start(&[]).await.stop(Signal::TERM).await;
    Site::bare(Some(url.clone())).start(&[]).await;
    let path = format!("sqlite://{}", file.data().join("wharfie.db").display());
    let sql = "SELECT t.name || '.' || c.name || ' ' || c.type FROM sqlite_schema t, pragma_table_info(t.name) c \
               WHERE t.type = 'table' AND t.name NOT IN ('repeats', '_sqlx_migrations') ORDER BY 1";
    let mut connection = SqliteConnection::connect(&path).await.unwrap();
    let in_sqlite: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap();
    let sql = "SELECT table_name || '.' || column_name || ' ' || upper(data_type) FROM information_schema.columns \
               WHERE table_schema = 'public' AND table_name NOT IN ('receipts', '_sqlx_migrations')";
    let in_postgres = psql(&url, sql).replace("BIGINT", "INTEGER").replace("BYTEA", "BLOB");
    let mut in_postgres = Vec::from_iter(in_postgres.lines());
    in_postgres.sort_unstable();
    assert!(in_sqlite.len() > 80);
    assert_eq!(in_sqlite, in_postgres);
}
