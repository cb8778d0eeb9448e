//! Every place where a command or the API reads a file.

use std::{fs, process::Stdio};

use reqwest::{
    Method,
    multipart::{Form, Part},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::*;
use crate::support::{Db, Ran, Reply, Server, Site, guests::tiny, text};

const MANIFEST: &str = "name = 'tiny'\n\n[config]\nletter = '''\nDear Zoë,\nthanks\n'''\n";
const LETTER: &str = r#""value":"Dear Zoë,\nthanks\n""#;
const OBJECT: &str = "{\n  \"name\": \"José\"\n}\n";
const LINES: &str = "{\"payload\": 1}\n{\"payload\": {\"name\": \"José\"}}\n";
const ARRAY: &str = "[\n  {\"payload\": 1},\n  {\"payload\": {\"name\": \"José\"}}\n]\n";
const NAME: &str = r#"{"name":"José"}"#;

/// Runs a command line with `bytes` in the file `saved`, which is its standard input too.
async fn run(server: &Server, line: &str, bytes: Vec<u8>) -> Reading {
    let file = server.site.home().join("saved");
    fs::write(&file, bytes).unwrap();
    let child = server.command().args(line.split(' ')).stdin(fs::File::open(file).unwrap()).output();
    let ran = Ran::from(child.await.unwrap());
    if ran.status == 0 { Ok(ran.stdout) } else { Err(ran.stderr) }
}

fn accepted(reply: &Reply) -> Reading {
    if reply.status < 300 { Ok(reply.text()) } else { Err(reply.text()) }
}

/// The payloads in the queue `out`, which is emptied.
async fn take_payloads(server: &Server) -> String {
    let payloads = Value::from_iter(server.all_jobs("queue=out").await.iter().map(|job| job["payload"].clone()));
    server.send(Method::POST, "/v1/queues/out/purge").await.json(200);
    payloads.to_string()
}

#[tokio::test]
async fn jobs_are_the_same_however_their_file_was_saved() {
    let server = Site::bare(None).start(&[]).await;
    server.declare("out").await;
    for (clean, line, path) in [
        (OBJECT, "enqueue out -", "/v1/queues/out/jobs"),
        (LINES, "enqueue out --members --file saved", "/v1/queues/out/jobs/batch"),
        (ARRAY, "enqueue out --members --file -", "/v1/queues/out/jobs/batch"),
    ] {
        let wanted = if clean == OBJECT { format!("[{NAME}]") } else { format!("[1,{NAME}]") };
        assert_reads(line, clean, &wanted, async |bytes| {
            let (ran, payloads) = (run(&server, line, bytes).await, take_payloads(&server).await);
            // Only a pipe is sent up to its bad line.
            assert!(ran.is_ok() || payloads == "[]" || line.ends_with("--file -"), "{line} added {payloads}");
            ran.map(|_| payloads)
        })
        .await;
        assert_reads(path, clean, &wanted, async |bytes| {
            let request = server.request(Method::POST, path).header("content-type", "application/json");
            accepted(&Reply::to(request.body(bytes)).await)?;
            Ok(take_payloads(&server).await)
        })
        .await;
    }

    let (composed, decomposed) = ("Jos\u{e9}", "Jose\u{301}");
    run(&server, "enqueue out --file -", format!("\"{composed}\"\n\"{decomposed}\"").into()).await.unwrap();
    assert_eq!(take_payloads(&server).await, json!([composed, decomposed]).to_string());
}

#[tokio::test]
async fn a_manifest_is_the_same_however_it_was_saved() {
    let server = Site::bare(None).start(&[]).await;
    fs::write(server.site.home().join("tiny.wasm"), tiny("tiny", "")).unwrap();
    let config = async || Ok(server.send(Method::GET, "/v1/workers/tiny/config").await.text());
    assert_reads("deploy", MANIFEST, LETTER, async |bytes| {
        run(&server, "deploy tiny.wasm --manifest saved", bytes).await?;
        config().await
    })
    .await;
    assert_reads("a form", MANIFEST, LETTER, async |bytes| {
        let form = Form::new().part("component", Part::bytes(tiny("tiny", ""))).part("manifest", Part::bytes(bytes));
        accepted(&Reply::to(server.request(Method::PUT, "/v1/workers/tiny").multipart(form)).await)?;
        config().await
    })
    .await;
    assert_reads("a project", MANIFEST, "wit", async |bytes| {
        fs::write(server.site.home().join("wharfie.toml"), bytes).unwrap();
        run(&server, "wit", Vec::new()).await
    })
    .await;
}

#[tokio::test]
async fn config_and_secrets_are_the_same_however_they_were_saved() {
    let server = Server::start(Db::Sqlite).await;
    server.set_secret("WORD", "none yet").await;
    server.deploy("probe", "probe", "allow.secrets = ['WORD']\nconfig = { name = '', person = {} }").await;
    let seen = async |step| Ok(server.probe(json!([step])).await.to_string());

    // Spaces and blank lines may belong to a text.
    let [windows, unended, _] = harmless("pässword\n");
    for (line, step) in [
        ("secrets set WORD --file saved", json!({"secret": "WORD"})),
        ("secrets set WORD", json!({"secret": "WORD"})),
        ("config set probe name -", json!({"config": "name"})),
    ] {
        assert_reads_in([windows.clone(), unended.clone()], line, "pässword\n", r#"["pässword"]"#, async |bytes| {
            run(&server, line, bytes).await?;
            seen(step.clone()).await
        })
        .await;
    }
    assert_reads("a config value", OBJECT, NAME, async |bytes| {
        accepted(&server.send_body(Method::PUT, "/v1/workers/probe/config/person", bytes).await)?;
        seen(json!({"config": "person"})).await
    })
    .await;
    server.put("/v1/connections/own", &json!({"worker": "probe"})).await.json(200);
    assert_reads("a connection", &format!("{{\"config\": {OBJECT}}}"), NAME, async |bytes| {
        run(&server, "connections set own --file saved", bytes).await?;
        Ok(server.get("/v1/connections/own").await["config"].to_string())
    })
    .await;
}

/// Starts a server, and gives its URL and its process.
async fn serve(command: &mut Command) -> Result<(String, tokio::process::Child), String> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    match BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap() {
        Some(line) => Ok((line.replace("listening on ", ""), child)),
        None => Err(Ran::from(child.wait_with_output().await.unwrap()).stderr),
    }
}

#[tokio::test]
async fn a_servers_own_files_are_the_same_however_they_were_saved() {
    let (token, key) = ("a-token-0123456789abcdef", "5eed".repeat(16));
    let settings = "# José's\nonly_workers = ['a']\n";
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let read = async |name: &str, bytes: Vec<u8>, path: &str| -> Reading {
        let site = Site::bare(None);
        fs::create_dir(site.data()).unwrap();
        for (clean_name, clean) in [("admin-token", token), ("secrets-key", &key), ("settings.toml", settings)] {
            fs::write(site.data().join(clean_name), clean).unwrap();
        }
        fs::write(site.data().join(name), bytes).unwrap();
        let mut command = site.serve_command();
        let (url, _running) =
            serve(command.env_remove("WHARFIE_ADMIN_TOKEN").args(["--config", "data/settings.toml"])).await?;
        accepted(&Reply::to(client.get(format!("{url}{path}")).bearer_auth(token)).await)
    };
    let keys: Value = serde_json::from_str(&read("none", Vec::new(), "/v1/secrets-keys").await.unwrap()).unwrap();
    for (name, clean, path, wanted) in [
        ("settings.toml", settings, "/v1/nodes", r#""workers":["a"]"#),
        ("admin-token", token, "/v1/nodes", "nodes"),
        ("secrets-key", &key, "/v1/secrets-keys", &text(&keys["keys"][0]["id"])),
    ] {
        // One form stands for all, since each takes a server.
        let form = [("on Windows, with blank lines", format!("\u{feff}\n{clean} \n\n").replace('\n', "\r\n"))];
        assert_reads_in(form, name, clean, wanted, async |bytes| read(name, bytes, path).await).await;
    }
    let complaint = read("settings.toml", "\nlisten\u{a0}= '127.0.0.1:0'".into(), "").await.unwrap_err();
    assert!(complaint.contains("line 2") && complaint.contains("no-break space"), "{complaint}");
}
