//! Cancelling and retrying jobs that await children.

use super::*;

on_both_stores!(cancelling_and_retrying_a_parent_reach_the_children_that_it_awaits);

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
