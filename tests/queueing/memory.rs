//! A node admits only as many attempts as its memory allows, and always gets on.

use super::*;
use crate::support::Db;

#[tokio::test]
async fn two_workers_that_do_not_fit_together_take_turns_and_the_log_says_so_sparingly() {
    let server = Site::new(Db::Sqlite).await.start(&["--memory-budget", "200MiB"]).await;
    server.deploy("probe", "probe", "").await;
    server.deploy("rival", "probe", "").await;
    let holding =
        steps(json!([{"allocate_mib": 120}, {"progress": {"fraction": 0, "message": ""}}, {"await_key": "go"}]));
    let first = server.enqueue("probe", "", &holding).await;
    eventually("it holds its memory", async || server.job(&first).await["progress"].is_object().then_some(())).await;
    let began = std::time::Instant::now();
    let rivals = server.enqueue_all("rival", vec![steps(json!([{"allocate_mib": 120}, {"sleep_ms": 200}])); 4]).await;
    eventually("an eviction is logged", async || server.log().contains("--memory-budget").then_some(())).await;

    server.open_gate("go").await;
    for job in all_ended(&server, &[vec![first], rivals].concat()).await {
        assert_eq!(outcomes(&job), ["done"]);
    }
    assert!(server.log().matches("--memory-budget").count() as u64 <= 1 + began.elapsed().as_secs() / 10);
}
