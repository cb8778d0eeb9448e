//! Naming servers, signing in to them, and seeing what is wrong with them.

use std::{
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{WORK, is_update, signed_in, until_health, updates};
use crate::support::{Db, Port, Site, assert_mentions, eventually, guests, upstream::MockUpstream};

#[tokio::test]
async fn a_server_that_is_down_slow_or_senseless_is_shown_as_such_until_it_recovers() {
    let next = Arc::new(Mutex::new((StatusCode::SERVICE_UNAVAILABLE, json!({"message": "no database"}).to_string())));
    let answer = next.clone();
    let mock = MockUpstream::start(move |request| {
        let mut answer = answer.lock().unwrap();
        let given = match request.uri().path() {
            "/api/token" => (StatusCode::NOT_FOUND, String::new()),
            _ if is_update(&request) => (StatusCode::NOT_FOUND, json!({"message": "no such task"}).to_string()),
            _ if answer.1.contains("taskId") => {
                std::mem::replace(&mut *answer, (StatusCode::NO_CONTENT, String::new()))
            }
            _ => answer.clone(),
        };
        async { given }
    })
    .await;
    let (slow, down, site) =
        (MockUpstream::start(|_| pending::<()>()).await, Port::reserve(), Site::new(Db::Sqlite).await);
    let (config, mut command) = (site.home().join("settings.toml"), site.serve_command());
    let servers =
        format!("slow = {{ url = '{}', timeout = '2s' }}\ndown.url = 'http://{}/api/'", slow.url, down.address);
    std::fs::write(&config, format!("[conductor.servers]\n{servers}")).unwrap();
    let node = site.start_with(signed_in(&mut command, &mock.url, "hush-hush").arg("--config").arg(config)).await;
    node.deploy("probe", "probe", WORK).await;
    for name in ["slow", "down"] {
        node.deploy(name, "hello", &format!("[bridges.conductor]\nserver = '{name}'\ntasks.work = {{}}")).await;
    }

    until_health(&node, "probe: work", Some("answered 503 Service Unavailable: no database")).await;
    *next.lock().unwrap() = (StatusCode::OK, "<html>".into());
    until_health(&node, "probe: work", Some("not Conductor's")).await;
    let task = |id: &str, field: &str, value: Value| json!({"taskId": id, "workflowInstanceId": "w", field: value});
    let batch = json!([
        7,
        task("unreadable", "retryCount", json!("many")),
        task("external", "externalInputPayloadStoragePath", json!("s3/key")),
        task("resumed", "externalOutputPayloadStoragePath", json!("s3/key")),
        task("good", "inputData", json!({"steps": ["job"]})),
    ]);
    *next.lock().unwrap() = (StatusCode::OK, batch.to_string());
    let told = eventually("four are reported", async || Some(updates(&mock)).filter(|all| all.len() >= 4)).await;
    let of = |id: &str| told.iter().find(|update| update["taskId"] == id).unwrap();
    assert_eq!(
        (&of("good")["status"], &of("unreadable")["status"]),
        (&json!("COMPLETED"), &json!("FAILED_WITH_TERMINAL_ERROR"))
    );
    assert_mentions(&of("external")["reasonForIncompletion"], &["external storage"]);
    assert_mentions(&of("resumed")["reasonForIncompletion"], &["checkpoint is in external storage"]);
    until_health(&node, "probe: work", None).await;
    until_health(&node, "down: work", Some(&down.address.to_string())).await;
    until_health(&node, "slow: work", Some("silent")).await;
    assert_eq!(updates(&mock).len(), 4, "Conductor's own 404 is final");
    assert!(mock.requests().iter().all(|request| !request.headers().contains_key("x-authorization")));
    assert!(!node.log().contains("hush-hush"));

    let refused = [
        ("[bridges.conductor]\nserver = 'defualt'\ntasks.a = {}", ["default, down, slow", "server = 'defualt'"]),
        ("[bridges.conductor.tasks.a]\nqueue = 'mail'", ["not declared", "queue = 'mail'"]),
        ("[bridges.conductor.tasks.work]", ["worker \"probe\" already takes", "tasks.work]"]),
        ("[bridges.conductor]\nconcurrency = 0\ntasks.a = {}", ["out of range", "concurrency = 0"]),
        ("[bridges.conductor]\ndomian = 'eu'", ["did you mean `domain`", "domian = 'eu'"]),
        ("[upstreams.flow]\nserver = 'conductor/x'", ["conductor/default", "server = 'conductor/x'"]),
    ];
    for (sections, parts) in refused {
        node.upload("other", guests::component("hello"), sections).await.assert_problem(400, &parts);
    }
}

#[tokio::test]
async fn a_guest_calls_conductor_with_a_token_that_it_never_sees_and_that_is_renewed() {
    let issued = Arc::new(AtomicUsize::new(0));
    let count = issued.clone();
    let mock = MockUpstream::start(move |request| {
        let token = request.headers().get("x-authorization").map_or("", |token| token.to_str().unwrap());
        let answer = match request.uri().path() {
            "/api/token" => {
                (StatusCode::OK, json!({"token": format!("token-number-{}", count.fetch_add(1, SeqCst))}).to_string())
            }
            _ if token == "token-number-0" => (StatusCode::UNAUTHORIZED, String::new()),
            path => (StatusCode::OK, format!("{path} with {token}")),
        };
        async { answer }
    })
    .await;
    let site = Site::new(Db::Sqlite).await;
    let node = site.start_with(signed_in(&mut site.serve_command(), &mock.url, "hush-hush")).await;
    node.deploy("probe", "probe", "[upstreams.flow]\nserver = 'conductor/default'").await;
    let call = json!({"http": {"url": "http://flow.upstream/workflow/w1"}});
    let answers = node.probe(json!([call, call, call])).await;
    assert_eq!((&answers[0]["status"], &answers[2]["status"], issued.load(SeqCst)), (&json!(401), &json!(200), 2));
    assert_mentions(&answers[2]["body"], &["/api/workflow/w1 with "]);
    assert!(!answers.to_string().contains("token-number"), "{answers}");
    let requests = mock.requests();
    assert_eq!(
        serde_json::from_slice::<Value>(requests[0].body()).unwrap(),
        json!({"keyId": "app", "keySecret": "hush-hush"})
    );
    assert_eq!(requests.last().unwrap().headers()["x-authorization"], "token-number-1");

    // Nor does the health board show it, when a poll is answered with an echo.
    node.deploy("probe", "probe", WORK).await;
    until_health(&node, "probe: work", Some("/work with ***")).await;
}
