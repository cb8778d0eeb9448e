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

#[tokio::test]
async fn only_the_operator_is_told_why_a_program_cannot_be_loaded() {
    use crate::support::{assert_mentions, guests::tiny, postgres};

    if !postgres::is_installed() {
        return;
    }
    let server = Server::start(Db::Postgres).await;
    let (site, acme) = (server.site.clone(), server.namespace("acme", json!({})).await);
    let worker = acme.upload("tiny", tiny("tiny", ""), "").await;
    let digest = crate::support::text(&worker.json(worker.status)["versions"][0]["component"]);
    server.stop(rustix::process::Signal::TERM).await;
    postgres::psql(site.database.as_ref().unwrap(), &format!("DELETE FROM artifacts WHERE digest = '{digest}'"));
    std::fs::remove_dir_all(site.cache()).unwrap();

    let server = site.start(&[]).await;
    let acme = server.within("acme");
    let id = acme.enqueue("tiny", "", &json!({})).await;
    let told = eventually("loading has failed", async || {
        Some(acme.job(&id).await["waiting_for"]["detail"].take())
            .filter(|it| it.to_string().contains("not loaded") && !it.to_string().contains("or compiled"))
    });
    assert_mentions(&told.await, &["the operator can see why"]);
    assert!(server.log().contains("is missing"));
}
