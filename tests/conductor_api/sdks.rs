//! Workers written with the official SDKs, as they are published.

use std::{process::Stdio, time::Duration};

use tokio::process::Command;

use super::*;
use crate::support::{clients, given_enough_time};

#[tokio::test]
async fn the_python_sdks_worker_consumes_queues() {
    let mut worker = clients::python("conductor_worker").await;
    // Threads in place of processes, so that nothing outlives the test.
    consumes_queues(worker.env_clear().env("CONDUCTOR_WORKER_ISOLATION", "thread")).await;
}

#[tokio::test]
async fn the_javascript_sdks_worker_consumes_queues() {
    let mut worker = clients::node("conductor-worker").await;
    consumes_queues(worker.env_clear().env("PATH", std::env::var_os("PATH").unwrap())).await;
}

async fn consumes_queues(worker: &mut Command) {
    let server = Server::start(Db::Sqlite).await;
    worker.env("CONDUCTOR_SERVER_URL", format!("{}/conductor/api", server.url));
    worker.env("CONDUCTOR_AUTH_KEY", "tests").env("CONDUCTOR_AUTH_SECRET", TOKEN);
    worker.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let mut worker = worker.spawn().unwrap();

    let definition = eventually("the worker has registered its definition", async || {
        assert_eq!(worker.try_wait().unwrap(), None, "the worker has stopped; run it by hand to see why");
        let reply = get(&server, "/metadata/taskdefs/chore").await;
        (reply.status == 200).then(|| reply.json(200)).filter(|definition| definition["description"].is_string())
    })
    .await;
    assert_eq!(pick(&definition, ["retryCount", "retryDelaySeconds"]), json!([1, 0]));
    tokio::join!(ends_tasks_in_every_way(&server), keeps_a_task_by_heartbeats(&server));
}

async fn ends_tasks_in_every_way(server: &Server) {
    let run = async |step| server.run("chore", &json!({"step": step})).await;
    let story = |job: &Value| json!([job["state"], each(&job["attempts"], "outcome"), job["result"]]);

    let job = run("log").await;
    assert_eq!(story(&job), json!(["done", ["done"], {"retries": 0, "polls": 1, "saved": {}}]));
    assert_eq!(each(&job["attempts"][0]["logs"], "message"), json!(["sent \"early\"\n", "sent with the result"]));

    let job = run("fail once").await;
    assert_eq!(story(&job), json!(["done", ["failed", "done"], {"retries": 1, "polls": 1, "saved": {}}]));

    let job = run("fail").await;
    assert_eq!(story(&job), json!(["dead", ["failed", "failed"], null]));
    assert_mentions(&job["error"], &["it broke"]);

    let job = run("refuse").await;
    assert_eq!(story(&job), json!(["dead", ["fatal"], null]));
    assert_mentions(&job["error"], &["it never will"]);

    let job = run("call back").await;
    assert_eq!(story(&job), json!(["done", ["snoozed", "done"], {"retries": 0, "polls": 2, "saved": {"half": true}}]));

    // With a backlog, each update brings the next task.
    server.enqueue_all("chore", (0..40).map(|_| json!({"step": "none"}))).await;
    server.until_count("chore", "done", 43).await;
}

/// The SDKs look once a second whether four fifths of a lease have passed, so a shorter one is too tight.
async fn keeps_a_task_by_heartbeats(server: &Server) {
    given_enough_time(Duration::from_millis(4500), async |lease| {
        let seconds = lease.as_secs() + 2;
        let settings = json!({"lease": {"timeout": format!("{seconds}s")}, "retry": {"attempts": 1}});
        declare(server, "slow..eu", settings).await;
        let id = server.enqueue("slow..eu", "", &json!({"seconds": seconds + 2})).await;
        (server.ended(&id).await["state"] == "done").then_some(())
    })
    .await;
}
