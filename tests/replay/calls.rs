//! What a recording covers, and what it leaves out.

use std::{future, io, time::Duration};

use axum::body::Body;
use futures_util::{StreamExt, stream};

use super::*;
use crate::support::postgres;

const SECRET: &str = "hunter2-0123456789";

fn get(path: &str) -> Value {
    json!({"http": {"url": format!("http://api.upstream{path}"), "log": true}})
}

async fn upstream() -> MockUpstream {
    MockUpstream::start(async |request: Received| {
        let pieces = stream::iter(["in ", &SECRET[..7], &SECRET[7..], " pieces"]).then(async |piece| {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok(piece)
        });
        match request.uri().path() {
            "/broken" => Body::from_stream(pieces.chain(stream::iter([Err(io::Error::other("gone"))]))),
            "/silent" => future::pending().await,
            "/large" => Body::from(vec![b'x'; 1 << 20]),
            _ => Body::from_stream(pieces),
        }
    })
    .await
}

#[tokio::test]
async fn a_replay_is_given_all_that_the_attempt_was_but_for_secrets() {
    let (api, server) = (upstream().await, Server::start(Db::Sqlite).await);
    server.set_secret("KEY", SECRET).await;
    let mut sections = format!(
        "[recording]\n[config]\nmode = 'fast'\n[allow]\nsecrets = ['KEY']\n[upstreams.api]\nurl = '{}'\n",
        api.url
    );
    let mut of_sql = Vec::new();
    if postgres::is_installed() {
        server.set_secret("DB", &postgres::shared().new_database()).await;
        sections += "[upstreams.db]\npostgres = '{{secrets.DB}}'\n";
        let select = "SELECT 'a row', $1::text, convert_to($1, 'UTF8'), 1.5::float8";
        of_sql = vec![
            json!({"sql": {"upstream": "db", "statement": select, "parameters": [SECRET]}}),
            json!({"try": {"sql": {"upstream": "db", "statement": "SELECT 1 / 0"}}}),
            json!({"transaction": {"upstream": "db", "statements": ["CREATE TABLE t ()"], "end": "commit"}}),
        ];
    }
    server.deploy("probe", "probe", &sections).await;
    let stored = json!([{"write_blob": {"bytes": 300_000}}, {"set": {"key": "k1", "value": ["stored", SECRET]}}]);
    let blob = server.probe(stored).await[0].take();
    let mut steps = vec![
        json!({"again_until": {"count": 2, "delay_ms": 0}}),
        json!("job"),
        json!({"echo": SECRET}),
        json!({"config": "mode"}),
        json!({"get": "k1"}),
        json!({"list": "k"}),
        json!({"enqueue": {"queue": "probe", "payload": {}}}),
        json!({"try": {"enqueue": {"queue": "other", "payload": {}}}}),
        json!({"log_secret": "KEY"}),
        json!({"secret": "KEY"}),
        get("/pieces"),
        json!({"try": get("/broken")}),
        json!({"http": {"url": "http://api.upstream/", "method": "POST", "body": SECRET}}),
        json!({"read_blob": {"id": blob, "offset": 7}}),
        json!({"write_blob": {"bytes": 10}}),
        json!({"spin_ms": 30}),
    ];
    steps.extend(of_sql);
    let steps = Vec::from_iter(steps.into_iter().map(|step| json!({"logged": step})));
    let id = dead(&server, "probe", json!({"steps": steps, "then": {"fatal": format!("with {SECRET}")}})).await;

    let file = download(&server, &id).await.bytes;
    let text = String::from_utf8_lossy(&file);
    assert!(text.contains("stored") && !text.contains(&SECRET[..7]) && !text.contains(&SECRET[7..]));
    let requests = api.requests().len();
    let ran = client(&server, &["replay", &id, "--json"]).await;
    let report: Value = serde_json::from_str(&ran.assert(4, &["failed as it did"]).stdout).unwrap();
    assert_eq!((&report["divergences"], api.requests().len()), (&json!([]), requests));
    // The probe shows a cell of bytes as numbers, which no mask can know for a secret.
    let messages = |side: &str| {
        let lines = report[side]["logs"].as_array().unwrap().iter();
        Vec::from_iter(lines.map(|line| line["message"].as_str().unwrap().split("{\"bytes\":").next().unwrap()))
    };
    assert_eq!(messages("replayed"), messages("recorded"));
    assert!(messages("replayed").len() > steps.len(), "{report}");
}

#[tokio::test]
async fn time_outs_are_replayed_without_the_wait_and_a_cut_recording_says_so() {
    let api = upstream().await;
    let sections = |timeout: &str| {
        format!(
            "[recording]\nmax_size = '16 KiB'\n[limits]\ntimeout = '{timeout}'\n[upstreams.api]\nurl = '{}'",
            api.url
        )
    };
    let server = Server::with_probe(Db::Sqlite, &sections("1h")).await;
    let id =
        dead(&server, "probe", json!({"steps": [{"download": "http://api.upstream/large"}, {"panic": "late"}]})).await;
    let remedy = ["cut short at its limit of 16 KiB", "raise `max_size`", "/large: the recording ends before"];
    client(&server, &["replay", &id]).await.assert(6, &remedy);

    // With this build's limit, a replay that really waited would never end.
    let patient = format!("name = 'probe'\n{}", sections("1h"));
    let patient = wharfie_sandbox::embed_manifest(&guests::component("probe"), &patient).unwrap();
    fs::write(server.site.home().join("patient.wasm"), patient).unwrap();
    server.deploy("probe", "probe", &sections("500ms")).await;
    for (step, status, ending) in [
        (json!({"sleep_ms": 3_000_000}), 0, "Replayed done"),
        (json!("sleep_forever"), 4, "Replayed failed: the attempt timed out after its limit of 1h"),
        (get("/silent"), 4, "Its call to \"api.upstream\" had not ended"),
    ] {
        let id = eventually("an attempt has come to its wait in time", async || {
            let (before, id) = (api.requests().len(), dead(&server, "probe", json!({"steps": [step]})).await);
            (step.get("http").is_none() || api.requests().len() > before).then_some(id)
        })
        .await;
        client(&server, &["replay", &id, "--build", "patient.wasm"]).await.assert(status, &[ending]);
        if status == 0 {
            client(&server, &["replay", &id, "--json"]).await.assert_faithful();
        }
    }
}

#[tokio::test]
async fn a_flow_is_replayed_with_the_steps_that_it_had_recalled() {
    let server = crate::steps::site(Db::Sqlite).await.start(&[]).await;
    server.deploy("steps", "flow", "[recording]").await;
    let script = json!([
        {"step": ["first", [{"increment": "count"}]]},
        {"sleep": ["nap", 1]},
        {"call": ["child", "steps", [{"echo": 1}]]},
        {"step": ["second", [{"increment": "count"}, {"enqueue": "steps"}]]},
        {"step": ["third", [{"require_key": "count"}, {"fatal": "declined"}]]},
    ]);
    let id = dead(&server, "steps", script).await;
    let report = client(&server, &["replay", &id, "--json"]).await.assert_faithful();
    assert_mentions(&report["replayed"]["error"], &["declined"]);
    assert_eq!(server.state("steps", "count").await, Some(json!(2)));
}

#[tokio::test]
async fn a_secret_that_comes_back_as_a_number_in_a_row_is_not_recorded() {
    if !postgres::is_installed() {
        return;
    }
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("DB", &postgres::shared().new_database()).await;
    server.set_secret("PIN", "48151623").await;
    server
        .deploy(
            "probe",
            "probe",
            "[recording]\n[allow]\nsecrets = ['PIN']\n[upstreams.db]\npostgres = '{{secrets.DB}}'",
        )
        .await;
    let select =
        json!({"sql": {"upstream": "db", "statement": "SELECT 48151622 + 1, 48151622::float8 + 1, 7654320 + 1"}});
    let id = dead(&server, "probe", json!({"steps": [{"logged": select}], "then": {"fatal": "no"}})).await;

    let report: Value = serde_json::from_str(&server.cli(&format!("replay {id} --json")).await.stdout).unwrap();
    let replayed = report["replayed"]["logs"].to_string();
    assert!(replayed.contains("7654321") && !replayed.contains("48151623"), "{replayed}");
}
