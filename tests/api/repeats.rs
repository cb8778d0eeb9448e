//! Requests that are sent twice: `Idempotency-Key` and twins.

use futures_util::future::join_all;
use rustix::process::Signal;

use super::*;

on_both_stores!(
    a_repeat_gives_the_first_job_even_after_a_crash,
    repeats_that_race_make_one_job,
    a_key_that_is_reused_for_another_request_is_refused,
    a_repeated_batch_gives_the_first_ids,
    a_twin_stands_for_a_new_job_and_the_reply_says_so,
);

async fn send_once(server: &Server, key: &str, path: &str, body: &'static str) -> Reply {
    Reply::to(server.request(Method::POST, path).header("Idempotency-Key", key).body(body)).await
}

async fn a_repeat_gives_the_first_job_even_after_a_crash(db: Db) {
    let server = server_on(db).await;
    let (path, ada) = ("/v1/queues/hello/jobs", r#"{"name":"Ada"}"#);
    let first = send_once(&server, "k", &format!("{path}?tag=a&priority=1&wait=2m"), ada).await.json(200);
    assert_eq!(first["duplicate"], Value::Null);
    let site = server.site.clone();
    server.stop(Signal::KILL).await;

    let server = site.start(&[]).await;
    let repeat = async || send_once(&server, "k", &format!("{path}?priority=1&tag=a"), ada).await;
    let again = repeat().await.json(200);
    assert_eq!(
        (&again["id"], &again["result"], &again["duplicate"]),
        (&first["id"], &first["result"], &json!("repeat"))
    );

    let id = first["id"].as_str().unwrap();
    assert_eq!(server.delete(&format!("/v1/jobs/{id}")).await.status, 204);
    repeat().await.assert_problem(410, &[id, "deleted"]);
    assert_eq!(server.all_jobs("").await, [Value::Null; 0]);
}

async fn repeats_that_race_make_one_job(db: Db) {
    let server = server_on(db).await;
    let replies = join_all((0..32).map(|_| send_once(&server, "k", JOBS, "1"))).await;
    let jobs = Vec::from_iter(replies.iter().map(|reply| reply.json(202)));
    assert!(jobs.iter().all(|job| job["id"] == jobs[0]["id"]), "{jobs:?}");
    assert_eq!(jobs.iter().filter(|job| job["duplicate"] == "repeat").count(), 31);
    assert_eq!(server.all_jobs("").await.len(), 1);
}

async fn a_key_that_is_reused_for_another_request_is_refused(db: Db) {
    let server = server_on(db).await;
    let body = r#"{"payload":1}"#;
    send_once(&server, "k", &format!("{JOBS}?attempts=0"), body).await.assert_problem(400, &["`attempts`"]);
    send_once(&server, "k", JOBS, body).await.json(202);
    for (path, body) in [(JOBS, "2"), (&format!("{JOBS}?delay=1s"), body), (BATCH, body)] {
        send_once(&server, "k", path, body).await.assert_problem(422, &["Idempotency-Key", "new key"]);
    }
    for (name, value) in [("Wharfie-Header-Tenant", "acme"), ("Content-Type", "text/plain")] {
        let request = server.request(Method::POST, JOBS).header("Idempotency-Key", "k").header(name, value);
        Reply::to(request.body(body)).await.assert_problem(422, &["Idempotency-Key"]);
    }
    assert_eq!(server.count("idle", "ready").await, 1);
    let elsewhere = send_once(&server, "k", "/v1/queues/hello/jobs", "2").await.json(202);
    assert_eq!(elsewhere["duplicate"], Value::Null, "each queue has its own keys");
}

async fn a_repeated_batch_gives_the_first_ids(db: Db) {
    let server = server_on(db).await;
    let batch = r#"[{"payload":1,"unique":"u","tag":"b","tags":["a"]}, {"payload":2}, {"payload":3,"unique":"u"}]"#;
    let first = send_once(&server, "k", BATCH, batch).await.json(202);
    assert_eq!((&first["ids"][2], &first["duplicates"]), (&first["ids"][0], &json!([2])));
    assert_eq!(
        send_once(&server, "k", BATCH, batch).await.json(202),
        json!({"ids": first["ids"], "duplicates": [0, 1, 2]})
    );
    send_once(&server, "k", BATCH, "[]").await.assert_problem(422, &["Idempotency-Key"]);
    assert_eq!(server.count("idle", "ready").await, 2);
    assert_eq!(server.job(first["ids"][0].as_str().unwrap()).await["tags"], json!(["a", "b"]));
}

async fn a_twin_stands_for_a_new_job_and_the_reply_says_so(db: Db) {
    let server = server_on(db).await;
    let id = server.enqueue("idle", "?unique=u", &json!(1)).await;
    for (options, duplicate, payload) in [("unique=u", "twin", 1), ("unique=u&replace=true", "replaced", 2)] {
        let job = server.post(&format!("{JOBS}?{options}"), &json!(2)).await.json(202);
        assert_eq!(json!([job["id"], job["duplicate"], job["payload"]]), json!([id, duplicate, payload]));
    }
}
