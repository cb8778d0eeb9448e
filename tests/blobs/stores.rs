//! Where blobs are kept: the settings, and two nodes on S3.

use rustix::process::Signal;

use super::*;
use crate::support::{assert_mentions, postgres, s3::S3};

#[tokio::test]
async fn a_blob_store_that_cannot_be_used_stops_the_start_with_the_remedy() {
    let site = Site::bare(None);
    fs::write(site.home().join("file"), "").unwrap();
    for (location, remedy) in
        [("gs://bucket", "s3://BUCKET"), ("s3://me:hunter2@bucket", "no keys"), ("file/blobs", "--blobs")]
    {
        let output = site.serve_command().args(["--blobs", location]).output().await.unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(remedy) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn on_postgres_blobs_are_refused_until_the_nodes_share_a_store() {
    if !postgres::is_installed() {
        return;
    }
    let site = Site::new(Db::Postgres).await;
    let server = site.start_with(site.serve_command().env_remove("WHARFIE_BLOBS")).await;
    server.send(Method::POST, "/v1/blobs").await.assert_problem(409, &["--blobs"]);
    server.deploy("probe", "probe", "").await;
    assert_mentions(&server.probe(json!([{"try": {"write_blob": {"bytes": 1}}}])).await[0]["error"], &["--blobs"]);
}

#[tokio::test]
async fn two_nodes_share_blobs_on_s3_and_clear_up_after_each_other() {
    const SIZE: usize = 9 << 20;
    if !postgres::is_installed() {
        return;
    }
    let Some(s3) = S3::start().await else { return };
    let database = postgres::shared().new_database();
    let start = async || {
        let site = Site::on(Some(database.clone())).await;
        let mut command = site.serve_command();
        s3.configure(&mut command);
        site.start_with(&mut command).await
    };
    let (one, two) = (start().await, start().await);
    let until = async |folder: &str, count| {
        eventually(&format!("{folder} has {count}"), async || (s3.list(folder).await.len() == count).then_some(()))
            .await;
    };

    let large = upload(&one, "", pattern(0..SIZE)).await;
    assert_eq!(s3.list("blobs/default").await, [&*large]);
    assert!(download(&two, &large).await.bytes == pattern(0..SIZE));
    let path = text(&one.send(Method::POST, &format!("/v1/blobs/{large}/links")).await.json(201)["path"]);
    let part = Reply::to(two.client.get(format!("{}{path}", two.url)).header("range", "bytes=8388600-8388619")).await;
    assert_eq!(part.bytes, pattern(8_388_600..8_388_620));

    two.deploy("probe", "probe", "").await;
    let outputs =
        two.probe(json!([{"read_blob": {"id": large, "offset": SIZE - 9}}, {"write_blob": {"bytes": 300}}])).await;
    assert_eq!(outputs[0]["read"], 9);
    assert_eq!(download(&one, &text(&outputs[1])).await.bytes, pattern(0..300));
    upload(&one, "?ttl=1ms", "brief").await;
    until("blobs/default", 2).await;

    let sender = half_sent(&one, "POST", "/v1/blobs", SIZE).await;
    until(".uploads", 1).await;
    drop(sender);
    until(".uploads", 0).await;

    let _sender = half_sent(&one, "POST", "/v1/blobs", SIZE).await;
    let open = "phase = 0 AND expires_at > 0 AND upload IS NOT NULL";
    let count = || postgres::psql(&database, &format!("SELECT count(*) FROM blobs WHERE {open}"));
    until(".uploads", 1).await;
    let released = || postgres::psql(&database, "SELECT count(*) FROM blobs WHERE phase < 1") == "1";
    eventually("only the new upload is open", async || (released() && count() == "1").then_some(())).await;
    one.stop(Signal::KILL).await;
    // In place of waiting minutes for the dead writer's deadline.
    postgres::psql(&database, &format!("UPDATE blobs SET expires_at = 0, due_at = 0 WHERE {open}"));
    until(".uploads", 0).await;
    assert_eq!(s3.list("blobs/default").await.len(), 2);
}
