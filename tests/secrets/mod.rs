//! Secrets, config values and the URLs that an operator sets.

mod commands;
mod keys;
mod overrides;
mod rotation;
mod sources;

use std::{fs, path::Path};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, Site, assert_mentions, guests, postgres};

const VALUE: &str = "s3cr3t-value-of-the-token";
const READS_TOKEN: &str = "[allow]\nsecrets = [\"TOKEN\"]\n";

/// What the probe reads for a secret.
async fn seen(server: &Server, name: &str) -> Value {
    server.probe(json!([{"secret": name}])).await[0].take()
}

/// Everything that a site's database holds.
fn stored_bytes(site: &Site) -> Vec<u8> {
    let Some(url) = &site.database else {
        let files = fs::read_dir(site.data()).unwrap().map(|file| file.unwrap().path());
        return files.filter(|path| Path::is_file(path)).flat_map(|path| fs::read(path).unwrap()).collect();
    };
    let tables = postgres::psql(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()");
    let selects = tables.lines().map(|table| format!("SELECT whole::text FROM {table} whole"));
    postgres::psql(url, &format!("SET bytea_output = escape; {}", Vec::from_iter(selects).join(" UNION ALL "))).into()
}

on_both_stores!(a_secret_is_in_no_reply_log_or_database_and_outlives_a_restart);

async fn a_secret_is_in_no_reply_log_or_database_and_outlives_a_restart(db: Db) {
    let server = Server::start(db).await;
    server.set_secret("TOKEN", &format!("\u{feff}{VALUE}\r\n")).await;
    server.set_secret("OTHER", VALUE).await;
    server.deploy("probe", "probe", READS_TOKEN).await;
    let steps = json!({"steps": [{"log": "beside it"}, {"log_secret": "TOKEN"}, {"panic_with_secret": "TOKEN"}]});
    let id = server.enqueue("probe", "?attempts=1", &steps).await;
    let (job, listing) = (server.ended(&id).await, server.get("/v1/secrets").await);
    let logs = server.get("/v1/logs").await;
    assert_eq!(job["state"], "dead");
    assert_eq!(server.send(Method::GET, "/v1/secrets/TOKEN").await.status, 405);
    let token = &listing["secrets"][1];
    assert_eq!(token, &json!({"name": "TOKEN", "source": "stored", "set_at": token["set_at"], "workers": ["probe"]}));

    let (site, log) = (server.site.clone(), server.log());
    server.stop(Signal::KILL).await;
    for text in [format!("{job}{listing}{logs}{log}").into_bytes(), stored_bytes(&site)] {
        let holds = |part: &str| memchr::memmem::find(&text, part.as_bytes()).is_some();
        assert!(holds("TOKEN") && holds("beside it"));
        assert!(!holds(VALUE) && !holds(&hex::encode(VALUE)));
    }

    let server = site.start(&[]).await;
    assert_eq!(seen(&server, "TOKEN").await, VALUE);
    let unlisted = server.probe(json!([{"try": {"secret": "OTHER"}}])).await;
    assert_mentions(&unlisted[0]["error"], &["may not read secret \"OTHER\"", "[allow]"]);
}

#[tokio::test]
async fn no_worker_is_left_without_a_secret_by_accident() {
    let server = Server::start(Db::Sqlite).await;
    let sections = format!("{READS_TOKEN}[upstreams.db]\npostgres = \"{{{{secrets.DB}}}}\"\n");
    let refused = server.upload("probe", guests::component("probe"), &sections).await;
    refused.assert_problem(409, &["\"DB\", \"TOKEN\"", "wharfie secrets set DB", "wharfie secrets set TOKEN"]);

    server.set_secret("TOKEN", "first").await;
    server.deploy("probe", "probe", READS_TOKEN).await;
    assert_eq!(seen(&server, "TOKEN").await, "first");
    let longest = "x".repeat(64 << 10);
    server.set_secret("TOKEN", &format!("{longest}\n")).await;
    server.send_body(Method::PUT, "/v1/secrets/TOKEN", format!("{longest}x")).await.assert_problem(413, &["64 KiB"]);
    server.send_body(Method::PUT, "/v1/secrets/TOKEN", "\n").await.assert_problem(400, &["empty"]);
    server.send_body(Method::PUT, "/v1/secrets/TOKEN", &b"\xff\xfea\0"[..]).await.assert_problem(400, &["UTF-8"]);
    assert_eq!(seen(&server, "TOKEN").await, longest);

    server.delete("/v1/secrets/TOKN").await.assert_problem(404, &["did you mean \"TOKEN\""]);
    server.delete("/v1/secrets/TOKEN").await.assert_problem(409, &["worker \"probe\"", "force"]);
    assert_eq!(server.delete("/v1/secrets/TOKEN?force=true").await.status, 204);
    assert_mentions(&server.probe(json!([{"try": {"secret": "TOKEN"}}])).await[0]["error"], &["is not set"]);

    server.deploy("probe", "probe", "").await;
    server.post("/v1/workers/probe/rollback", &json!({})).await.assert_problem(409, &["wharfie secrets set TOKEN"]);
}
