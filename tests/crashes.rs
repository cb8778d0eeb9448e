//! What survives `kill -9`, and who may use a data folder.

use rustix::process::Signal;
use serde_json::json;
use sqlx::{Connection, PgConnection, SqliteConnection};
use wharfie_model::job::JobState;

use crate::support::{Db, Server, Site, assert_mentions, eventually, load};

on_both_stores!(
    every_accepted_job_counts_once_however_often_the_server_is_killed,
    the_parts_of_a_deploy_that_a_crash_cut_off_are_removed
);

async fn every_accepted_job_counts_once_however_often_the_server_is_killed(db: Db) {
    let site = Site::new(db).await;
    let mut server = site.start(&[]).await;
    server.deploy("counter", "counter", "").await;
    let mut accepted = Vec::new();
    // A tenth kill could make a job dead.
    for round in 0..9 {
        let kill = async |accepted: &load::Accepted| {
            server.run("counter", &json!({"counter": "c0"})).await;
            accepted.until_more(30 + 11 * round).await;
            server.signal(Signal::KILL);
        };
        accepted.extend(load::count_up(&[&server], kill).await);
        server.stop(Signal::KILL).await;
        server = site.start(&[]).await;
    }
    load::assert_exact(&server, &accepted).await;
}

#[tokio::test]
async fn a_job_that_is_interrupted_ten_times_is_dead() {
    let site = Site::new(Db::Sqlite).await;
    let mut server = site.start(&[]).await;
    server.deploy("probe", "probe", "").await;
    let id = server.enqueue("probe", "", &json!({"steps": ["sleep_forever"]})).await;
    // The first attempt is written down after a second; those after a crash before they start.
    let mut database = SqliteConnection::connect(site.data().join("wharfie.db").to_str().unwrap()).await.unwrap();
    eventually("the attempt is written down", async || {
        let running = sqlx::query("SELECT 1 FROM pending WHERE state = $1").bind(JobState::Running as i64);
        running.fetch_all(&mut database).await.unwrap().pop()
    })
    .await;
    database.close().await.unwrap();
    for interruptions in 1..=10 {
        server.stop(Signal::KILL).await;
        server = site.start(&[]).await;
        let is_settled = |job: &serde_json::Value| {
            job["attempt_count"] == interruptions && (job["state"] == "running" || job["state"] == "dead")
        };
        eventually("the job runs again", async || Some(server.job(&id).await).filter(is_settled)).await;
        server.probe(json!([])).await;
    }
    let job = server.job(&id).await;
    assert_eq!((&job["state"], &job["attempts"][9]["outcome"]), (&json!("dead"), &json!("interrupted")));
    assert_mentions(&job["error"], &["10 attempts were cut off"]);
}

/// A component is stored in parts, each in a commit of its own, and its version after them.
async fn the_parts_of_a_deploy_that_a_crash_cut_off_are_removed(db: Db) {
    let server = Server::with_probe(db, "").await;
    let site = server.site.clone();
    server.stop(Signal::KILL).await;
    let url = site.database.clone().unwrap_or(format!("sqlite://{}", site.data().join("wharfie.db").display()));
    let files = async |sql: &'static str| match db {
        Db::Sqlite => {
            sqlx::query(sql).fetch_all(&mut SqliteConnection::connect(&url).await.unwrap()).await.unwrap().len()
        }
        Db::Postgres => {
            sqlx::query(sql).fetch_all(&mut PgConnection::connect(&url).await.unwrap()).await.unwrap().len()
        }
    };
    files("INSERT INTO artifacts SELECT 'cut off', 3, bytes FROM artifacts LIMIT 1").await;
    let all = "SELECT DISTINCT digest FROM artifacts";
    assert_eq!(files(all).await, 3);

    let server = site.start(&[]).await;
    eventually("the parts are gone", async || (files(all).await < 3).then_some(())).await;
    assert_eq!(files("SELECT DISTINCT digest FROM artifacts WHERE digest <> 'cut off'").await, 2);
    server.probe(json!([])).await;
}

#[tokio::test]
async fn a_second_server_on_the_same_data_folder_is_refused() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let second = server.site.serve_command().output().await.unwrap();
    assert!(!second.status.success());
    assert_mentions(&json!(String::from_utf8_lossy(&second.stderr)), &["another Wharfie server", "--data"]);
    server.probe(json!([])).await;
}
