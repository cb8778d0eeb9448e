//! The dashboard in Chromium. The steps are in `tests/clients/src/dashboard.js`.

use std::fs;

use super::*;
use crate::support::{clients, installed};

#[tokio::test]
async fn an_operator_mends_a_failure_in_a_browser() {
    let Some(chromium) = installed::or_skip("chromium", installed::on_path("chromium")) else { return };
    let server = Server::with_probe(Db::Sqlite, "").await;
    let home = server.site.home();
    fs::write(home.join("probe.wasm"), guests::component("probe")).unwrap();
    fs::write(home.join("probe.toml"), "name = 'probe'\n[config]\nedition = 'second'").unwrap();

    let arguments = [chromium.to_str().unwrap(), &server.url, TOKEN, home.to_str().unwrap()];
    let id = clients::run("dashboard", &arguments).await["retried"].take();
    let job = server.job(id.as_str().unwrap()).await;
    assert_eq!((&job["state"], &job["attempt_count"]), (&json!("done"), &json!(2)));
    let worker = server.get("/v1/workers/probe").await;
    assert_eq!((&worker["version"], worker["versions"].as_array().unwrap().len()), (&json!(1), 2));
}
