//! What survives `kill -9`, and who may use a data folder.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use crate::support::{Db, Server, Site, assert_mentions, eventually, load};

on_both_stores!(every_accepted_job_counts_once_however_often_the_server_is_killed);

async fn every_accepted_job_counts_once_however_often_the_server_is_killed(db: Db) {
    let site = Site::new(db).await;
    let mut server = site.start(&[]).await;
    server.deploy("counter", "counter", "").await;
    let mut accepted = Vec::new();
    for round in 0..25 {
        let kill = async {
            sleep(Duration::from_millis(150 + round * 37 % 200)).await;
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
    server.probe(json!([{"sleep_ms": 1500}])).await;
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

#[tokio::test]
async fn a_second_server_on_the_same_data_folder_is_refused() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let second = server.site.serve_command().output().await.unwrap();
    assert!(!second.status.success());
    assert_mentions(&json!(String::from_utf8_lossy(&second.stderr)), &["another Wharfie server", "--data"]);
    server.probe(json!([])).await;
}
