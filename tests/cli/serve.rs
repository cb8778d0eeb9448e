//! The commands that run a server or build a worker.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use rustix::process::Signal;
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpListener, process::Command};

use super::{Ran, stranger};
use crate::support::{Db, Port, Server, Site, TOKEN, eventually, guests, wharfie};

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
async fn a_new_connector_passes_its_own_test_and_delivers() {
    let server = start_with_generated_token(&Site::bare(None)).await;
    Ran::of(stranger(&server).args(["new", "papers", "--template", "connector"])).await.text();
    let project = server.site.home().join("papers");
    let inside = async |line: &str| Ran::of(stranger(&server).current_dir(&project).args(line.split(' '))).await.text();

    for line in ["deploy", "queues set items --create", "connections create acme --worker papers --destination items"] {
        inside(line).await;
    }
    eventually("three binaries wait behind their records", async || {
        let queue: serde_json::Value = serde_json::from_str(&inside("queues show items --json").await).unwrap();
        (queue["counts"]["blocked"] == 3).then_some(())
    })
    .await;

    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("test").current_dir(&project).env("CARGO_TARGET_DIR", guests::target_folder());
    assert!(Ran::of(&mut cargo).await.text().contains("each_document_is_read_once_and_has_its_text ... ok"));
}

#[tokio::test]
async fn dev_deploys_each_save_and_survives_a_broken_one() {
    let site = Site::bare(None);
    Ran::of(wharfie(site.home()).args(["new", "saver"])).await.text();
    // Building the dependencies may take longer than `eventually` waits.
    Ran::of(wharfie(site.home()).args(["build", "saver"]).env("CARGO_TARGET_DIR", guests::target_folder()))
        .await
        .text();
    let mut dev = wharfie(site.home());
    dev.args(["dev", "--listen", "127.0.0.1:0", "--enqueue", r#"{"name":"Ada"}"#]);
    dev.current_dir(site.home().join("saver")).env("CARGO_TARGET_DIR", guests::target_folder());
    let server = site.start_with(dev.env("WHARFIE_ADMIN_TOKEN", TOKEN)).await;
    let source = site.home().join("saver/src/lib.rs");
    let original = fs::read_to_string(&source).unwrap();
    // Writing in place is two changes, which a stall would part into two builds.
    let save = |text: &str| {
        let draft = site.home().join("draft");
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, &source)).unwrap();
    };

    eventually("the first build has ended", async || server.log().contains("Watching").then_some(())).await;
    save("fn broken(");
    eventually("the build has failed", async || server.log().contains("Not deployed").then_some(())).await;
    assert_eq!(server.run("saver", &json!({"name": "Bo"})).await["result"]["greeting"], "Hello, Bo!");

    save(&original.replace("Hello", "Ahoy"));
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
    let (site, port) = (Site::bare(None), Port::reserve());
    let mut serve = site.serve_command_at(&port.address.to_string());
    let server = site.start_with(serve.env_remove("WHARFIE_ADMIN_TOKEN")).await;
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

    server.stop(Signal::KILL).await;
    assert_gets_no_token(&TcpListener::bind(port.address).await.unwrap()).await;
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
        let nodes = server.cli("nodes list --json").await.json();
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
async fn an_empty_path_in_the_settings_file_is_refused_by_its_line() {
    let site = Site::bare(None);
    for setting in ["data", "workers", "tls_cert", "blobs.location", "secrets.dir", "secrets.key_file"] {
        fs::write(site.home().join("settings.toml"), format!("# Production\n{setting} = ''\n")).unwrap();
        let ran = Ran::of(site.serve_command().args(["--config", "settings.toml"])).await;
        ran.assert_fails(1, &["settings.toml, line 2", "the path is empty"]);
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
    fs::hard_link(crate::support::binary(), &installed).unwrap();
    let mut serve = Command::new(&installed);
    serve.env_clear().env("WHARFIE_ADMIN_TOKEN", TOKEN).current_dir(site.home()).kill_on_drop(true);
    let server = site.start_with(serve.args(["serve", "--listen", "127.0.0.1:0"])).await;

    fs::remove_file(&installed).unwrap();
    fs::write(&installed, "another release").unwrap();
    assert_eq!(server.deploy("hello", "hello", "").await["version"], 1);
}
