//! What holds for every route: tokens, errors and the manual.

use super::*;

#[tokio::test]
async fn every_route_in_the_manual_asks_for_the_token_that_the_exchange_gives() {
    let server = Server::start(Db::Sqlite).await;
    let exchange = async |secret: &str| {
        Reply::to(anonymous(&server, Method::POST, "/token").json(&json!({"keyId": "a", "keySecret": secret}))).await
    };
    assert_error(&exchange("wrong").await, 401, &["CONDUCTOR_AUTH_SECRET"]);
    let token = exchange(TOKEN).await.json(200)["token"].take();
    let sizes = anonymous(&server, Method::GET, "/tasks/queue/all").header("X-Authorization", token.as_str().unwrap());
    Reply::to(sizes).await.json(200);

    let (spec, mut open) = (server.get("/openapi.json").await, Vec::new());
    for (path, item) in spec["paths"].as_object().unwrap() {
        let Some(path) = path.strip_prefix("/conductor/api").map(|path| path.replace(['{', '}'], "")) else { continue };
        for (method, operation) in item.as_object().unwrap() {
            if operation["security"].is_null() {
                open.push(path.clone());
                continue;
            }
            let request = || anonymous(&server, method.to_uppercase().parse().unwrap(), &path).body("{");
            for request in [request(), request().header("X-Authorization", &TOKEN[1..])] {
                assert_eq!(Reply::to(request).await.json(401)["error"], "INVALID_TOKEN", "{method} {path}");
            }
        }
    }
    open.sort();
    assert_eq!(open, ["/health", "/token", "/version"]);
    assert_eq!(Reply::to(anonymous(&server, Method::GET, "/health")).await.json(200)["healthy"], true);
    assert_eq!(Reply::to(anonymous(&server, Method::GET, "/version")).await.headers["content-type"], "text/plain");
}

#[tokio::test]
async fn every_refusal_has_conductors_shape_and_names_its_cause() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    declare(&server, "mail", json!({})).await;
    let id = server.enqueue("mail", "", &json!({})).await;
    for (path, status, cause) in [
        ("/tasks/poll/batch/mail?timeout=5001", 400, "5000"),
        ("/tasks/poll/batch/mail?count=-1", 400, "count"),
        ("/tasks/poll/%ff", 400, "UTF-8"),
        (&format!("/tasks/poll/{}", "x".repeat(129)), 400, "128"),
        ("/tasks/poll/probe", 409, "consumed by worker"),
        ("/tasks/queue/size", 400, "taskType"),
        ("/tasks/17", 404, "no task"),
        (&format!("/tasks/{id}-4294967295"), 404, "no task"),
        ("/tasks/job_0000000000000001-0/log", 404, "no job"),
        ("/tasks", 405, "GET"),
        ("/tasks/search", 501, "does not serve"),
        ("/tasks/queue/polldata/all", 501, "does not serve"),
        ("/workflow/17", 501, "no workflows"),
    ] {
        assert_error(&get(&server, path).await, status, &[cause]);
    }
    for (path, body, status, cause) in [
        ("/token", "", 400, "EOF"),
        ("/token", &" ".repeat(17_000), 413, "16 KiB"),
        ("/tasks", "{\"taskId\": ", 400, "line 1"),
        ("/tasks", r#"{"status": "COMPLETED"}"#, 400, "taskId"),
        ("/tasks/update-v2", r#"{"taskId": "a", "status": "DONE"}"#, 400, "COMPLETED"),
        ("/tasks", r#"{"taskId": "a", "status": "FAILED", "logs": 1}"#, 400, "logs"),
        ("/tasks", r#"{"taskId": "job_0000000000000001-0", "status": "FAILED"}"#, 404, "no job"),
        ("/metadata/taskdefs", r#"[{"name": "good"}, {"name": ""}]"#, 400, "no queue name"),
        ("/metadata/taskdefs", r#"[{"name": "good", "retryCount": -1}]"#, 400, "retryCount"),
        ("/metadata/taskdefs", r#"[{"name": "good"}, {"name": "probe"}]"#, 409, "deployed worker"),
        ("/tasks/17/ref/COMPLETED", "{}", 501, "no workflows"),
    ] {
        assert_error(&Reply::to(request(&server, Method::POST, path).body(body.to_owned())).await, status, &[cause]);
    }
    assert_eq!(get(&server, "/metadata/taskdefs/good").await.status, 404);

    // Numbers at their ends are stored, and read back.
    let most = u32::MAX;
    let definition = json!({
        "name": "mail", "retryCount": most, "retryDelaySeconds": most, "retryLogic": "LINEAR_BACKOFF",
        "backoffScaleFactor": most, "responseTimeoutSeconds": most, "timeoutSeconds": most,
        "rateLimitPerFrequency": most, "rateLimitFrequencyInSeconds": most, "concurrentExecLimit": most,
    });
    register(&server, definition).await;
    let task = next(&server, "mail").await;
    let logs = json!([{"log": "\0", "createdTime": 1e300}, {"createdTime": -1}]);
    update(&server, &task, json!({"status": "IN_PROGRESS", "callbackAfterSeconds": i64::MAX, "logs": logs})).await;
    assert_eq!(server.job(&id).await["state"], "scheduled");
}
