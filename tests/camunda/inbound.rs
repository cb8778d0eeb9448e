//! Hooks and guests that publish messages and start processes.

use super::*;

on_both_stores!(events_become_messages_and_instances_and_a_retry_is_no_second_message);

const SECTIONS: &str = r#"
[hooks.shop]
verify = "none"
queue = "paid"
[queues.paid]
retry = { attempts = 100000, delay = "20ms", backoff = "fixed" }
[bridges.camunda.queues.paid]
message = "OrderPaid"
condition = '=request.body.kind = "order"'
correlation_key = "=request.body.order"
result_expression = "={shop: request.params.shop, by: request.headers.`x-by`}"
[bridges.camunda.queues.start]
process = "order"
version = 3
result_expression = "=request.body"
"#;

async fn events_become_messages_and_instances_and_a_retry_is_no_second_message(db: Db) {
    let cluster = Cluster::start().await;
    let node = cluster.worker(db, SECTIONS).await;
    let deliver = async |body: Value| {
        let request = node.client.post(format!("{}/hooks/probe/shop?shop=a+b", node.url)).header("X-By", "ada");
        Reply::to(request.json(&body)).await.json(200)["id"].as_str().unwrap().to_owned()
    };

    cluster.state().faults.insert("publication", Fault::LoseReply);
    let id = deliver(json!({"kind": "order", "order": 42})).await;
    cluster.until_sent("/publication", 2).await;
    node.until_health("camunda", "probe: queue paid", is_troubled_by("502")).await;
    cluster.state().faults.clear();
    assert_eq!(node.ended(&id).await["result"], json!({"duplicate": true}));
    let message = json!({
        "name": "OrderPaid", "correlationKey": "42", "messageId": format!("wharfie-{id}"), "timeToLive": 3_600_000,
        "variables": {"shop": "a b", "by": "ada"},
    });
    assert_eq!(cluster.state().messages, [message]);

    let id = deliver(json!({"kind": "order", "order": "A-7"})).await;
    assert_eq!(node.ended(&id).await["result"], json!({"message_key": "2"}));
    assert_eq!(node.ended(&deliver(json!({"kind": "ping"})).await).await["result"], json!({"matched": false}));
    let keyless = node.ended(&deliver(json!({"kind": "order"})).await).await;
    assert_eq!(keyless["state"], "dead");
    assert_mentions(&keyless["error"], &["`correlation_key`", "null"]);
    let health = node.until_health("camunda", "probe: queue paid", |health| health["healthy"] == true).await;
    assert_eq!(["duplicate", "published", "unmatched", "rejected"].map(|kind| &health["counts"][kind]), [1; 4]);

    // Only an attempt that commits starts a process, and back-pressure costs its job no try.
    cluster.state().faults.insert("process-instances", Fault::BackPressure);
    let start = |n| json!([{"enqueue": {"queue": "start", "payload": {"n": n}, "attempts": 1}}]);
    node.run("probe", &json!({"steps": start(1), "then": {"fatal": "no"}})).await;
    node.run("probe", &json!({"steps": start(2)})).await;
    cluster.until_sent("/process-instances", 1).await;
    node.until_health("camunda", "probe: queue start", is_troubled_by("RESOURCE_EXHAUSTED")).await;
    cluster.state().faults.clear();
    node.until_count("start", "done", 1).await;
    let instance = json!({"processDefinitionId": "order", "processDefinitionVersion": 3, "variables": {"n": 2}});
    assert_eq!(cluster.state().instances, [instance]);
}
