//! What idle workers cost.

use rustix::process::Signal;

use super::*;

#[tokio::test]
async fn a_worker_s_code_is_compiled_ahead_but_loaded_only_for_its_first_job() {
    let site = Site::bare(None);
    let server = site.start(&[]).await;
    let acme = server.namespace("acme", json!({})).await;
    for name in ["one", "two", "three"] {
        acme.upload(name, tiny(name, ""), "").await.json(201);
    }
    assert_eq!(server.loaded_programs(), 0);
    server.stop(Signal::TERM).await;

    std::fs::remove_dir_all(site.cache()).unwrap();
    let server = site.start(&[]).await;
    let is_at_rest = async || (compiled(&site) == 3 && server.loaded_programs() == 0).then_some(());
    eventually("all are compiled and none is loaded", is_at_rest).await;
    let job = server.within("acme").post("/v1/queues/two/jobs?attempts=1&wait=2m", &json!({})).await.json(200);
    assert_eq!((&job["state"], server.loaded_programs()), (&json!("dead"), 1));
}
