//! Recording failed attempts, and replaying them with the command line.

mod calls;
mod keeping;

use std::{fs, os::unix::fs::PermissionsExt};

use axum::response::IntoResponse;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    Db, Ran, Reply, Server, Site, TOKEN, assert_mentions, eventually, guests,
    upstream::{MockUpstream, Received},
    wharfie,
};

impl Ran {
    /// The report of a replay that must repeat the recorded attempt in every way.
    #[track_caller]
    fn assert_faithful(&self) -> Value {
        let report: Value = serde_json::from_str(&self.assert(4, &["failed as it did"]).stdout).unwrap();
        let messages =
            |side: &str| Vec::from_iter(report[side]["logs"].as_array().unwrap().iter().map(|it| &it["message"]));
        assert_eq!(messages("replayed"), messages("recorded"));
        assert_eq!(report["divergences"], json!([]));
        report
    }
}

/// Runs a command on `site`. A replay shares the site's compiled code, to spare the time.
async fn command(site: &Site, url: Option<&str>, arguments: &[&str]) -> Ran {
    let mut command = wharfie(site.home());
    command.args(arguments).envs(url.into_iter().flat_map(|url| [("WHARFIE_URL", url), ("WHARFIE_TOKEN", TOKEN)]));
    if arguments[0] == "replay" {
        command.arg("--cache").arg(site.cache());
    }
    Ran::of(&mut command).await
}

async fn client(server: &Server, arguments: &[&str]) -> Ran {
    command(&server.site, Some(&server.url), arguments).await
}

/// Runs a job until it is dead, and gives its id.
async fn dead(server: &Server, queue: &str, payload: Value) -> String {
    let id = server.enqueue(queue, "?attempts=1", &payload).await;
    let job = server.ended(&id).await;
    assert_eq!(job["state"], "dead", "{job}");
    id
}

async fn download(server: &Server, id: &str) -> Reply {
    server.send(Method::GET, &format!("/v1/jobs/{id}/recording?component=false")).await
}

#[tokio::test]
async fn a_job_that_failed_on_an_odd_response_fails_the_same_way_offline_and_passes_on_a_fixed_build() {
    let bank = MockUpstream::start(async |request: Received| match request.uri().path() {
        "/rate" => r#"{"rate": "1.5"}"#.into_response(),
        _ => "open \u{1b}[2J".into_response(),
    })
    .await;
    let server = Site::bare(None).with_guest("rates").await.with_guest("rates-mended").await.start(&[]).await;
    server.deploy("rates", "rates", &format!("[recording]\n[upstreams.bank]\nurl = \"{}\"", bank.url)).await;
    server.send_body(Method::PUT, "/v1/workers/rates/state/fee", "2").await;
    // A body that the guest drops is kept only if it comes soon enough.
    let id = eventually("both texts have been recorded", async || {
        let id = dead(&server, "rates", json!(10)).await;
        let file = download(&server, &id).await.bytes;
        (String::from_utf8_lossy(&file).matches("open \u{1b}").count() == 2).then_some(id)
    })
    .await;
    client(&server, &["replay", &id, "--save", "odd.recording"]).await.assert(0, &["odd.recording"]);
    let site = server.site.clone();
    server.stop(Signal::TERM).await;
    let (file, requests) = (site.home().join("odd.recording"), bank.requests().len());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);

    let offline = async |arguments: &[&str]| command(&site, None, &[&["replay"], arguments].concat()).await;
    let report = offline(&["odd.recording", "--json"]).await.assert_faithful();
    assert_mentions(&report["replayed"]["error"], &["panicked", "the rate is a number"]);
    assert_mentions(&report["replayed"]["logs"][0]["message"], &["SystemTime", "chance"]);

    fs::write(site.home().join("mended.wasm"), guests::component("rates-mended")).unwrap();
    let mended = offline(&["odd.recording", "--build", "mended.wasm"]).await;
    mended.assert(0, &["Recorded failed: panicked", "Replayed done: 17.0", r"open \u{1b}[2J"]);
    mended.assert(
        0,
        &["call 3, recorded as 1: read state \"fee\": it came in another order", "call 4, not recorded: POST"],
    );
    mended.assert(0, &["recorded call 3: GET", "/news: it was not made"]);
    offline(&["odd.recording", "--build", "mended.wasm", "--strict"]).await.assert(6, &["no answer to 1 call"]);
    assert_eq!(bank.requests().len(), requests);

    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
    offline(&["odd.recording"]).await.assert(1, &["odd.recording", "cut short or damaged", "save it again"]);
    offline(&["mended.wasm"]).await.assert(1, &["not a recording", "--save"]);
}
