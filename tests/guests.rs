//! The sandbox as a guest meets it: fresh, closed, and able to fail only its own job.

use std::{net::TcpListener, time::Duration};

use serde_json::{Value, json};

use crate::support::{Db, Server, Site, assert_mentions, given_enough_time};

const ONE_TRY: &str = "[queues.probe]\nretry = { attempts = 1 }\n";

/// Runs one step that must fail, checks that the worker still works, and gives the job.
async fn fails_alone(limits: &str, step: Value) -> Value {
    let server = Server::with_probe(Db::Sqlite, &format!("{ONE_TRY}[limits]\n{limits}")).await;
    let job = server.run("probe", &json!({"steps": [step]})).await;
    assert_eq!(job["state"], "dead");
    // On a busy machine, a short time limit may catch this job too.
    let next = server.enqueue("probe", "?attempts=10", &json!({"steps": [{"list": ""}]})).await;
    assert_eq!(server.ended(&next).await["result"], json!([[]]));
    assert_eq!(server.all_jobs("queue=probe").await.len(), 2);
    job
}

#[tokio::test]
async fn every_job_gets_a_fresh_instance() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.enqueue_all("probe", vec![json!({"steps": ["instance_runs"]}); 500]).await;
    assert_eq!(server.drained("probe").await["done"], 500);
    assert!(server.all_jobs("queue=probe").await.iter().all(|job| job["result"] == json!([1])));
}

#[tokio::test]
async fn a_guest_has_no_environment_files_or_network() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let seen = server.probe(json!(["environment", {"connect": listener.local_addr().unwrap()}])).await;
    assert_eq!(seen, json!([{"env": {}, "args": [], "can_read_root": false}, false]));
}

#[tokio::test]
async fn the_idempotency_key_differs_between_jobs() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let key = async || server.probe(json!(["job"])).await[0]["idempotency_key"].take();
    assert_ne!(key().await, key().await);
}

#[tokio::test]
async fn logs_and_streams_are_kept_with_their_attempt() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let job = server.run("probe", &json!({"steps": [{"log": "one"}, {"stdout": "two"}, {"stderr": "three"}]})).await;
    let stored = server.job(job["id"].as_str().unwrap()).await;
    let lines =
        stored["attempts"][0]["logs"].as_array().unwrap().iter().map(|line| json!([line["level"], line["message"]]));
    assert_eq!(Value::from_iter(lines), json!([["info", "one"], ["stdout", "two"], ["stderr", "three"]]));
}

#[tokio::test]
async fn a_panic_gives_its_message_and_a_backtrace_with_names() {
    let job = fails_alone("", json!({"panic": "out of cheese"})).await;
    assert_eq!(job["attempts"][0]["outcome"], "failed");
    assert_mentions(&job["error"], &["out of cheese", "probe::explode"]);
}

#[tokio::test]
async fn spinning_or_sleeping_times_out_and_names_the_limit() {
    for step in ["spin", "sleep_forever"] {
        let job = fails_alone("timeout = '300ms'", json!(step)).await;
        assert_eq!(job["attempts"][0]["outcome"], "failed");
        assert_mentions(&job["error"], &["time", "300ms"]);
    }
}

#[tokio::test]
async fn allocating_without_end_is_fatal_and_names_the_limit() {
    let job = fails_alone("memory = '48 MiB'", json!("allocate_forever")).await;
    assert_eq!(job["attempts"][0]["outcome"], "fatal");
    assert_mentions(&job["error"], &["memory", "48 MiB"]);
}

#[tokio::test]
async fn recursing_without_end_overflows_only_the_guests_stack() {
    assert_mentions(&fails_alone("", json!("recurse")).await["error"], &["stack"]);
}

#[tokio::test]
async fn a_flood_of_log_lines_is_kept_within_the_limit() {
    for step in ["flood_log", "flood_stdout"] {
        let (lines, kept) = given_enough_time(Duration::from_millis(500), async |limit| {
            let mut job = fails_alone(&format!("timeout = '{}ms'", limit.as_millis()), json!(step)).await;
            let lines = job["attempts"][0]["logs"].take();
            let kept: usize = lines.as_array()?.iter().map(|line| line["message"].as_str().unwrap().len()).sum();
            (kept >= 16 << 10).then_some((lines, kept))
        })
        .await;
        assert!(kept <= 64 << 10, "{kept} bytes");
        assert_mentions(&lines[0]["message"], &["0 xxx"]);
    }
}

#[tokio::test]
async fn floods_of_state_or_children_are_fatal_and_commit_nothing() {
    for step in ["flood_state", "flood_children"] {
        let job = fails_alone("", json!(step)).await;
        assert_eq!(job["attempts"][0]["outcome"], "fatal");
        assert_mentions(&job["error"], &["64 MiB"]);
    }
}

#[tokio::test]
async fn a_result_past_the_limit_is_fatal() {
    assert_mentions(&fails_alone("", json!({"result_bytes": 32 << 20})).await["error"], &["result", "32 MiB"]);
}

#[tokio::test]
async fn another_workers_jobs_finish_beside_64_that_spin() {
    let server = Server::with_probe(Db::Sqlite, ONE_TRY).await;
    server.deploy("hello", "hello", "").await;
    server.enqueue_all("probe", vec![json!({"steps": ["spin"]}); 70]).await;
    server.until_count("probe", "running", 64).await;
    server.enqueue_all("hello", vec![json!({"name": "Ada"}); 500]).await;
    assert_eq!(server.drained("hello").await["done"], 500);
    assert_eq!((server.count("probe", "running").await, server.count("probe", "ready").await), (64, 6));
}

#[tokio::test]
async fn jobs_that_do_not_fit_in_memory_together_take_turns_and_spend_nothing() {
    let server = Site::new(Db::Sqlite).await.start(&["--memory-budget", "128 MiB"]).await;
    server.deploy("probe", "probe", ONE_TRY).await;
    server.enqueue_all("probe", vec![json!({"steps": [{"allocate_mib": 40}, {"sleep_ms": 100}]}); 12]).await;
    assert_eq!(server.drained("probe").await["done"], 12);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_server_works_where_the_pool_cannot_reserve_its_address_space() {
    let server = Site::bare(None).start_after("ulimit -v 16000000").await;
    server.deploy("hello", "hello", "").await;
    assert_eq!(server.run("hello", &json!({"name": "Ada"})).await["result"]["greeting"], "Hello, Ada!");
    assert!(server.log().contains("address space"), "{}", server.log());
}
