//! The commands, run as a user runs them.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Output, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    process::Command,
};

use crate::support::{Db, Server, Site, TOKEN, assert_mentions, eventually, guests, wharfie};

/// A command that has ended.
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    async fn of(command: &mut Command) -> Self {
        command.output().await.unwrap().into()
    }

    /// What a command that must succeed printed.
    #[track_caller]
    fn text(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The printed lines, with single spaces between their words.
    #[track_caller]
    fn rows(self) -> Vec<String> {
        self.text().lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    }

    #[track_caller]
    fn assert_fails(&self, status: i32, parts: &[&str]) {
        assert_eq!((self.status, &*self.stdout), (status, ""), "{}", self.stderr);
        assert_mentions(&json!(self.stderr), parts);
    }
}

/// A command aimed at `server`, with no token.
fn stranger(server: &Server) -> Command {
    let mut command = wharfie(server.site.home());
    command.env("WHARFIE_URL", &server.url).env("CARGO_TARGET_DIR", guests::target_folder());
    command
}

fn client(server: &Server) -> Command {
    let mut command = stranger(server);
    command.env("WHARFIE_TOKEN", TOKEN);
    command
}

/// Runs a command line in which no argument holds a space.
async fn run(server: &Server, line: &str) -> Ran {
    Ran::of(client(server).args(line.split(' '))).await
}

async fn with_input(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    child.wait_with_output().await.unwrap()
}

async fn start_with_generated_token(site: &Site) -> Server {
    site.start_with(site.serve_command().env_remove("WHARFIE_ADMIN_TOKEN")).await
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn four_commands_lead_from_nothing_to_a_result() {
    let server = start_with_generated_token(&Site::bare(None)).await;
    Ran::of(stranger(&server).args(["new", "greeter"])).await.text();
    let project = server.site.home().join("greeter");
    let inside = async |arguments: &[&str]| Ran::of(stranger(&server).current_dir(&project).args(arguments)).await;

    let built = inside(&["build"]).await.text();
    assert!(fs::read(built.trim_end()).unwrap().starts_with(b"\0asm"));
    assert!(inside(&["deploy"]).await.text().starts_with("Deployed greeter version 1\n"));
    let result = inside(&["enqueue", "greeter", r#"{"name":"Ada"}"#, "--wait"]).await.text();
    assert_eq!(result, "{\"greeting\":\"Hello, Ada!\"}\n");
    assert_eq!(inside(&["deploy", built.trim_end(), "--json"]).await.json()["new_version"], false);

    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("test").current_dir(&project).env("CARGO_TARGET_DIR", guests::target_folder());
    assert!(Ran::of(&mut cargo).await.text().contains("greets_by_name_and_ignores_other_fields ... ok"));
}

#[tokio::test]
async fn dev_deploys_each_save_and_survives_a_broken_one() {
    let site = Site::bare(None);
    Ran::of(wharfie(site.home()).args(["new", "saver"])).await.text();
    let mut dev = wharfie(site.home());
    dev.args(["dev", "--listen", "127.0.0.1:0", "--enqueue", r#"{"name":"Ada"}"#]);
    dev.current_dir(site.home().join("saver")).env("CARGO_TARGET_DIR", guests::target_folder());
    let server = site.start_with(dev.env("WHARFIE_ADMIN_TOKEN", TOKEN)).await;
    let until_build = async |number: usize| {
        let has_ended = async || (server.log().matches("Watching").count() >= number).then_some(());
        eventually("the build has ended", has_ended).await;
    };
    let source = site.home().join("saver/src/lib.rs");
    let original = fs::read_to_string(&source).unwrap();

    until_build(1).await;
    fs::write(&source, "fn broken(").unwrap();
    eventually("the build has failed", async || server.log().contains("Not deployed").then_some(())).await;
    assert_eq!(server.run("saver", &json!({"name": "Bo"})).await["result"]["greeting"], "Hello, Bo!");

    fs::write(&source, original.replace("Hello", "Ahoy")).unwrap();
    server.until_count("saver", "done", 3).await;
    let jobs = server.all_jobs("queue=saver").await;
    let greetings = Vec::from_iter(jobs.iter().map(|job| &job["result"]["greeting"]));
    assert_eq!(greetings, ["Ahoy, Ada!", "Hello, Bo!", "Hello, Ada!"]);
    assert!(server.stop(Signal::INT).await.success());
}

#[tokio::test]
async fn a_generated_token_is_private_and_is_found_only_by_its_user() {
    let site = Site::bare(None);
    let server = start_with_generated_token(&site).await;
    let token = fs::read_to_string(site.data().join("admin-token")).unwrap();
    let records = site.home().join("state/wharfie/servers");
    assert_eq!(
        [&site.data(), &site.data().join("admin-token"), &records].map(|path| mode(path)),
        [0o700, 0o600, 0o700]
    );
    assert!(!server.log().contains(token.trim()));

    let list = ["workers", "list", "--json"];
    let by_name = server.url.replace("127.0.0.1", "localhost");
    assert_eq!(Ran::of(stranger(&server).args(list).args(["--url", &by_name])).await.json(), json!([]));
    let other_user = Ran::of(stranger(&server).args(list).env("XDG_STATE_HOME", site.home().join("other"))).await;
    other_user.assert_fails(1, &["needs a token", "WHARFIE_TOKEN"]);

    assert!(server.stop(Signal::TERM).await.success());
    assert_eq!(fs::read_dir(&records).unwrap().count(), 0);
    let server = start_with_generated_token(&site).await;
    assert_eq!(Ran::of(stranger(&server).args(list).env("WHARFIE_TOKEN", token)).await.json(), json!([]));
}

#[tokio::test]
async fn a_generated_token_goes_to_no_other_port_no_proxy_and_no_successor() {
    let site = Site::bare(None);
    let server = start_with_generated_token(&site).await;
    let assert_gets_no_token = async |mock: &TcpListener| {
        let mut command = wharfie(site.home());
        command.args(["jobs", "list", "--url", &format!("http://{}", mock.local_addr().unwrap())]);
        let receive = async {
            let (mut connection, mut head) = (mock.accept().await.unwrap().0, Vec::new());
            while !head.ends_with(b"\r\n\r\n") {
                head.push(connection.read_u8().await.unwrap());
            }
            String::from_utf8(head).unwrap().to_lowercase()
        };
        let head = tokio::join!(receive, command.output()).0;
        assert!(head.starts_with("get /v1/jobs") && !head.contains("authorization"), "{head}");
    };

    let mock = TcpListener::bind("127.0.0.1:0").await.unwrap();
    assert_gets_no_token(&mock).await;
    let mut proxied = stranger(&server);
    proxied.env("http_proxy", format!("http://{}", mock.local_addr().unwrap())).env("NO_PROXY", "").env("no_proxy", "");
    tokio::select! {
        ran = Ran::of(proxied.args(["jobs", "list"])) => drop(ran.text()),
        _ = mock.accept() => panic!("the request went to the proxy"),
    }

    let address = server.url.replace("http://", "");
    server.stop(Signal::KILL).await;
    assert_gets_no_token(&TcpListener::bind(address).await.unwrap()).await;
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let site = Site::bare(None);
    fs::create_dir(site.home().join("etc")).unwrap();
    let file = "\u{feff}shutdown_grace = '1s'\r\n\r\ndata = 'kept'\r\nonly_workers = ['filed']\r\n";
    fs::write(site.home().join("etc/server.toml"), file).unwrap();
    let cases: [(&[_], &[_], _); 4] = [
        (&[], &[], json!(["filed"])),
        (&[("WHARFIE_ONLY_WORKERS", "a,b")], &[], json!(["a", "b"])),
        (&[("WHARFIE_ONLY_WORKERS", "a,b")], &["--only-workers", "c"], json!(["c"])),
        (&[("WHARFIE_API_ONLY", "1")], &[], json!([])),
    ];
    for (variables, flags, workers) in cases {
        let mut serve = wharfie(site.home());
        serve.args(["serve", "--listen", "127.0.0.1:0", "--config", "etc/server.toml"]).args(flags);
        let server = site.start_with(serve.envs(variables.to_vec()).env("WHARFIE_ADMIN_TOKEN", TOKEN)).await;
        let nodes = run(&server, "nodes list --json").await.json();
        assert_eq!((&nodes[0]["workers"], &nodes[0]["listen"]), (&workers, &json!(server.url.replace("http://", ""))));
        assert!(server.stop(Signal::TERM).await.success());
    }
    assert!(site.home().join("etc/kept/wharfie.db").exists());
}

#[tokio::test]
async fn bad_settings_are_refused_without_showing_secrets_or_making_anything() {
    let site = Site::bare(None);
    fs::write(site.home().join("typo.toml"), "# Production\n\ndatabse = 'postgres://u:hunter2@127.0.0.1/d'\n").unwrap();
    let cases: [(_, _, &[_]); 6] = [
        ("WHARFIE_CONFIG", "typo.toml", &["typo.toml, line 3", "`databse`", "`database`"]),
        ("WHARFIE_CONFIG", "absent.toml", &["cannot read", "absent.toml"]),
        ("WHARFIE_DATABASE", "mysql://u:hunter2@127.0.0.1/d", &["postgres://"]),
        ("WHARFIE_DATABASE", "postgres://u:hunter2@127.0.0.1/d", &["WHARFIE_ADMIN_TOKEN", "every node"]),
        ("WHARFIE_ADMIN_TOKEN", "", &["WHARFIE_ADMIN_TOKEN is empty"]),
        ("WHARFIE_MEMORY_BUDGET", "512", &["too small"]),
    ];
    for (name, value, parts) in cases {
        let ran = Ran::of(site.serve_command().env_remove("WHARFIE_ADMIN_TOKEN").env(name, value)).await;
        ran.assert_fails(1, parts);
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
    Ran::of(site.serve_command().args(["--token", "hunter2"])).await.assert_fails(2, &["--token"]);
    assert!(!site.data().exists());

    for command in ["serve", "jobs"] {
        let secrets = ["WHARFIE_DATABASE", "WHARFIE_TOKEN", "WHARFIE_ADMIN_TOKEN"].map(|name| (name, "hunter2"));
        let help = Ran::of(wharfie(site.home()).args([command, "--help"]).envs(secrets)).await.text();
        assert!(help.contains("WHARFIE_") && !help.contains("hunter2"), "{help}");
    }
}

#[tokio::test]
async fn a_second_server_is_told_what_is_taken_and_leaves_no_trace_of_a_crash() {
    let (first, other) = (Site::bare(None).start(&[]).await, Site::bare(None));
    let on_its_port = async |site: &Site| {
        let mut serve = wharfie(site.home());
        Ran::of(serve.args(["serve", "--data", "data", "--listen", &first.url.replace("http://", "")])).await
    };
    on_its_port(&first.site).await.assert_fails(1, &["another Wharfie server", "--data"]);
    on_its_port(&other).await.assert_fails(1, &["cannot listen", "--listen"]);
    // SQLite removes its log when it is closed properly.
    assert!(other.data().join("wharfie.db").exists() && !other.data().join("wharfie.db-wal").exists());
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_running_jobs() {
    let server = Site::new(Db::Sqlite).await.start(&["--shutdown-grace", "1h"]).await;
    server.deploy("probe", "probe", "").await;
    server.enqueue("probe", "", &json!({"steps": ["sleep_forever"]})).await;
    server.until_count("probe", "running", 1).await;
    server.signal(Signal::TERM);
    eventually("it is stopping", async || server.log().contains("stopping").then_some(())).await;
    assert_eq!(server.stop(Signal::INT).await.code(), Some(130));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn uploads_still_compile_after_the_binary_is_replaced() {
    let site = Site::bare(None);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let installed = folder.path().join("wharfie");
    fs::hard_link(env!("CARGO_BIN_EXE_wharfie"), &installed).unwrap();
    let mut serve = Command::new(&installed);
    serve.env_clear().env("WHARFIE_ADMIN_TOKEN", TOKEN).current_dir(site.home()).kill_on_drop(true);
    let server = site.start_with(serve.args(["serve", "--listen", "127.0.0.1:0"])).await;

    fs::remove_file(&installed).unwrap();
    fs::write(&installed, "another release").unwrap();
    assert_eq!(server.deploy("hello", "hello", "").await["version"], 1);
}

#[tokio::test]
async fn deploy_names_checks_and_rolls_back() {
    let server = Server::start(Db::Sqlite).await;
    fs::write(server.site.home().join("hello.wasm"), guests::component("hello")).unwrap();
    fs::write(server.site.home().join("small.toml"), "name = 'hello'\n[limits]\nmemory = '32 MiB'\n").unwrap();

    assert!(run(&server, "deploy hello.wasm --dry-run").await.text().starts_with("Dry run: hello"));
    assert_eq!(run(&server, "workers list --json").await.json(), json!([]));
    for options in ["", " --manifest small.toml", " --name twin"] {
        run(&server, &format!("deploy hello.wasm{options}")).await.text();
    }
    assert_eq!(
        run(&server, "workers list").await.rows(),
        ["NAME VERSION QUEUES HOOKS", "hello 2 hello", "twin 1 twin"]
    );
    assert!(run(&server, "workers show hello").await.rows().contains(&"Memory 32 MiB".into()));
    assert_eq!(run(&server, "workers rollback hello").await.text(), "hello now runs version 1\n");
    let versions = run(&server, "workers versions hello").await.rows();
    let active = Vec::from_iter(versions.iter().filter(|row| row.ends_with("active")).map(|row| &row[..2]));
    assert_eq!((versions.len(), active), (3, vec!["1 "]));

    run(&server, "deploy small.toml").await.assert_fails(1, &["small.toml", "WebAssembly"]);
    run(&server, "deploy absent.wasm").await.assert_fails(1, &["absent.wasm"]);
    run(&server, "deploy hello.wasm --token wrong").await.assert_fails(1, &["token"]);
}

#[tokio::test]
async fn enqueue_carries_its_options_and_any_payload() {
    let server = Server::with_probe(Db::Sqlite, "[queues.probe]\n[queues.raw]").await;
    let id = run(&server, "enqueue raw words --delay 1h --priority -3 --header Tenant=a=é").await.text();
    let job = server.job(id.trim_end()).await;
    assert_eq!(
        json!([job["state"], job["priority"], job["headers"], job["payload"]]),
        json!(["scheduled", -3, {"tenant": "a=é"}, "words"])
    );
    assert_eq!(run(&server, &format!("jobs show {} --json", id.trim_end())).await.json(), job);

    let huge = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    assert_eq!(run(&server, &format!("enqueue raw {huge} --wait")).await.text().trim_end(), huge);
    let bytes = Vec::from_iter((0..=255).rev());
    assert_eq!(with_input(client(&server).args(["enqueue", "raw", "-", "--wait"]), &bytes).await.stdout, bytes);

    run(&server, "enqueue raw {name:Ada}").await.assert_fails(1, &["looks like JSON", "column 2"]);
    run(&server, "enqueue raw --wait 30s").await.assert_fails(1, &["--wait=30s"]);
    assert_eq!(run(&server, "enqueue raw {name:Ada} --content-type text/plain --wait").await.text(), "{name:Ada}");
    assert_eq!(server.all_jobs("").await.len(), 4);
}

#[tokio::test]
async fn the_exit_status_tells_how_a_command_failed() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    run(&server, "enqueue prbe").await.assert_fails(1, &["prbe", "probe"]);
    run(&server, "jobs list --namespace other").await.assert_fails(1, &["other"]);
    run(&server, "enqueue probe --delay soon").await.assert_fails(2, &["--delay", "90s"]);
    run(&server, r#"enqueue probe {"then":{"fatal":"hopeless"}} --wait"#).await.assert_fails(4, &["dead", "hopeless"]);
    run(&server, "enqueue probe --delay 1h --wait=10ms").await.assert_fails(5, &["still scheduled", "jobs show job_"]);

    let mut orphan = client(&server);
    let _site = server.site.clone();
    server.stop(Signal::TERM).await;
    Ran::of(orphan.args(["jobs", "list"])).await.assert_fails(3, &["cannot reach", "wharfie serve"]);
}

#[tokio::test]
async fn a_wait_reports_the_attempt_that_failed() {
    let server = Server::with_probe(Db::Sqlite, "[queues.probe]\nretry = { delay = '4s' }").await;
    let ran = run(&server, r#"enqueue probe {"steps":[{"fail_before_attempt":2}]} --wait"#).await;
    assert_mentions(&json!(ran.stderr), &["Attempt 1", "will be retried", "attempt 1 is before 2"]);
    assert_eq!(ran.text(), "[2]\n");
}

#[tokio::test]
async fn queues_set_keeps_earlier_overrides_until_reset() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.probe(json!([])).await;
    let table = run(&server, "queues list").await.rows();
    assert_eq!(table, ["NAME WORKER SCHEDULED READY RUNNING DONE DEAD", "probe probe 0 0 0 1 0"]);

    assert!(run(&server, "queues set probe --concurrency 2").await.rows().contains(&"Concurrency 2 (override)".into()));
    let queue = run(&server, "queues set probe --backoff fixed --json").await.json();
    assert_eq!(queue["overrides"], json!({"concurrency": 2, "retry": {"backoff": "fixed"}}));
    assert_eq!(run(&server, "queues set probe --reset --json").await.json()["overrides"], json!({}));
    run(&server, "queues set prbe --attempts 1").await.assert_fails(1, &["probe"]);
}

#[tokio::test]
async fn state_commands_reach_exactly_the_key_that_they_name() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let key = "a/../b?c#%41é\n";
    run(&server, &format!("state set probe {key} -1")).await.text();
    assert_eq!(server.probe(json!([{"get": key}])).await, json!([-1]));
    assert_eq!(run(&server, &format!("state get probe {key}")).await.text(), "-1");
    assert_eq!(run(&server, "state list probe --prefix a/").await.text(), "a/../b?c#%41é\\n\n");
    run(&server, &format!("state delete probe {key}")).await.text();
    assert_eq!(run(&server, "state list probe --json").await.json(), json!([]));
}

#[tokio::test]
async fn a_long_list_follows_pages_and_ends_quietly_at_a_closed_pipe() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let members = Value::from_iter((0..1200).map(|_| json!({"payload": {}, "delay": "1h"})));
    let ids = server.post("/v1/queues/probe/jobs/batch", &members).await.json(202)["ids"].take();

    let ran = run(&server, "jobs list --state scheduled --limit 1100").await;
    assert!(ran.stderr.contains("--limit"));
    let listed = Vec::from_iter(ran.rows().iter().skip(1).map(|row| json!(row.split(' ').next())));
    assert_eq!(listed, ids.as_array().unwrap()[..1100]);

    let writer = std::io::pipe().unwrap().1;
    let mut command = client(&server);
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
        let ran = run(&server, line).await;
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains("marker"), "{line}: {shown:?}");
        assert!(!shown.contains(['\u{1b}', '\u{7}', '\r', '\u{9b}', '\u{202e}']), "{line}: {shown:?}");
    }
    assert_eq!(run(&server, &format!("jobs show {id} --json")).await.json()["error"], text);
}

#[tokio::test]
async fn following_logs_prints_each_line_once() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    server.probe(json!([{"log": "before"}])).await;
    let file = server.site.home().join("followed");
    let _follower =
        client(&server).args(["logs", "--follow"]).stdout(fs::File::create(&file).unwrap()).spawn().unwrap();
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
