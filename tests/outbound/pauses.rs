//! The pauses that upstreams ask for with `Retry-After`.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{get, upstream};
use crate::support::{Db, Server, Site, upstream::MockUpstream};

on_both_stores!(a_pause_holds_one_worker_s_calls_on_every_node);

/// Asks for a pause of `seconds` in its first answer only.
async fn busy_once(seconds: &'static str) -> MockUpstream {
    let is_busy = Arc::new(AtomicBool::new(true));
    MockUpstream::start(move |_| {
        let status = if is_busy.swap(false, Relaxed) { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
        ready((status, [("retry-after", seconds)]))
    })
    .await
}

fn script() -> Value {
    json!({"steps": [{"http": {"url": "http://api.upstream/", "require_success": true}}]})
}

async fn a_pause_holds_one_worker_s_calls_on_every_node(db: Db) {
    let (mock, site) = (busy_once("1800").await, Site::new(db).await);
    let mut server = site.start(&[]).await;
    for worker in ["probe", "other"] {
        server.deploy(worker, "probe", &upstream("api", &mock.url, "")).await;
    }
    for waiting in 1..=2 {
        let id = server.enqueue("probe", "?attempts=1", &script()).await;
        server.until_count("probe", "scheduled", waiting).await;
        let job = server.job(&id).await;
        assert_eq!([&job["waiting_for"]["reason"], &job["attempts"][0]["outcome"]], ["upstream", "throttled"], "{job}");
    }

    // The next node has only the database to learn of the pause from.
    server.stop(rustix::process::Signal::TERM).await;
    server = if db == Db::Postgres { Site::on(site.database.clone()).await } else { site }.start(&[]).await;
    let answer = server.probe(json!([get(&mock.url)])).await[0].take();
    assert_eq!(answer["status"], 429);
    assert!(answer["headers"]["retry-after"].is_string());
    assert_eq!(mock.requests().len(), 1);
    assert_eq!(server.run("other", &script()).await["state"], "done");
}

#[tokio::test]
async fn a_throttled_job_runs_again_after_the_pause_with_no_attempt_spent() {
    let mock = busy_once("1").await;
    let server = Server::with_probe(Db::Sqlite, &upstream("api", &mock.url, "")).await;
    let start = Instant::now();
    let job = server.ended(&server.enqueue("probe", "?attempts=1", &script()).await).await;
    assert_eq!([&job["state"], &job["attempts"][0]["outcome"]], ["done", "throttled"], "{job}");
    assert!(start.elapsed() >= Duration::from_millis(900));
    assert_eq!(mock.requests().len(), 2);
}
