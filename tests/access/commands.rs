//! `wharfie tokens`, `whoami` and `audit`.

use super::*;
use crate::support::{Ran, TOKEN, assert_mentions};

#[tokio::test]
async fn a_token_that_one_command_prints_works_in_the_next() {
    let server = Server::start(Db::Sqlite).await;
    server.namespace("acme", json!({})).await;
    let run = async |token: &str, line: &str| {
        Value::from(Ran::of(server.command().env("WHARFIE_TOKEN", token).args(line.split(' '))).await.words())
    };
    let token = run(TOKEN, "--namespace acme tokens create ci --actions deploy,read --queues a,b-* --secrets").await;
    let token = token.as_str().unwrap().split(' ').next().unwrap();
    assert_mentions(&run(token, "whoami").await, &["ci", "acme", "read,deploy", "a,b-*"]);
    assert_mentions(&run(token, "tokens list").await, &["error", "`admin`"]);
    assert_mentions(&run(TOKEN, "--namespace acme tokens list").await, &["ci read,deploy a,b-* (all) (none) never"]);
    run(TOKEN, "--namespace acme tokens revoke ci").await;
    assert_mentions(&run(token, "whoami").await, &["error", "not valid"]);
    assert_mentions(&run(TOKEN, "tokens failures").await, &["127.0.0.1 1 "]);
    std::fs::write(server.site.home().join("probe.wasm"), guests::component("probe")).unwrap();
    std::fs::write(server.site.home().join("jobs.json"), "[{}]").unwrap();
    for (action, line, said) in [
        ("deploy", "deploy probe.wasm --name probe", "Deployed"),
        ("enqueue", "enqueue probe --file jobs.json", "Added 1 job"),
    ] {
        let token = run(TOKEN, &format!("tokens create {action} --actions {action}")).await;
        assert_mentions(&run(token.as_str().unwrap().split(' ').next().unwrap(), line).await, &[said]);
    }
    let audit = run(TOKEN, "--namespace acme audit --action token --since 1h").await;
    assert_mentions(&audit, &["operator 127.0.0.1 token.revoke ci", "token.create ci grant="]);
}
