//! `wharfie blobs`.

use super::*;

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
