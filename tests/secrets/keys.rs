//! The key that stored secrets need: generated, shared, wrong and lost.

use std::{fs, os::unix::fs::PermissionsExt};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tokio::process::Command;

use super::{READS_TOKEN, VALUE, seen};
use crate::support::{Db, Site, assert_mentions, eventually, postgres};

/// Why a server did not start.
async fn refusal(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_wrong_or_lost_key_stops_the_server_until_the_operator_decides() {
    let site = Site::bare(None);
    let server = site.start(&[]).await;
    server.set_secret("TOKEN", VALUE).await;
    server.stop(Signal::KILL).await;
    let (generated, moved) = (site.data().join("secrets-key"), site.home().join("moved-key"));
    assert_eq!(fs::metadata(&generated).unwrap().permissions().mode() & 0o777, 0o600);

    let wrong = refusal(site.serve_command().env("WHARFIE_SECRETS_KEY", "a".repeat(64))).await;
    assert_mentions(&json!(wrong), &["has another key", "WHARFIE_SECRETS_KEY"]);
    let malformed = refusal(site.serve_command().env("WHARFIE_SECRETS_KEY", "my passphrase")).await;
    assert!(malformed.contains("64 hex digits") && !malformed.contains("passphrase"), "{malformed}");

    fs::write(&moved, format!("\u{feff}{}\r\n", fs::read_to_string(&generated).unwrap().trim())).unwrap();
    fs::remove_file(&generated).unwrap();
    let lost = refusal(&mut site.serve_command()).await;
    assert_mentions(&json!(lost), &["has no key", "secrets-key"]);
    assert!(!generated.exists());
    let server = site.start(&["--secrets-key-file", moved.to_str().unwrap()]).await;
    assert_eq!(server.get("/v1/secrets").await["secrets"][0]["name"], "TOKEN");
    server.stop(Signal::KILL).await;

    let id = &lost.split_once("--lost-secrets-key ").unwrap().1[..16];
    let server = site.start(&["--lost-secrets-key", id]).await;
    assert_eq!(server.get("/v1/secrets").await["secrets"], json!([]));
    server.set_secret("NEW", VALUE).await;
    server.stop(Signal::KILL).await;
    // The flag may be left in a unit file.
    assert_eq!(site.start(&["--lost-secrets-key", id]).await.get("/v1/secrets").await["secrets"][0]["name"], "NEW");
}

#[tokio::test]
async fn a_new_value_reaches_every_node_and_keys_are_never_mixed() {
    if !postgres::is_installed() {
        return;
    }
    let site = Site::new(Db::Postgres).await;
    let (front, runner) = (site.start(&["--api-only"]).await, site.start(&[]).await);
    let keyless = site.start_with(site.serve_command().arg("--api-only").env_remove("WHARFIE_SECRETS_KEY")).await;
    let odd = site.start_with(site.serve_command().arg("--api-only").env("WHARFIE_SECRETS_KEY", "a".repeat(64))).await;
    keyless
        .send_body(Method::PUT, "/v1/secrets/TOKEN", VALUE)
        .await
        .assert_problem(409, &["no key", "WHARFIE_SECRETS_KEY"]);

    front.set_secret("TOKEN", "first").await;
    runner.deploy("probe", "probe", READS_TOKEN).await;
    assert_eq!(seen(&runner, "TOKEN").await, "first");
    front.set_secret("TOKEN", "second").await;
    eventually("the other node has the value", async || (seen(&runner, "TOKEN").await == "second").then_some(())).await;

    odd.send_body(Method::PUT, "/v1/secrets/OTHER", VALUE).await.assert_problem(409, &["has another key"]);
    assert!(odd.log().contains("cannot open a stored secret"));
}
