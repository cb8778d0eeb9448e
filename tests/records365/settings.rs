//! Mistakes in the settings, in a manifest and in a destination.

use super::*;
use crate::support::{Ran, guests};

#[tokio::test]
async fn a_mistake_in_a_registration_stops_the_server_and_is_named() {
    let site = Site::bare(None);
    fs::write(site.home().join("client-secret"), CLIENT_SECRET).unwrap();
    let good = registration("eu", "http://127.0.0.1");
    for (settings, cause) in [
        (good.replace("url = 'http://", "url = '"), "`url`"),
        (good.replace("client_secret_file", "#"), "no client secret"),
        (good.replace("'client-secret'", "'absent'"), "cannot read"),
        (good.replace("300ms", "0s"), "`default_wait`"),
        (good + "push = { audience = 'a' }", "`push.callers`"),
    ] {
        fs::write(site.home().join("settings.toml"), settings).unwrap();
        Ran::of(site.serve_command().args(&SERVE[..2])).await.assert_refuses(&["registrations.eu", cause]);
    }
}

#[tokio::test]
async fn without_a_registration_manifests_are_checked_and_nothing_else_is_taken() {
    let site = Site::new(Db::Sqlite).await.with_guest("folder").await;
    fs::create_dir(files(&site)).unwrap();
    let server = site.start(&SERVE[2..]).await;
    deploy_folder(&server, "").await;
    let section = format!("[bridges.records365]\nconnector_type = '{}'\n", CONNECTOR_TYPE.to_uppercase());
    server.upload("plain", guests::component("hello"), &section).await.assert_problem(400, &["add a [connector]"]);
    let rival = server.upload("rival", guests::component("folder"), &(section + "[connector]")).await;
    rival.assert_problem(400, &["worker \"folder\" serves"]);

    for (settings, cause) in [
        (json!({"connector": CONNECTOR}), "`tenant`"),
        (json!({"connector": CONNECTOR, "tenant": "../other"}), "tenant: "),
        (json!({"connector": CONNECTOR, "tenant": TENANT}), "[records365.registrations.default]"),
    ] {
        let body = json!({"worker": "folder", "destination": {"records365": settings}});
        put_connection(&server, "files", body).await.assert_problem(400, &[cause]);
    }
    server.post("/records365/notifications", &json!({})).await.assert_problem(404, &["`push`"]);
}
