//! Deploying, enqueueing and reading, and what all client commands share.

use std::{fs, process::Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Ran, start, with_input};
use crate::support::{Db, Port, Server, assert_mentions, eventually, guests};

#[tokio::test]
async fn deploy_names_checks_and_rolls_back() {
    let server = Server::start(Db::Sqlite).await;
    fs::write(server.site.home().join("hello.wasm"), guests::component("hello")).unwrap();
    fs::write(server.site.home().join("small.toml"), "name = 'hello'\n[limits]\nmemory = '32 MiB'\n").unwrap();

    assert!(server.cli("deploy hello.wasm --dry-run").await.text().starts_with("Dry run: hello"));
    assert_eq!(server.cli("workers list --json").await.json(), json!([]));
    for options in ["", " --manifest small.toml", " --name twin"] {
        server.cli(&format!("deploy hello.wasm{options}")).await.text();
    }
    assert_eq!(server.cli("workers list").await.rows(), ["NAME VERSION QUEUES HOOKS", "hello 2 hello", "twin 1 twin"]);
    assert!(server.cli("workers show hello").await.rows().contains(&"Memory 32 MiB".into()));
    assert_eq!(server.cli("workers rollback hello").await.text(), "hello now runs version 1\n");
    let versions = server.cli("workers versions hello").await.rows();
    let active = Vec::from_iter(versions.iter().filter(|row| row.ends_with("active")).map(|row| &row[..2]));
    assert_eq!((versions.len(), active), (3, vec!["1 "]));

    server.cli("deploy small.toml").await.assert_fails(1, &["small.toml", "WebAssembly"]);
    server.cli("deploy absent.wasm").await.assert_fails(1, &["absent.wasm"]);
    server.cli("deploy hello.wasm --token wrong").await.assert_fails(1, &["token"]);
}

#[tokio::test]
async fn enqueue_carries_its_options_and_any_payload() {
    let server = Server::with_probe(Db::Sqlite, "[queues.probe]\n[queues.raw]").await;
    let id = server.cli("enqueue raw words --delay 1h --priority -3 --header Tenant=a=é").await.text();
    let job = server.job(id.trim_end()).await;
    assert_eq!(
        json!([job["state"], job["priority"], job["headers"], job["payload"]]),
        json!(["scheduled", -3, {"tenant": "a=é"}, "words"])
    );
    assert_eq!(server.cli(&format!("jobs show {} --json", id.trim_end())).await.json(), job);

    let huge = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    assert_eq!(server.cli(&format!("enqueue raw {huge} --wait")).await.text().trim_end(), huge);
    let bytes = Vec::from_iter((0..=255).rev());
    assert_eq!(with_input(server.command().args(["enqueue", "raw", "-", "--wait"]), &bytes).await.stdout, bytes);

    server.cli("enqueue raw {name:Ada}").await.assert_fails(1, &["looks like JSON", "column 2"]);
    server.cli("enqueue raw --wait 30s").await.assert_fails(1, &["--wait=30s"]);
    assert_eq!(server.cli("enqueue raw {name:Ada} --content-type text/plain --wait").await.text(), "{name:Ada}");
    assert_eq!(server.all_jobs("").await.len(), 4);
}

#[tokio::test]
async fn the_exit_status_tells_how_a_command_failed() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.cli("enqueue prbe").await.assert_fails(1, &["prbe", "probe"]);
    server.cli("jobs list --namespace other").await.assert_fails(1, &["other"]);
    server.cli("enqueue probe --delay soon").await.assert_fails(2, &["--delay", "90s"]);
    server.cli(r#"enqueue probe {"then":{"fatal":"hopeless"}} --wait"#).await.assert_fails(4, &["dead", "hopeless"]);
    server.cli("enqueue probe --delay 1h --wait=10ms").await.assert_fails(5, &["still scheduled", "jobs show job_"]);

    let unused = Port::reserve();
    let orphan = server.cli(&format!("jobs list --url http://{}", unused.address)).await;
    orphan.assert_fails(3, &["cannot reach", "wharfie serve"]);
}

#[tokio::test]
async fn a_wait_reports_the_attempt_that_failed() {
    let server = Server::with_probe(Db::Sqlite, "[queues.probe]\nretry = { delay = '1h' }").await;
    let mut waiter = start(&server, r#"enqueue probe {"steps":[{"fail_before_attempt":2}]} --wait"#);
    let mut remarks = BufReader::new(waiter.stderr.take().unwrap()).lines();
    let mut remark = String::new();
    while remark.is_empty() || remark.starts_with("Waiting for") {
        remark = remarks.next_line().await.unwrap().unwrap();
    }
    assert_mentions(&json!(remark), &["Attempt 1", "will be retried", "attempt 1 is before 2"]);
    assert!(waiter.try_wait().unwrap().is_none(), "the wait goes on");
}

#[tokio::test]
async fn queues_set_keeps_earlier_overrides_until_reset() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.probe(json!([])).await;
    let table = server.cli("queues list").await.rows();
    assert_eq!(table, ["NAME WORKER SCHEDULED BLOCKED READY RUNNING DONE DEAD", "probe probe 0 0 0 0 1 0"]);

    assert!(
        server.cli("queues set probe --concurrency 2").await.rows().contains(&"Concurrency 2 in all (override)".into())
    );
    let queue = server.cli("queues set probe --backoff fixed --json").await.json();
    assert_eq!(queue["overrides"], json!({"concurrency": 2, "retry": {"backoff": "fixed"}}));
    assert_eq!(server.cli("queues set probe --reset --json").await.json()["overrides"], json!({}));
    server.cli("queues set prbe --attempts 1").await.assert_fails(1, &["probe"]);
}

#[tokio::test]
async fn state_commands_reach_exactly_the_key_that_they_name() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let key = "a/../b?c#%41é\n";
    server.cli(&format!("state set probe {key} -1")).await.text();
    assert_eq!(server.probe(json!([{"get": key}])).await, json!([-1]));
    assert_eq!(server.cli(&format!("state get probe {key}")).await.text(), "-1");
    assert_eq!(server.cli("state list probe --prefix a/").await.text(), "a/../b?c#%41é\\n\n");
    server.cli(&format!("state delete probe {key}")).await.text();
    assert_eq!(server.cli("state list probe --json").await.json(), json!([]));
}

#[tokio::test]
async fn a_long_list_follows_pages_and_ends_quietly_at_a_closed_pipe() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let members = Value::from_iter((0..1200).map(|_| json!({"payload": {}, "delay": "1h"})));
    let ids = server.post("/v1/queues/probe/jobs/batch", &members).await.json(202)["ids"].take();

    let ran = server.cli("jobs list --state scheduled --limit 1100").await;
    assert!(ran.stderr.contains("--limit"));
    let listed = Vec::from_iter(ran.rows().iter().skip(1).map(|row| json!(row.split(' ').next())));
    assert_eq!(listed, ids.as_array().unwrap()[..1100]);

    let writer = std::io::pipe().unwrap().1;
    let mut command = server.command();
    let child =
        command.args(["jobs", "list", "--limit", "2000"]).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    let ran = Ran::from(child.wait_with_output().await.unwrap());
    assert_eq!((ran.status, &*ran.stderr), (0, ""));
}

#[tokio::test]
async fn a_guests_text_cannot_steer_the_terminal() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let text = "marker\u{1b}]0;title\u{7}\r\u{9b}2J\u{202e}";
    let failing = json!({"steps": [{"log": text}], "then": {"fatal": text}});
    let id = server.run("probe", &failing).await["id"].as_str().unwrap().to_owned();
    let echoing = json!({"steps": [{"echo": text}, {"set": {"key": text, "value": 1}}]});

    for line in [
        &format!("enqueue probe {failing} --wait"),
        &format!("enqueue probe {echoing} --wait"),
        &format!("jobs show {id}"),
        &format!("logs {id}"),
        "jobs list",
        "jobs list --json",
        "logs probe",
        "logs --json",
        "state list probe",
    ] {
        let ran = server.cli(line).await;
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains("marker"), "{line}: {shown:?}");
        assert!(!shown.contains(['\u{1b}', '\u{7}', '\r', '\u{9b}', '\u{202e}']), "{line}: {shown:?}");
    }
    assert_eq!(server.cli(&format!("jobs show {id} --json")).await.json()["error"], text);
}

#[tokio::test]
async fn following_logs_prints_each_line_once() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.probe(json!([{"log": "before"}])).await;
    let file = server.site.home().join("followed");
    let _follower =
        server.command().args(["logs", "--follow"]).stdout(fs::File::create(&file).unwrap()).spawn().unwrap();
    for word in ["during", "after"] {
        server.probe(json!([{"log": word}])).await;
        eventually("the line is printed", async || fs::read_to_string(&file).unwrap().contains(word).then_some(()))
            .await;
    }
    let printed = fs::read_to_string(&file).unwrap();
    assert_eq!(
        Vec::from_iter(printed.lines().filter_map(|line| line.rsplit(' ').next())),
        ["before", "during", "after"]
    );
}
