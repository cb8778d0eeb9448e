//! Task definitions as queue policy.

use super::*;

#[tokio::test]
async fn a_definition_sets_policy_and_leaves_the_rest_of_an_operators() {
    let server = Server::start(Db::Sqlite).await;
    let policy = async |queue| server.get(&format!("/v1/queues/{queue}")).await["policy"].take();
    declare(&server, "mail", json!({"retention": "1h", "concurrency": 5})).await;
    declare(&server, "mail..eu", json!({})).await;
    let definition = json!({
        "name": "mail", "description": "Sends mail", "retryCount": 4, "retryDelaySeconds": 10,
        "retryLogic": "LINEAR_BACKOFF", "backoffScaleFactor": 3, "maxRetryDelaySeconds": 300,
        "responseTimeoutSeconds": 30, "timeoutSeconds": 120, "timeoutPolicy": "RETRY",
        "rateLimitPerFrequency": 7, "rateLimitFrequencyInSeconds": 10, "concurrentExecLimit": 0,
    });
    register(&server, definition.clone()).await;

    let retry = json!({"attempts": 5, "delay": "30s", "backoff": "linear", "max_delay": "5m", "jitter": false});
    for queue in ["mail", "mail..eu"] {
        let set = pick(&policy(queue).await, ["retry", "lease", "rate"]);
        assert_eq!(set, json!([retry, {"timeout": "30s", "total": "2m"}, "7/10s"]));
    }
    let mut in_force = definition;
    in_force["concurrentExecLimit"] = 5.into();
    assert_eq!(get(&server, "/metadata/taskdefs").await.json(200), json!([in_force]));

    let replace =
        request(&server, Method::PUT, "/metadata/taskdefs").json(&json!({"name": "mail", "retryCount": null}));
    assert_eq!(Reply::to(replace).await.status, 200);
    let now = policy("mail").await;
    assert_eq!(pick(&now, ["lease", "rate", "retention", "concurrency"]), json!([{"timeout": "1h"}, null, "1h", 5]));
    assert_eq!(pick(&now["retry"], ["attempts", "delay", "backoff"]), json!([4, "1m", "fixed"]));

    let put = async |definition: Value| {
        Reply::to(request(&server, Method::PUT, "/metadata/taskdefs").json(&definition)).await
    };
    assert_error(&put(json!({"name": "mail", "inputTemplate": {"a": 1}})).await, 400, &["inputTemplate", "payload"]);
    assert_eq!(put(json!({"name": "mail", "inputTemplate": {}, "pollTimeoutSeconds": 60})).await.status, 200);
    assert_eq!(get(&server, "/metadata/taskdefs/mail").await.json(200)["pollTimeoutSeconds"], 0);

    let delete = async || Reply::to(request(&server, Method::DELETE, "/metadata/taskdefs/mail").body("{}")).await;
    server.enqueue("mail", "", &json!({})).await;
    assert_error(&delete().await, 409, &["unfinished"]);
    update(&server, &next(&server, "mail").await, json!({"status": "COMPLETED"})).await;
    assert_eq!(delete().await.status, 200);
    assert_error(&get(&server, "/metadata/taskdefs/mail").await, 404, &["no task definition"]);
}
