//! What holds for every route: tokens, problems, namespaces and the manual.

use super::*;
use crate::support::TOKEN;

/// Every `/v1` operation in the OpenAPI file, with a path that fits it.
async fn v1_operations(server: &Server) -> Vec<(Method, String, Value)> {
    let spec = Reply::to(anonymous(server, Method::GET, "/openapi.json")).await.json(200);
    let mut all = Vec::new();
    for (path, item) in spec["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/")) {
        let path = path.replace("{id}", "job_0000000000000001").replace(['{', '}'], "");
        for (method, operation) in item.as_object().unwrap() {
            all.push((method.to_uppercase().parse().unwrap(), path.clone(), operation.clone()));
        }
    }
    assert!(all.len() >= 37, "only {} operations", all.len());
    all
}

#[tokio::test]
async fn every_v1_route_needs_the_token_and_says_so() {
    let server = server().await;
    for (method, path, operation) in v1_operations(&server).await {
        assert!(operation["security"][0]["token"].is_array(), "{method} {path}");
        assert!(operation["responses"]["401"]["content"]["application/problem+json"].is_object());
        for path in [format!("/ns/default{path}"), path] {
            let request = || anonymous(&server, method.clone(), &path);
            for request in [request(), request().bearer_auth(&TOKEN[1..]), request().basic_auth(TOKEN, Some(TOKEN))] {
                let reply = Reply::to(request).await;
                reply.assert_problem(401, &["WHARFIE_ADMIN_TOKEN", "admin-token"]);
                assert!(reply.headers["www-authenticate"].as_bytes().starts_with(b"Bearer"));
            }
        }
    }
}

#[tokio::test]
async fn every_v1_route_refuses_a_query_parameter_that_it_does_not_know() {
    let server = server().await;
    for (method, path, _) in v1_operations(&server).await {
        server.send_body(method, &format!("{path}?colour=red"), "").await.assert_problem(400, &["unknown", "`colour`"]);
    }
}

#[tokio::test]
async fn the_probes_and_the_manual_are_public_and_the_manual_is_whole() {
    let server = server().await;
    for path in ["/healthz", "/readyz", "/", "/docs", "/docs/swagger-ui-bundle.js"] {
        assert_eq!(Reply::to(anonymous(&server, Method::GET, path)).await.status, 200, "{path}");
    }
    let spec = server.get("/openapi.json").await;
    for reference in spec.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(spec.pointer(pointer).is_some(), "{pointer} is not defined");
    }
}

#[tokio::test]
async fn every_refusal_is_a_problem_that_names_its_cause() {
    let server = server().await;
    for (path, status, cause) in [
        ("/v1/nothing", 404, "/docs"),
        ("/docs/nothing.js", 404, "/docs"),
        ("/v1/queues/idel", 404, "did you mean \"idle\""),
        ("/v1/jobs/job_0000000000000001", 404, "no job"),
        ("/v1/jobs/17", 400, "not a job id"),
        ("/v1/workers/%ff", 400, "UTF-8"),
        ("/v1/jobs?state=finished", 400, "`done`"),
        ("/v1/jobs?limit=0", 400, "1 to 1000"),
        ("/v1/jobs?limit=1001", 400, "1 to 1000"),
        ("/v1/jobs?limit=1&limit=2", 400, "twice"),
        ("/v1/jobs?cursor=x", 400, "`next`"),
        ("/v1/logs?cursor=x", 400, "`next`"),
        ("/v1/workers/hello/state?cursor=*", 400, "`next`"),
        (JOBS, 405, "GET"),
        ("/ns/default/v1/queues/idle/jobs", 405, "GET"),
    ] {
        server.send(Method::GET, path).await.assert_problem(status, &[cause]);
    }
    let reply = server.send(Method::GET, JOBS).await;
    let problem = reply.json(405);
    assert_eq!((&problem["type"], &problem["status"]), (&json!("about:blank"), &json!(405)));
    assert_eq!(problem["title"], "Method Not Allowed");
    assert_eq!(reply.headers["allow"], "POST");
}

#[tokio::test]
async fn the_prefix_picks_the_namespace() {
    let server = server().await;
    let job = server.send_body(Method::POST, &format!("/ns/default{JOBS}?priority=4"), "1").await.json(202);
    assert_eq!(job["priority"], 4);
    let path = format!("/v1/jobs/{}", job["id"].as_str().unwrap());
    assert_eq!(server.get(&format!("/ns/default{path}")).await, server.get(&path).await);
    for path in [
        &path,
        "/v1/jobs",
        "/v1/logs",
        "/v1/nodes",
        "/v1/schedules",
        "/v1/workers",
        "/v1/queues/idle",
        "/v1/workers/hello/state",
    ] {
        server.send(Method::GET, &format!("/ns/other{path}")).await.assert_problem(404, &["namespace"]);
    }
    server.send(Method::GET, "/ns/a@b/v1/jobs").await.assert_problem(400, &["namespace", "not a valid name"]);
    for path in ["/ns/default", "/ns/default/healthz", "/ns/default/ns/default/v1/jobs"] {
        server.send(Method::GET, path).await.assert_problem(404, &["no route"]);
    }
}
