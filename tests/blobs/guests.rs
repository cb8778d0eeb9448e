//! Blobs that guests write and read, and how long blobs live.

use super::*;
use crate::support::{assert_mentions, given_enough_time, postgres};

on_both_stores!(a_guests_blob_appears_only_with_its_commit, a_blob_is_collected_once_nothing_names_it);

async fn a_guests_blob_appears_only_with_its_commit(db: Db) {
    let server = Server::with_probe(db, "").await;
    let write = json!({"write_blob": {"bytes": 700_000, "content_type": "image/png"}});
    let job = server.enqueue("probe", "", &json!({"steps": [write, {"await_key": "go"}]})).await;
    let id = eventually("it is written", async || files(&server.site).pop().filter(|name| !name.contains('#'))).await;
    download(&server, &id).await.assert_problem(404, &["not committed"]);
    server.open_gate("go").await;
    assert_eq!(server.ended(&job).await["result"][0], id);
    let reply = download(&server, &id).await;
    assert!(reply.bytes == pattern(0..700_000) && reply.headers["content-type"] == "image/png");
    delete(&server, &id).await.assert_problem(409, &[&job]);

    let sum: u64 = pattern(300_000..700_000).into_iter().map(u64::from).sum();
    let read = server.probe(json!([{"read_blob": {"id": id, "offset": 300_000}}])).await;
    assert_eq!(read[0], json!({"size": 700_000, "content_type": "image/png", "read": 400_000, "sum": sum}));

    assert_eq!(server.run("probe", &json!({"steps": [write], "then": {"fatal": "no"}})).await["state"], "dead");
    let failed = files(&server.site).into_iter().find(|name| *name != id).unwrap();
    assert_eq!(download(&server, &failed).await.status, 404);
    assert_mentions(&server.probe(json!([{"try": {"read_blob": {"id": failed}}}])).await[0]["error"], &["no blob"]);

    let hidden = server.probe(json!([{"write_blob": {"bytes": 1, "state_key": "file", "hide": true}}])).await;
    delete(&server, &format!("blob_{}", text(&hidden[0]))).await.assert_problem(409, &["\"file\"", "\"probe\""]);
}

#[tokio::test]
async fn a_job_whose_blob_went_before_its_commit_is_retried() {
    if !postgres::is_installed() {
        return;
    }
    let server = Server::with_probe(Db::Postgres, "[queues.probe]\nretry = { delay = '1ms' }").await;
    let steps = json!({"steps": [{"write_blob": {"bytes": 1}}, {"await_key": "go"}]});
    let job = server.enqueue("probe", "", &steps).await;
    until_files(&server.site, 1).await;
    // What the collector would do an hour after the attempt's time-out.
    postgres::psql(server.site.database.as_ref().unwrap(), "DELETE FROM blobs");
    server.open_gate("go").await;
    let job = server.ended(&job).await;
    assert_eq!(job["state"], "done", "{job}");
    assert_mentions(&job["attempts"][0]["error"], &["came too late"]);
    assert_eq!(download(&server, &text(&job["result"][0])).await.status, 200);
}

async fn a_blob_is_collected_once_nothing_names_it(db: Db) {
    let server = Site::new(db).await.start(&["--blobs-grace", "1ms"]).await;
    server.deploy("probe", "probe", "").await;
    let key = |method| server.request(method, "/v1/workers/probe/state/file");
    let (job, mut kept) = given_enough_time(std::time::Duration::from_millis(300), async |ttl| {
        let ttl = format!("?ttl={}ms", ttl.as_millis());
        let (in_payload, in_state) = (upload(&server, &ttl, "one").await, upload(&server, &ttl, "two").await);
        let job = server.enqueue("probe", "", &json!({"file": in_payload})).await;
        assert_eq!(Reply::to(key(Method::PUT).body(in_state.clone())).await.status, 204);
        if download(&server, &in_payload).await.status != 200 || download(&server, &in_state).await.status != 200 {
            server.ended(&job).await;
            server.delete(&format!("/v1/jobs/{job}")).await;
            return None;
        }
        // This one expires last, so once it is gone the others have been spared.
        upload(&server, &ttl, "three").await;
        Some((job, [in_payload, in_state]))
    })
    .await;
    until_files(&server.site, 2).await;
    kept.sort();
    assert_eq!(files(&server.site), kept);

    server.ended(&job).await;
    assert!(server.delete(&format!("/v1/jobs/{job}")).await.status < 300);
    assert_eq!(Reply::to(key(Method::DELETE)).await.status, 204);
    until_files(&server.site, 0).await;
    assert_eq!(download(&server, &kept[0]).await.status, 404);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hundred_megabytes_pass_through_the_api_and_a_guest_in_far_less_memory() {
    const SIZE: usize = 100_000_000;
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.probe(json!([{"write_blob": {"bytes": 1}}])).await;

    let (before, bytes) = (server.memory("VmHWM"), bytes::Bytes::from(pattern(0..SIZE)));
    let id = upload(&server, "", bytes.clone()).await;
    let outputs = server.probe(json!([{"read_blob": {"id": id}}, {"write_blob": {"bytes": SIZE}}])).await;
    let sum = SIZE / 251 * (0..251).sum::<usize>() + (0..SIZE % 251).sum::<usize>();
    assert_eq!((&outputs[0]["read"], &outputs[0]["sum"]), (&json!(SIZE), &json!(sum)));
    assert!(download(&server, &text(&outputs[1])).await.bytes == bytes);
    let growth = server.memory("VmHWM").saturating_sub(before);
    assert!(growth < SIZE / 2, "the peak grew by {growth} bytes, from {before}");
}
