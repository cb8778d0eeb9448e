//! The dashboard in Chromium. The steps are in `tests/clients/src/dashboard.js`.

use std::{env, fs, io::Write};

use super::*;
use crate::support::clients;

#[tokio::test]
async fn an_operator_mends_a_failure_in_a_browser() {
    let path = env::var_os("PATH").unwrap_or_default();
    let Some(chromium) = env::split_paths(&path).map(|folder| folder.join("chromium")).find(|file| file.is_file())
    else {
        assert!(env::var_os("CI").is_none(), "chromium is not on PATH, and CI must test the dashboard in it");
        _ = writeln!(
            std::io::stderr(),
            "\n*** NOT TESTED, because chromium is not on PATH: the dashboard in a browser ***"
        );
        return;
    };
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
