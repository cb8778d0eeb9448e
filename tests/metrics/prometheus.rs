//! `/metrics`, and the rules that watch it.

use tokio::process::Command;

use super::*;
use crate::support::{Ran, guests, installed};

const METRICS_TOKEN: &str = "test-metrics-token-0123456789abcdef";

on_both_stores!(metrics_count_what_happened_and_a_tenant_sees_only_its_own);

async fn assert_promtool_accepts(arguments: &[&str], input: &str) {
    let Some(promtool) = installed::or_skip("promtool", installed::on_path("promtool")) else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let packaging = guests::repository().join("packaging");
    Ran::of(Command::new(promtool).args(arguments).current_dir(packaging).stdin(file.reopen().unwrap())).await.text();
}

async fn metrics_count_what_happened_and_a_tenant_sees_only_its_own(db: Db) {
    let site = Site::new(db).await;
    let server = site.start_with(site.serve_command().env("WHARFIE_METRICS_TOKEN", METRICS_TOKEN)).await;
    server.set_secret("SECRET", "0123456789abcdef").await;
    server.deploy("hello", "hello", "[hooks.in]\nverify = { scheme = 'github', secret = 'SECRET' }").await;
    greet(&server, 2).await;
    kill_a_job(&server).await;
    assert_eq!(server.post("/hooks/hello/in", &json!({})).await.status, 401);
    let acme = server.namespace("acme", json!({"backlog": 10})).await;
    acme.declare("out").await;
    // The oldest job is at neither end of the line.
    acme.enqueue("out", "?priority=1", &json!(1)).await;
    let before_the_rest = server.now().await;
    acme.enqueue("out", "?priority=5", &json!(2)).await;
    acme.enqueue("out", "?priority=-5", &json!(3)).await;
    let stranger = Api { token: "wrong".into(), ..server.clone() };
    assert_eq!(stranger.send(Method::GET, "/metrics").await.status, 401);

    let scraper = Api { token: METRICS_TOKEN.into(), ..server.clone() };
    let hello = r#"namespace="default",worker="hello""#;
    let runs = format!("wharfie_attempt_duration_seconds_count{{{hello}}}");
    eventually("all runs are counted", async || (sample(&scrape(&scraper).await, &runs) == 3.0).then_some(())).await;
    let least_age = server.now().await.duration_since(before_the_rest).as_secs_f64();
    let all = scrape(&scraper).await;
    for (series, value) in [
        (r#"wharfie_jobs_added_total{namespace="default",queue="hello"}"#, 3),
        (r#"wharfie_jobs_ended_total{namespace="default",queue="hello",outcome="done"}"#, 2),
        (r#"wharfie_queue_jobs{namespace="default",queue="hello",state="dead"}"#, 1),
        (r#"wharfie_queue_oldest_ready_seconds{namespace="default",queue="hello"}"#, 0),
        (&*format!(r#"wharfie_attempts_total{{{hello},outcome="done"}}"#), 2),
        (&*format!("wharfie_attempt_wait_seconds_count{{{hello}}}"), 3),
        (&*format!(r#"wharfie_hook_refusals_total{{{hello},hook="in"}}"#), 1),
        (r#"wharfie_quota_used{namespace="acme",quota="backlog"}"#, 3),
        (r#"wharfie_quota_ceiling{namespace="acme",quota="backlog"}"#, 10),
        (r#"wharfie_http_requests_total{route="/v1/queues/{queue}/jobs",method="POST",status="2xx"}"#, 6),
        ("wharfie_sign_in_failures_total", 1),
        ("wharfie_database_up", 1),
    ] {
        assert_eq!(sample(&all, series), f64::from(value), "{series}");
    }
    assert!(sample(&all, r#"wharfie_queue_oldest_ready_seconds{namespace="acme",queue="out"}"#) >= least_age);
    for series in
        [format!("wharfie_worker_cpu_seconds_total{{{hello}}}"), format!("wharfie_worker_peak_memory_bytes{{{hello}}}")]
    {
        assert!(sample(&all, &series) > 0.0, "{series}");
    }
    assert_promtool_accepts(&["check", "metrics"], &all).await;
    // No bridge runs here, and other systems do not tell their memory.
    let is_absent =
        |name: &str| name == "wharfie_bridge_parts" || (name.contains("memory") && !cfg!(target_os = "linux"));
    let words = include_str!("../../packaging/alerts.yml").split(|it: char| !it.is_ascii_lowercase() && it != '_');
    for name in words.filter(|word| word.starts_with("wharfie_") && !is_absent(word)) {
        assert!(all.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "an alert watches {name}");
    }

    assert_eq!(scraper.send(Method::GET, "/v1/status").await.status, 401);
    let own = scrape(&reader(&acme).await).await;
    assert_eq!(sample(&own, r#"wharfie_queue_jobs{namespace="acme",queue="out",state="ready"}"#), 3.0);
    assert!(own.lines().all(|line| line.starts_with('#') || line.contains(r#"{namespace="acme""#)), "{own}");
    for (name, grant) in [("a", json!({"actions": ["enqueue"]})), ("b", json!({"actions": ["read"], "queues": ["x"]}))]
    {
        assert_eq!(acme.mint(name, grant).await.send(Method::GET, "/metrics").await.status, 403);
    }

    assert!(server.delete("/v1/workers/hello").await.status < 300);
    assert!(!scrape(&server).await.contains(hello), "a deleted worker's series go with it");
}

#[tokio::test]
async fn the_alert_rules_are_valid_and_fire_when_they_should() {
    assert_promtool_accepts(&["check", "rules", "alerts.yml"], "").await;
    assert_promtool_accepts(&["test", "rules", "alerts.test.yml"], "").await;
}
