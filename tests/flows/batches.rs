//! Batches that name a job to follow them.

use super::*;

const BATCH: &str = "/v1/queues/out/jobs/batch";

on_both_stores!(a_batchs_sequel_starts_once_with_its_counts_when_every_member_has_ended);

async fn a_batchs_sequel_starts_once_with_its_counts_when_every_member_has_ended(db: Db) {
    let server = server(db).await;
    let path = format!("{BATCH}?then=after&then_payload=%7B%22run%22:7%7D");
    let members = json!([{"payload": 1}, {"payload": 2}, {"payload": 3, "unique": "u"}, {"payload": 4, "unique": "u"}]);
    let first = server.post_once(&path, "key", &members).await.json(202);
    let repeat = server.post_once(&path, "key", &members).await.json(202);
    assert_eq!((&repeat["ids"], &repeat["then"]), (&first["ids"], &first["then"]));
    server.post_once(BATCH, "key", &members).await.assert_problem(422, &["Idempotency-Key"]);

    let sequel = text(&first["then"]);
    answer_next(&server, "complete", json!(true)).await;
    answer_next(&server, "fail", json!({"error": "no", "fatal": true})).await;
    let waiting_for = server.job(&sequel).await["waiting_for"].take();
    assert_mentions(&waiting_for["detail"], &["1 of its batch's 4 jobs"]);
    server.send(Method::POST, &format!("/v1/jobs/{}/cancel", text(&first["ids"][2]))).await.json(200);

    let counts = json!({"total": 4, "done": 1, "dead": 1, "cancelled": 1, "expired": 0, "duplicate": 1});
    server.send(Method::POST, "/v1/jobs/retry?queue=out").await.json(200);
    answer_next(&server, "complete", json!(true)).await;
    let [job] = &server.all_jobs("queue=after").await[..] else { panic!("not one sequel") };
    assert_eq!((&job["state"], &job["payload"]), (&json!("ready"), &json!({"counts": counts, "payload": {"run": 7}})));

    let empty = server.post(&format!("{BATCH}?then=after"), &json!([])).await.json(202);
    assert_eq!(server.job(&text(&empty["then"])).await["payload"]["counts"]["total"], 0);
}

#[tokio::test]
async fn a_file_of_several_batches_has_one_sequel_and_a_bad_one_adds_nothing() {
    let server = server(Db::Sqlite).await;
    for (query, status, cause) in [
        ("then=afterr", 404, "did you mean"),
        ("then=after&then_payload=oops", 400, "not JSON"),
        ("more=true", 400, "`then`"),
        ("then_job=job_0000000000000001", 404, "no job"),
    ] {
        server.post(&format!("{BATCH}?{query}"), &json!([{"payload": 1}])).await.assert_problem(status, &[cause]);
    }
    std::fs::write(server.site.home().join("items"), "1\n".repeat(5_001)).unwrap();
    let printed = run(&server, "enqueue out --file items --then after --then-payload 7 --json").await;
    let sequel = text(&serde_json::from_str::<Value>(&printed).unwrap()["then"]);
    let late = server.post(&format!("{BATCH}?then_job={sequel}"), &json!([{"payload": 1}])).await;
    late.assert_problem(409, &["its last part has come"]);

    assert_eq!(server.send(Method::POST, "/v1/queues/out/purge").await.json(200)["count"], 5_001);
    let payload = server.job(&sequel).await["payload"].take();
    assert_eq!((&payload["counts"]["cancelled"], &payload["payload"]), (&json!(5_001), &json!(7)));
    assert_eq!(server.count("after", "ready").await, 1);
}
