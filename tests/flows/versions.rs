//! Which of a worker's old versions a deploy removes.

use super::*;
use crate::support::postgres::psql;

on_both_stores!(a_deploy_removes_the_old_versions_that_no_flow_is_on);

async fn a_deploy_removes_the_old_versions_that_no_flow_is_on(db: Db) {
    let server = crate::steps::site(db).await.start(&[]).await;
    let deploy = async |number: u64, timeout: &str| {
        let sections = format!("[config]\nnumber = {number}\n[limits]\ntimeout = '{timeout}'");
        let worker = server.deploy("script", "flow", &sections).await;
        Vec::from_iter(worker["versions"].as_array().unwrap().iter().map(|it| it["number"].as_u64().unwrap()))
    };
    let step = json!({"steps": 1});
    deploy(1, "1h").await;
    let waiting = server.enqueue("script", "", &json!([{"signal": ["go", 600_000]}, {"config": "number"}])).await;
    until_waiting_for(&server, &waiting, "signal").await;
    deploy(2, "1h").await;
    server.ended(&server.enqueue("script", "", &json!([step, {"fatal": "no"}])).await).await;
    deploy(3, "1h").await;
    server.ended(&server.enqueue("script", "", &json!([step])).await).await;
    for number in 4..25 {
        deploy(number, "1h").await;
    }

    // With that time-out, an attempt could still be running on any of them.
    assert_eq!(deploy(25, "1ms").await, Vec::from_iter(1..=25));
    let kept = deploy(26, "1h").await;
    assert_eq!(kept, Vec::from_iter([1, 2].into_iter().chain(6..=26)));
    if let Some(database) = &server.site.database {
        assert_eq!(psql(database, "SELECT count(DISTINCT digest) FROM artifacts").trim(), (kept.len() + 1).to_string());
    }
    server.post(&format!("/v1/jobs/{waiting}/signals/go"), &json!(1)).await;
    assert_eq!(server.ended(&waiting).await["result"][1], 1);
}
