//! Cancelling and retrying jobs that await children.

use super::*;

on_both_stores!(
    cancelling_and_retrying_a_parent_reach_the_children_that_it_awaits,
    flows_that_wait_behind_each_others_keys_lose_one_child_and_go_on,
);

async fn cancelling_and_retrying_a_parent_reach_the_children_that_it_awaits(db: Db) {
    let server = with_scripts(db).await;
    let script = json!([{"call": ["child", "script", [{"call": ["grandchild", "out", 1]}]]}]);
    let id = server.enqueue("script", "", &script).await;
    let retry = async || server.send(Method::POST, &format!("/v1/jobs/{id}/retry")).await.json(200);
    server.until_count("out", "ready", 1).await;
    server.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await.json(200);
    server.until_count("out", "cancelled", 1).await;

    assert_eq!(retry().await["waiting_for"]["reason"], "children");
    let grandchild = answer_next(&server, "fail", json!({"error": "no stock", "fatal": true})).await;
    let job = server.ended(&id).await;
    assert_eq!(job["state"], "dead");
    assert_mentions(&job["error"], &["no stock"]);
    assert_mentions(&json!(run(&server, &format!("jobs children {id} 0")).await), &[" dead "]);

    retry().await;
    assert_eq!(answer_next(&server, "complete", json!(5)).await, grandchild);
    assert_eq!(server.ended(&id).await["result"], json!([[5]]));
    let page = server.get(&format!("/v1/jobs/{id}/steps/0/children")).await;
    assert_eq!((&page["children"][0]["result"], &page["next"]), (&json!([5]), &json!(null)));
}

async fn flows_that_wait_behind_each_others_keys_lose_one_child_and_go_on(db: Db) {
    let server = with_scripts(db).await;
    let script = |key| json!([{"signal": ["go", 600_000]}, {"call_with_key": ["other", "script", [], key]}]);
    let first = server.enqueue("script", "?key=a", &script("b")).await;
    let second = server.enqueue("script", "?key=b", &script("a")).await;
    until_waiting_for(&server, &second, "signal").await;
    server.post(&format!("/v1/jobs/{first}/signals/go"), &json!(1)).await;
    until_waiting_for(&server, &first, "children").await;
    server.post(&format!("/v1/jobs/{second}/signals/go"), &json!(1)).await;

    assert_eq!(server.ended(&first).await["state"], "done");
    assert_mentions(&server.ended(&second).await["error"], &["could never start", &first, "key \"a\""]);
}

#[tokio::test]
async fn a_childs_queue_must_be_declared_only_until_its_step_is_on_record() {
    let server = with_scripts(Db::Sqlite).await;
    let script =
        json!([{"try": {"call": ["one", "out", 1]}}, {"call": ["two", "script", []]}, {"signal": ["go", 600_000]}]);
    let recorded = server.enqueue("script", "", &script).await;
    answer_next(&server, "complete", json!(5)).await;
    until_waiting_for(&server, &recorded, "signal").await;
    assert!(server.delete("/v1/queues/out").await.status < 300);

    server.post(&format!("/v1/jobs/{recorded}/signals/go"), &json!(1)).await;
    let outputs = server.ended(&recorded).await["result"].take();
    assert_eq!((&outputs[0], &outputs[1]), (&json!({"ok": 5}), &json!([])));

    let new = server.ended(&server.enqueue("script", "?attempts=1", &script).await).await;
    assert_eq!(new["attempts"][0]["outcome"], "failed");
    assert_mentions(&new["error"], &["no queue \"out\""]);
}

#[tokio::test]
async fn a_token_cancels_and_retries_no_flow_whose_descendants_are_beyond_its_queues() {
    let server = with_scripts(Db::Sqlite).await;
    let narrow = server.mint("narrow", json!({"actions": ["admin"], "queues": ["script"]})).await;
    let wide = server.mint("wide", json!({"actions": ["admin"], "queues": ["script", "out"]})).await;
    let script = json!([{"call": ["child", "script", [{"call": ["grandchild", "out", 1]}]]}]);
    let id = server.enqueue("script", "", &script).await;
    server.until_count("out", "ready", 1).await;

    for (action, filter, then) in [("cancel", "", "cancelled"), ("retry", "&state=cancelled", "ready")] {
        let one = format!("/v1/jobs/{id}/{action}");
        narrow.send(Method::POST, &one).await.assert_problem(403, &["children", "`queues`"]);
        let all = narrow.send(Method::POST, &format!("/v1/jobs/{action}?queue=script{filter}")).await;
        assert_eq!((all.json(200), server.count("out", then).await), (json!({"count": 0}), 0));
        wide.send(Method::POST, &one).await.json(200);
        server.until_count("out", then, 1).await;
    }
}
