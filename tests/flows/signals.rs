//! Signals, and the steps as the API and the commands show them.

use wharfie_model::limits::SIGNAL_BYTES;

use super::*;

#[tokio::test]
async fn a_signal_is_kept_or_delivered_once_and_a_finished_job_refuses_it() {
    let server = with_scripts(Db::Sqlite).await;
    let script = json!([{"signal": ["first", 3_600_000]}, {"signal": ["second", 3_600_000]}]);
    let id = server.enqueue("script", "", &script).await;
    let path = |name: &str| format!("/v1/jobs/{id}/signals/{name}");
    assert_mentions(&until_waiting_for(&server, &id, "signal").await["waiting_for"]["detail"], &["\"first\""]);

    for outcome in ["kept", "repeat"] {
        assert_eq!(server.post_once(&path("second"), "key", &json!(2)).await.json(202)["outcome"], outcome);
    }
    server.post_once(&path("second"), "key", &json!(3)).await.assert_problem(422, &["Idempotency-Key"]);
    server.post(&path("first"), &json!("x".repeat(SIGNAL_BYTES))).await.assert_problem(413, &["1 MiB"]);
    server.post(&path("a%0Ab"), &json!(1)).await.assert_problem(400, &["control character"]);
    let shown = run(&server, &format!("jobs show {id}")).await;
    assert_mentions(&json!(shown), &["1 step, on version 1; 1 signal kept", "0 first signal waiting"]);

    assert_eq!(run(&server, &format!("jobs move {id}")).await, format!("Moved {id} to version 1"));
    server.send(Method::POST, &format!("/v1/jobs/{id}/move?to=2")).await.assert_problem(404, &["no version 2"]);
    assert_eq!(run(&server, &format!("jobs signal {id} first 1")).await, format!("Delivered the signal to {id}"));
    assert_eq!(server.ended(&id).await["result"], json!([1, 2]));

    server.post(&path("first"), &json!(1)).await.assert_problem(409, &["has finished as done", "enqueue a new job"]);
    assert_eq!(server.post_once(&path("second"), "key", &json!(2)).await.json(202)["outcome"], "repeat");
    server.send(Method::POST, &format!("/v1/jobs/{id}/move")).await.assert_problem(409, &["not in mid-flow"]);
    let page = server.get(&format!("/v1/jobs/{id}/steps?limit=1")).await;
    let last = server.get(&format!("/v1/jobs/{id}/steps?limit=1&cursor={}", text(&page["next"]))).await;
    assert_eq!(
        [&page["steps"][0]["value"], &last["steps"][0]["value"], &last["next"]],
        [&json!(1), &json!(2), &json!(null)]
    );
}

#[tokio::test]
async fn moving_a_job_shows_its_contents_only_to_a_token_that_may_read() {
    let server = with_scripts(Db::Sqlite).await;
    let script = json!([{"signal": ["private", 3_600_000]}]);
    let id = server.enqueue("script", "", &script).await;
    until_waiting_for(&server, &id, "signal").await;
    let path = format!("/v1/jobs/{id}/move");

    let deployer = server.mint("deployer", json!({"actions": ["deploy"]})).await;
    let moved = deployer.send(Method::POST, &path).await.json(200);
    assert_eq!(moved["id"], json!(id));
    assert!(!moved.to_string().contains("private"), "{moved}");
    assert_eq!(server.send(Method::POST, &path).await.json(200)["payload"], script);
}
