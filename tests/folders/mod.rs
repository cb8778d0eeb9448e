//! Folders that the operator mounts and a manifest asks for.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{Db, Ran, Server, Site, guests};

/// A server that mounts `docs` read-only and `work` for writing, beside a file that neither holds.
async fn start() -> Server {
    let site = Site::new(Db::Sqlite).await;
    fs::write(site.home().join("private.txt"), "private").unwrap();
    for folder in ["docs", "work"].map(|name| site.home().join(name)) {
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("note.txt"), "hello").unwrap();
        symlink("../private.txt", folder.join("relative")).unwrap();
        symlink(site.home(), folder.join("absolute")).unwrap();
    }
    site.start(&["--mount", "docs=docs", "--mount", "work=work:rw"]).await
}

fn write(path: &str) -> Value {
    json!({"write_file": {"path": path, "text": "changed"}})
}

async fn assert_refused(server: &Server, step: Value) {
    let outputs = server.probe(json!([{"try": step}])).await;
    assert!(outputs[0]["error"].is_string(), "{step} gave {outputs}");
}

#[tokio::test]
async fn a_folder_is_written_only_if_both_the_manifest_and_the_mount_say_so() {
    let server = start().await;
    let note = server.site.home().join("work/note.txt");
    server.deploy("probe", "probe", "[folders]\nwork = \"read\"").await;
    let outputs = server.probe(json!([{"read_file": "/work/note.txt"}, {"list_folder": "/work"}])).await;
    assert_eq!(outputs, json!(["hello", ["absolute", "note.txt", "relative"]]));
    for step in [write("/work/note.txt"), write("/work/new.txt"), json!({"read_file": "/docs/note.txt"})] {
        assert_refused(&server, step).await;
    }
    assert_eq!(fs::read_to_string(&note).unwrap(), "hello");

    server.deploy("probe", "probe", "[folders]\nwork = \"write\"").await;
    server.probe(json!([write("/work/note.txt")])).await;
    assert_eq!(fs::read_to_string(&note).unwrap(), "changed");

    let upload =
        async |folder: &str| server.upload("probe", guests::component("probe"), &format!("[folders]\n{folder}")).await;
    upload("docs = \"write\"").await.assert_problem(409, &["mounted read-only", "--mount docs=DIR:rw"]);
    upload("other = \"read\"").await.assert_problem(409, &["not mounted", "--mount other=DIR"]);
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_a_folder() {
    let server = start().await;
    server.deploy("probe", "probe", "[folders]\ndocs = \"read\"\nwork = \"write\"").await;
    for path in ["/work/../private.txt", "/work/relative", "/work/absolute/private.txt", "/docs/relative"] {
        assert_refused(&server, json!({"read_file": path})).await;
        assert_refused(&server, write(path)).await;
    }
    assert_refused(&server, json!({"list_folder": "/work/.."})).await;
    assert_eq!(fs::read_to_string(server.site.home().join("private.txt")).unwrap(), "private");
}

#[tokio::test]
async fn a_mount_that_cannot_be_used_stops_the_start() {
    let site = Site::bare(None);
    for (mount, cause) in
        [("files=absent", "is not a folder"), ("files", "files=/srv/files"), ("a=.,a=.", "two folders")]
    {
        Ran::of(site.serve_command().args(["--mount", mount])).await.assert_refuses(&[cause]);
    }
}
