//! What a backup holds, and what a restore makes of it.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{Stalled, load};

on_both_stores!(
    a_backup_taken_under_load_restores_to_either_store_with_every_job_accepted_before_it,
    a_stalled_backup_stops_no_commit_and_keeps_the_blobs_that_are_deleted_meanwhile,
);

async fn a_backup_taken_under_load_restores_to_either_store_with_every_job_accepted_before_it(db: Db) {
    let server = Server::start(db).await;
    server.deploy("counter", "counter", "").await;
    let belongings = Belongings::make(&server, 3 << 20).await;
    let mut before = Vec::new();
    let all = load::count_up(&[&server], async |accepted| {
        accepted.until_more(100).await;
        before = accepted.so_far();
        let ran = server.cli("backup all.tar --with-secrets-key").await;
        assert_mentions(&json!(ran.stderr), &["is in the backup"]);
        assert_mentions(&json!(ran.text()), &["3 blobs", "all.tar"]);
        accepted.until_more(20).await;
    })
    .await;
    let source = server.site.clone();
    server.stop(Signal::KILL).await;
    let file = source.home().join("all.tar");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    for db in stores() {
        let site = Site::new(db).await;
        let ran = restore(&site, &file).await;
        assert_mentions(&json!(ran.stderr), &["data/secrets-key", "run again"]);
        ran.text();
        let restored = start_with_key(&site, &site.data().join("secrets-key")).await;
        belongings.assert_at(&restored).await;
        load::assert_exact(&restored, &before).await;
        let new = restored.enqueue("probe", "", &json!({})).await;
        assert!(all.iter().all(|old| *old < new), "{new} is not above the ids that were given out after the backup");
    }
}

async fn a_stalled_backup_stops_no_commit_and_keeps_the_blobs_that_are_deleted_meanwhile(db: Db) {
    let server = Server::with_probe(db, "").await;
    let large = server.request(Method::POST, "/v1/queues/probe/jobs?delay=1h").body(pattern(0..Stalled::LENGTH));
    Reply::to(large.header("content-type", "application/octet-stream")).await.json(202);
    let blob = upload(&server, 1000).await;
    let folder = server.site.blobs();

    let stalled = Stalled::get(&server, "/v1/backup").await;
    assert_eq!(server.delete(&blob).await.status, 204);
    server.probe(json!([{"set": {"key": "later", "value": 1}}])).await;
    server.cli("backup second.tar").await.assert_fails(1, &["another backup is under way"]);
    assert_eq!(files(&folder).len(), 1);
    let file = server.site.home().join("first.tar");
    fs::write(&file, stalled.finish().await).unwrap();
    eventually("the deleted blob's bytes are gone", async || files(&folder).is_empty().then_some(())).await;

    let site = Site::new(Db::Sqlite).await;
    restore(&site, &file).await.text();
    let restored = site.start(&[]).await;
    assert_blob(&restored, &blob, 1000).await;
    assert_eq!((restored.count("probe", "scheduled").await, restored.state("probe", "later").await), (1, None));
}

#[tokio::test]
async fn the_key_stays_out_unless_asked_for_and_both_commands_say_what_that_means() {
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("PASSWORD", "swordfish").await;
    let ran = server.cli("backup b.tar --json").await;
    assert_mentions(&json!(ran.stderr), &["is not in the backup", "--with-secrets-key"]);
    let id = serde_json::from_str::<Value>(&ran.text()).unwrap()["key_ids"][0].as_str().unwrap().to_owned();
    assert_eq!(server.get("/v1/audit?action=server.backup").await["entries"][0]["detail"]["secrets_key"], false);
    server.cli("backup acme.tar --namespace acme").await.assert_fails(1, &["every namespace"]);
    let (file, key_file) = (server.site.home().join("b.tar"), server.site.data().join("secrets-key"));
    let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
    assert!(!text.contains(fs::read_to_string(&key_file).unwrap().trim()) && !text.contains("swordfish"));

    let site = Site::bare(None);
    assert_mentions(
        &json!(restore(&site, &file).await.stderr),
        &["data/secrets-key", &format!("--lost-secrets-key {id}")],
    );
    Ran::of(&mut site.serve_command()).await.assert_fails(1, &[&id]);
    assert_eq!(start_with_key(&site, &key_file).await.get("/v1/secrets").await["secrets"][0]["name"], "PASSWORD");
}

#[tokio::test]
async fn a_backup_taken_before_a_rotation_has_ended_names_and_holds_both_keys() {
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("PASSWORD", "swordfish").await;
    // The link keeps the old key needed, however soon the secret is sealed anew.
    server.send(Method::POST, &format!("{}/links", upload(&server, 1).await)).await.json(201);
    let keys = server.send(Method::POST, "/v1/secrets-keys/rotate").await.json(200)["keys"].take();
    let ids = [0, 1].map(|index| keys[index]["id"].as_str().unwrap());
    assert_mentions(&json!(server.cli("backup without.tar").await.stderr), &ids);
    server.cli("backup with.tar --with-secrets-key").await.text();

    assert_mentions(&json!(restore(&Site::bare(None), &server.site.home().join("without.tar")).await.stderr), &ids);
    let site = Site::bare(None);
    restore(&site, &server.site.home().join("with.tar")).await.text();
    let restored = site.start(&[]).await.get("/v1/secrets-keys").await["keys"].take();
    assert_eq!([&restored[0]["id"], &restored[1]["id"]], ids);
    assert!([0, 1].iter().all(|index| restored[*index]["nodes"].as_array().unwrap().len() == 1), "{restored}");
}

#[tokio::test]
async fn a_blob_whose_bytes_were_lost_is_reported_and_the_rest_is_saved() {
    let server = Server::start(Db::Sqlite).await;
    let (lost, kept) = (upload(&server, 10).await, upload(&server, 20).await);
    fs::remove_file(server.site.data().join("blobs/default").join(lost.rsplit('/').next().unwrap())).unwrap();
    let ran = server.cli("backup b.tar").await;
    assert!(ran.status == 1 && ran.stderr.contains("lost the bytes of 1 blob"), "{}", ran.stderr);

    let site = Site::bare(None);
    assert_mentions(&json!(restore(&site, &server.site.home().join("b.tar")).await.stderr), &["1 blob"]);
    assert_blob(&site.start(&[]).await, &kept, 20).await;
}
