//! A task's life.

use rustix::process::Signal;

use super::*;

on_both_stores!(
    a_task_keeps_its_id_through_callbacks_and_a_retry_gets_another,
    a_silent_worker_spends_a_retry_and_heartbeats_end_at_the_time_out,
);

async fn a_task_keeps_its_id_through_callbacks_and_a_retry_gets_another(db: Db) {
    let server = Server::start(db).await;
    register(&server, json!({"name": "mail", "retryCount": 1, "retryDelaySeconds": 0})).await;
    let id = server.enqueue("mail", "?key=ada", &json!({"to": "ada"})).await;
    let follower = server.enqueue("mail", "?key=ada", &json!({"to": "ada again"})).await;
    let counts = |task: &Value| pick(task, ["retryCount", "pollCount", "outputData"]);

    let first = next(&server, "mail?workerid=w+1").await;
    assert_eq!(
        pick(&first, ["status", "taskType", "workflowInstanceId", "workerId", "inputData", "responseTimeoutSeconds"]),
        json!(["IN_PROGRESS", "mail", id, "w 1", {"to": "ada"}, 3600])
    );
    assert_eq!(post(&server, &format!("{}/ack", path_of(&first)), &json!({})).await.json(200), true);
    update(&server, &first, json!({"status": "IN_PROGRESS", "outputData": {"part": 1}})).await;
    let again = next(&server, "mail").await;
    assert_eq!((&again["taskId"], counts(&again)), (&first["taskId"], json!([0, 2, {"part": 1}])));

    let log = format!("{}/log", path_of(&first));
    assert_eq!(get(&server, &log).await.status, 204);
    assert_eq!(post(&server, &log, &json!("early")).await.status, 200);
    assert_eq!(each(&get(&server, &log).await.json(200), "log"), json!(["early"]));
    let logs = json!([{"log": "late", "createdTime": 1_700_000_000.5}]);
    update(&server, &first, json!({"status": "FAILED", "reasonForIncompletion": "no route", "logs": logs})).await;
    let lines = get(&server, &log).await.json(200);
    assert_eq!(
        (each(&lines, "log"), &lines[1]["createdTime"]),
        (json!(["early", "late"]), &json!(1_700_000_000_000_u64))
    );

    let second = next(&server, "mail").await;
    assert_ne!(second["taskId"], first["taskId"]);
    assert_eq!(counts(&second), json!([1, 1, {}]));
    update(&server, &first, json!({"status": "COMPLETED", "outputData": {"is": "late"}})).await;
    assert_eq!(server.job(&id).await["state"], "running");
    let failed = get(&server, &path_of(&first)).await.json(200);
    assert_eq!(pick(&failed, ["status", "reasonForIncompletion", "pollCount"]), json!(["FAILED", "no route", 2]));

    // Anyone may end a task that waits for its callback, on a server that has never seen it.
    update(&server, &second, json!({"status": "IN_PROGRESS", "callbackAfterSeconds": 3600})).await;
    let site = server.site.clone();
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    let waiting = get(&server, &path_of(&second)).await.json(200);
    assert_eq!(pick(&waiting, ["status", "retryCount"]), json!(["SCHEDULED", 1]));
    assert_eq!(get(&server, "/tasks/poll/mail").await.status, 204);
    let completion = result(&second, json!({"status": "COMPLETED", "outputData": {"sent": true}}));
    let third = post(&server, "/tasks/update-v2", &completion).await.json(200);
    assert_eq!(third["workflowInstanceId"], follower);

    let job = server.job(&id).await;
    assert_eq!(job["result"], json!({"sent": true}));
    assert_eq!(each(&job["attempts"], "outcome"), json!(["snoozed", "failed", "snoozed", "done"]));
    assert_eq!(each(&job["attempts"][1]["logs"], "message"), json!(["early", "late"]));
    let done = get(&server, &path_of(&second)).await.json(200);
    assert_eq!(pick(&done, ["status", "retryCount", "outputData"]), json!(["COMPLETED", 1, {"sent": true}]));

    // A task that is ready again can be ended too, and is then not polled.
    update(&server, &third, json!({"status": "IN_PROGRESS"})).await;
    let reply = post(&server, "/tasks/update-v2", &result(&third, json!({"status": "CANCELED"}))).await;
    assert_eq!((reply.status, reply.headers.get("content-type")), (204, None));
    assert_eq!(server.job(&follower).await["state"], "cancelled");
}

async fn a_silent_worker_spends_a_retry_and_heartbeats_end_at_the_time_out(db: Db) {
    let server = Server::start(db).await;
    register(&server, json!({"name": "silent", "retryCount": 1, "retryDelaySeconds": 0, "responseTimeoutSeconds": 1}))
        .await;
    register(&server, json!({"name": "endless", "retryCount": 0, "timeoutSeconds": 2})).await;

    let silent = async {
        let id = server.enqueue("silent", "", &json!({})).await;
        let (first, second) = (next(&server, "silent").await, next(&server, "silent").await);
        assert_eq!(second["retryCount"], 1);
        update(&server, &first, json!({"status": "COMPLETED"})).await;
        assert_eq!(get(&server, &path_of(&first)).await.json(200)["status"], "TIMED_OUT");
        let job = server.ended(&id).await;
        assert_eq!((&job["state"], each(&job["attempts"], "outcome")), (&json!("dead"), json!(["failed", "failed"])));
        assert_mentions(&job["error"], &["lease ran out"]);
    };
    let endless = async {
        let id = server.enqueue("endless", "", &json!({})).await;
        let task = next(&server, "endless").await;
        eventually("the task has timed out", async || {
            update(&server, &task, json!({"status": "IN_PROGRESS", "extendLease": true})).await;
            (server.job(&id).await["state"] == "dead").then_some(())
        })
        .await;
        let ended = get(&server, &path_of(&task)).await.json(200);
        assert_eq!(ended["status"], "TIMED_OUT");
        assert!(ended["endTime"].as_i64().unwrap() - ended["startTime"].as_i64().unwrap() >= 2000);
    };
    tokio::join!(silent, endless);
}

#[tokio::test]
async fn any_payload_reaches_a_worker_as_an_object() {
    let server = Server::start(Db::Sqlite).await;
    declare(&server, "any", json!({})).await;
    let deep = format!("{}{}", "[".repeat(129), "]".repeat(129));
    let cases: [(&str, &[u8], Value); 5] = [
        ("application/json", br#" {"a": "[\"{"} "#, json!({"a": "[\"{"})),
        ("application/json", b"[1, null]", json!({"input": [1, null]})),
        ("application/json", deep.as_bytes(), json!({"input": deep, "contentType": "application/json"})),
        ("text/plain", b"{\"a\"", json!({"input": "{\"a\"", "contentType": "text/plain"})),
        ("image/png", b"\xff\x00", json!({"input": "/wA=", "encoding": "base64", "contentType": "image/png"})),
    ];
    for (content_type, payload, _) in &cases {
        let enqueue = server.request(Method::POST, "/v1/queues/any/jobs").header("content-type", *content_type);
        Reply::to(enqueue.body(payload.to_vec())).await.json(202);
    }
    let tasks = get(&server, "/tasks/poll/batch/any?count=10").await.json(200);
    assert_eq!(each(&tasks, "inputData"), Value::from_iter(cases.map(|(_, _, input)| input)));
    assert_eq!(get(&server, "/tasks/poll/batch/any?timeout=0").await.json(200), json!([]));
}

#[tokio::test]
async fn each_domain_is_a_queue_and_an_undeclared_one_shows_until_it_is_declared() {
    let server = Server::start(Db::Sqlite).await;
    let board = async || server.get("/v1/bridges").await.to_string();
    register(&server, json!({"name": "bill:card"})).await;
    server.enqueue("bill.x3acard", "?delay=1h", &json!({})).await;
    assert_eq!(get(&server, "/tasks/poll/batch/bill:card?domain=eu").await.json(200), json!([]));
    assert!(board().await.contains("bill.x3acard..eu"));

    declare(&server, "bill.x3acard..eu", json!({})).await;
    eventually("the board is clear", async || (!board().await.contains("bill")).then_some(())).await;
    server.enqueue_all("bill.x3acard..eu", [json!({}), json!({}), json!({})]).await;
    assert_eq!(get(&server, "/tasks/poll/bill:card?domain=").await.status, 204);
    let task = next(&server, "bill%3Acard?domain=eu").await;
    assert_eq!(get(&server, "/tasks/queue/all").await.json(200), json!({"bill:card": 1, "eu:bill:card": 2}));
    assert_eq!(get(&server, "/tasks/queue/size?taskType=bill:card&domain=eu").await.json(200), 2);
    let sizes = get(&server, "/tasks/queue/sizes?taskType=bill:card&taskType=other").await.json(200);
    assert_eq!(sizes, json!({"bill:card": 1, "other": 0}));

    let following = post(&server, "/tasks/update-v2", &result(&task, json!({"status": "COMPLETED"}))).await.json(200);
    assert_eq!(pick(&following, ["taskType", "domain"]), json!(["bill:card", "eu"]));
}

#[tokio::test]
async fn a_log_past_its_limit_keeps_its_last_lines() {
    let server = Server::start(Db::Sqlite).await;
    declare(&server, "loud", json!({})).await;
    server.enqueue("loud", "", &json!({})).await;
    let task = next(&server, "loud").await;
    let logs = Value::from_iter(["a", "b", "c", "d", "é"].map(|letter| json!({"log": letter.repeat(20_000)})));
    update(&server, &task, json!({"status": "COMPLETED", "logs": logs})).await;
    let kept = each(&get(&server, &format!("{}/log", path_of(&task))).await.json(200), "log");
    assert!(kept == json!(["c".repeat(16_384), "d".repeat(16_384), "é".repeat(8_192)]));
}
