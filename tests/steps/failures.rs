//! Steps that fail: retries, compensation, and the retry of a dead flow.

use serde_json::json;

use super::{endings, number, put, result, serve};
use crate::support::Db;

#[tokio::test]
async fn each_step_has_a_full_set_of_retries() {
    let server = serve(Db::Sqlite, "").await;
    let step = |name| json!({"step": [name, [{"add": name}, {"fail_before_attempt": 3}, "attempt"]]});
    let id = server.enqueue("flows", "", &json!([step("a"), "attempt", step("b")])).await;
    let outputs = result(&server, &id).await;
    assert_eq!([&outputs[0][2], &outputs[2][2]], [3, 3]);
    assert_eq!(endings(&server, &id).await, ["failed", "failed", "failed", "failed", "done"]);
    assert_eq!((number(&server, "a").await, number(&server, "b").await), (1, 1));
}

#[tokio::test]
async fn a_caught_failure_leaves_nothing_and_later_attempts_take_the_same_path() {
    let server = serve(Db::Sqlite, "").await;
    let body = |failure| json!([{"add": "inside"}, {"enqueue": "effects"}, failure]);
    let script = json!([
        {"add": "before"},
        {"try": {"step": ["flaky", body(json!({"retry": "still down"}))]}},
        // This body would pass if it ran again.
        {"try": {"step": ["strict", body(json!({"require_key": "compensated"}))]}},
        {"step": ["compensate", [{"add": "compensated"}]]},
        {"fail_before_attempt": 2},
    ]);
    let id = server.enqueue("flows", "", &script).await;
    let outputs = result(&server, &id).await;
    assert_eq!([&outputs[1]["error"], &outputs[2]["error"]], ["still down", "compensated is missing"]);
    assert_eq!(endings(&server, &id).await, ["failed", "failed", "failed", "done"]);
    for (key, value) in [("before", 1), ("inside", 0), ("compensated", 1)] {
        assert_eq!(number(&server, key).await, value, "{key}");
    }
    assert_eq!(server.drained("effects").await["done"], 0);
}

on_both_stores!(a_dead_flow_that_is_retried_resumes_at_the_failed_step);

async fn a_dead_flow_that_is_retried_resumes_at_the_failed_step(db: Db) {
    let server = serve(db, "").await;
    let script = json!([
        {"step": ["first", [{"increment": "first"}]]},
        {"add": "between"},
        {"step": ["second", [{"add": "second"}, {"require_key": "mended"}]]},
    ]);
    let job = server.run("flows", &script).await;
    assert_eq!([&job["state"], &job["error"]], ["dead", "mended is missing"]);
    assert_eq!((number(&server, "first").await, number(&server, "second").await), (1, 0));

    put(&server, "mended", 1).await;
    let id = job["id"].as_str().unwrap();
    server.post(&format!("/v1/jobs/{id}/retry"), &json!({})).await.json(200);
    result(&server, id).await;
    for key in ["first", "between", "second"] {
        assert_eq!(number(&server, key).await, 1, "{key}");
    }
}
