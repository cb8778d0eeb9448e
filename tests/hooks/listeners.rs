//! The public address, and HTTPS on either one.

use std::{fs, path::Path, process::Stdio};

use reqwest::{Certificate, Client};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::support::{Ran, guests, openssl::make_certificate};

fn trusting(file: &Path) -> Client {
    let authority = Certificate::from_pem(&fs::read(file).unwrap()).unwrap();
    Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap()
}

#[tokio::test]
async fn the_public_address_serves_hooks_alone_and_each_address_has_its_own_renewable_certificate() {
    let site = Site::new(Db::Sqlite).await;
    let home = site.home();
    for name in ["main", "public", "renewed"] {
        make_certificate(home, name);
    }
    let mut serve = site.serve_command();
    serve.args("--tls-cert main.crt --tls-key main.key --public-listen 127.0.0.1:0".split(' '));
    serve.args("--public-tls-cert public.crt --public-tls-key public.key".split(' '));
    let mut process = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let main = lines.next_line().await.unwrap().unwrap().replace("listening on ", "");
    let public = lines.next_line().await.unwrap().unwrap().replace("serving hooks on ", "");

    fs::write(home.join("probe.wasm"), guests::component("probe")).unwrap();
    let manifest = "name = 'probe'\n[hooks.in]\nverify = 'none'\n[hooks.web]\nverify = 'none'\nreply = true";
    fs::write(home.join("probe.toml"), manifest).unwrap();
    let deploy_trusting = async |file| {
        let mut command = wharfie(home);
        command.args(["deploy", "probe.wasm", "--manifest", "probe.toml", "--url", &main, "--token", TOKEN]);
        let output = command.args(["--ca-cert", file]).output().await.unwrap();
        (output.status.success(), json!(String::from_utf8(output.stderr).unwrap()))
    };
    assert_mentions(&deploy_trusting("public.crt").await.1, &["cannot trust", "--ca-cert"]);
    let (is_deployed, remarks) = deploy_trusting("main.crt").await;
    assert!(is_deployed, "{remarks}");

    let client = trusting(&home.join("public.crt"));
    for path in ["/hooks/probe/in", "/ns/default/hooks/probe/in", "/hooks/probe/web/page"] {
        Reply::to(client.post(format!("{public}{path}")).json(&json!({}))).await.json(200);
    }
    for path in ["/", "/v1/workers", "/ns/default/v1/workers", "/healthz", "/docs", "/openapi.json", "/hooks/probe"] {
        let request = client.get(format!("{public}{path}")).bearer_auth(TOKEN);
        Reply::to(request).await.assert_problem(404, &["no such hook"]);
    }

    let client = trusting(&home.join("renewed.crt"));
    let reach = async || Reply::if_any(client.post(format!("{public}/hooks/probe/in"))).await.ok();
    assert!(reach().await.is_none());
    fs::rename(home.join("renewed.crt"), home.join("public.crt")).unwrap();
    fs::rename(home.join("renewed.key"), home.join("public.key")).unwrap();
    eventually("the renewed certificate is served", reach).await.json(200);
}

#[tokio::test]
async fn a_listeners_bad_settings_stop_the_start_and_name_the_file() {
    let site = Site::bare(None);
    for name in ["a", "b"] {
        make_certificate(site.home(), name);
    }
    for (line, words) in [
        ("--tls-cert none.crt --tls-key a.key", "cannot read none.crt"),
        ("--tls-cert a.key --tls-key a.key", "a.key holds no readable certificate"),
        ("--tls-cert a.crt --tls-key a.crt", "a.crt holds no readable private key"),
        ("--tls-cert a.crt --tls-key b.key", "b.key is not that of the first certificate in a.crt"),
        ("--public-listen 127.0.0.1", "give --public-listen an address"),
        ("--public-url hooks.example.com", "public-url is not valid"),
    ] {
        Ran::of(site.serve_command().args(line.split(' '))).await.assert_refuses(&[words]);
    }
}

#[tokio::test]
async fn commands_print_a_hook_at_the_public_url() {
    let site = Site::new(Db::Sqlite).await;
    let server = site.start(&["--public-url", "https://hooks.example.com/in/"]).await;
    fs::write(site.home().join("probe.wasm"), guests::component("probe")).unwrap();
    fs::write(site.home().join("probe.toml"), "name = 'probe'\n[hooks.push]\nverify = 'none'").unwrap();
    for line in ["deploy probe.wasm --manifest probe.toml", "hooks list probe", "workers show probe"] {
        server.cli(line).await.assert(0, &["https://hooks.example.com/in/hooks/probe/push"]);
    }
}
