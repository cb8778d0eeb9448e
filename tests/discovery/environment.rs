//! The `CONNECTOR_…` variables.

use serde_json::json;

use super::{new_folder, put, tiny, until_health, version};
use crate::support::{Server, Site, assert_mentions, guests, upstream::MockUpstream};

async fn jobs_of(server: &Server, worker: &str) -> serde_json::Value {
    let manifest = server.get(&format!("/v1/workers/{worker}")).await["manifest"].take();
    toml::from_str::<serde_json::Value>(manifest.as_str().unwrap()).unwrap()["bridges"]["camunda"]["jobs"].take()
}

#[tokio::test]
async fn variables_declare_workers_and_override_their_job_types() {
    let site = Site::bare(None);
    let folder = new_folder(&site);
    let bound = |name: &str| tiny(name, &format!("[bridges.camunda.jobs.'{name}:1']\nworker = 'kept'\ntimeout = '1m'"));
    put(site.home(), "bare.wasm", &guests::component("hello"));
    put(site.home(), "mail.wasm", &bound("mail"));
    for name in ["e-mail", "fax", "slow", "telex"] {
        put(&folder, &format!("{name}.wasm"), &bound(name));
    }
    let camunda = MockUpstream::start(|_| std::future::pending::<axum::response::Response>()).await;
    let variables = [
        ("SAY_HELLO_FUNCTION", "bare.wasm"),
        ("SAY_HELLO_TYPE", "io.acme:greet:1"),
        ("EU_FUNCTION", "mail.wasm"),
        ("EU_TYPE", "mail:eu"),
        ("EU_INPUT_VARIABLES", "to, subject"),
        ("MAIL_TYPE", "loses:to:eu"),
        ("MAIL_TIMEOUT", "90000"),
        ("INBOX_EXECUTABLE", "bare.wasm"),
        ("INBOX_TYPE", "io.camunda:webhook:1"),
        ("EMAIL_TIMEOUT", "2000"),
        ("CLASH_FUNCTION", "mail.wasm"),
        ("CLASH_TYPE", "fax:1"),
        ("GONE_FUNCTION", "absent.wasm"),
        ("SLOW_TIMEOUT", "soon"),
        ("OUTBOUND_DISABLED", "other, TELEX:1"),
    ];
    let mut command = site.serve_command();
    command
        .args(["--workers", "workers"])
        .env("CAMUNDA_REST_ADDRESS", &camunda.url)
        .env("CAMUNDA_AUTH_STRATEGY", "NONE");
    let server =
        site.start_with(command.envs(variables.map(|(name, value)| (format!("CONNECTOR_{name}"), value)))).await;

    until_health(&server, "scan", None).await;
    assert_eq!(server.run("say-hello", &json!({"name": "Ada"})).await["result"]["greeting"], "Hello, Ada!");
    assert_eq!(jobs_of(&server, "say-hello").await, json!({"io.acme:greet:1": {}}));
    let eu = json!({"mail:eu": {"worker": "kept", "timeout": "1m 30s", "input_variables": ["to", "subject"]}});
    assert_eq!(jobs_of(&server, "eu").await, eu);
    assert_eq!(jobs_of(&server, "e-mail").await["e-mail:1"]["timeout"], "2s");
    assert_eq!((jobs_of(&server, "telex").await, version(&server, "inbox").await), (json!(null), Some(1)));
    let clash = until_health(&server, "fax.wasm", Some("job type \"fax:1\"")).await;
    assert_mentions(&clash["reason"], &["CONNECTOR_CLASH_FUNCTION=mail.wasm", "workers/fax.wasm"]);
    until_health(&server, "CONNECTOR_GONE_FUNCTION", Some("cannot read the file")).await;
    until_health(&server, "slow.wasm", Some("CONNECTOR_SLOW_TIMEOUT")).await;
}
