//! `wharfie blobs`.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::{io::AsyncReadExt, net::TcpListener};

use super::*;
use crate::support::{Ran, wharfie};

#[tokio::test]
async fn the_commands_put_get_link_and_delete() {
    let server = Site::bare(None).start(&[]).await;
    let (home, bytes) = (server.site.home(), pattern(0..700_000));
    fs::write(home.join("in"), &bytes).unwrap();
    let run = async |line: &str| {
        let mut command = server.command();
        command.arg("blobs").args(line.split(' '));
        let output = command.stdin(fs::File::open(home.join("in")).unwrap()).output().await.unwrap();
        if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    };
    let line = async |line: &str| String::from_utf8(run(line).await.unwrap()).unwrap().trim_end().to_owned();

    let id = line("put in").await;
    let piped: Value = serde_json::from_str(&line("put - --content-type image/png --ttl 1h --json").await).unwrap();
    assert_eq!((&piped["size"], &piped["content_type"]), (&json!(bytes.len()), &json!("image/png")));
    assert!(run(&format!("get {id}")).await.unwrap() == bytes);
    line(&format!("get {id} --output out")).await;
    assert!(Reply::to(server.client.get(line(&format!("link {id}")).await)).await.bytes == bytes);
    let url = line("link --upload --max-size 5B").await;
    assert_eq!(Reply::to(server.client.put(&url).body("sixsix")).await.status, 413);
    assert_eq!(Reply::to(server.client.put(&url).body("five!")).await.status, 201);

    line(&format!("delete {id}")).await;
    assert!(run(&format!("get {id} --output out")).await.unwrap_err().contains("has no blob"));
    assert!(fs::read(home.join("out")).unwrap() == bytes);
    assert!(run("put missing").await.unwrap_err().contains("cannot read missing"));
    assert!(run("put data").await.unwrap_err().contains("is a folder"));
}

#[tokio::test]
async fn an_interrupted_download_leaves_no_file_behind() {
    let (home, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = wharfie(home.path());
    command.env("WHARFIE_URL", format!("http://{}", listener.local_addr().unwrap())).env("WHARFIE_TOKEN", TOKEN);
    command.args(["blobs", "get", &format!("blob_{}", "0".repeat(32)), "--output"]).arg(folder.path().join("out"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    let (mut stream, _) = listener.accept().await.unwrap();
    stream.read_u8().await.unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nhalf").await.unwrap();
    let files = || fs::read_dir(folder.path()).unwrap().count();
    eventually("the download has begun", async || (files() == 1).then_some(())).await;
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    Ran::from(child.wait_with_output().await.unwrap()).assert_fails(1, &["interrupted"]);
    assert_eq!(files(), 0);
}
