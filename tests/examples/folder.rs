use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
};

use serde_json::json;

use super::{
    destination::{act, connect, take, until},
    sections,
};
use crate::support::{Site, assert_mentions, guests};

#[tokio::test]
async fn a_read_only_tree_is_followed_through_changes_and_an_absence() {
    let site = Site::bare(None).with_guest("folder").await;
    let (files, away) = (site.home().join("files"), site.home().join("away"));
    fs::create_dir_all(files.join("docs")).unwrap();
    fs::write(files.join("docs/a.txt"), "one").unwrap();
    fs::write(files.join("100%\n"), "odd").unwrap();
    fs::write(files.join(OsStr::from_bytes(b"caf\xe9")), "not UTF-8").unwrap();
    symlink(".", files.join("loop")).unwrap();
    let server = site.start(&["--mount", "files=files"]).await;
    server.upload("folder", guests::component("folder"), "").await.assert_problem(400, &["[connector]"]);
    let with_jobs = server.upload("folder", guests::component("folder"), "[connector]\n[queues.plain]").await;
    with_jobs.assert_problem(400, &["does not export", "task"]);
    server.deploy("folder", "folder", &sections("folder")).await;

    connect(&server, json!({"worker": "folder"})).await;
    let first = [
        "aggregation docs",
        "binary 100%25%0A: odd",
        "binary docs/a.txt: one",
        "record 100%25%0A",
        "record docs/a.txt",
    ];
    assert_eq!(take(&server, 5).await, first);
    until(&server, "/counts/bad_items", 1).await;
    let refused = act(&server, "dispose", json!({"id": "docs/a.txt"})).await;
    assert_mentions(&refused["error"], &["files=DIR:rw"]);

    fs::rename(&files, &away).unwrap();
    fs::create_dir(&files).unwrap();
    act(&server, "sync", json!({})).await;
    until(&server, "/health", "retrying").await;

    // Of the same size, and with its time put back.
    let modified = fs::metadata(away.join("docs/a.txt")).unwrap().modified().unwrap();
    fs::write(away.join("docs/a.txt"), "two").unwrap();
    fs::File::open(away.join("docs/a.txt")).unwrap().set_modified(modified).unwrap();
    fs::remove_file(away.join("100%\n")).unwrap();
    fs::rename(&away, &files).unwrap();
    act(&server, "sync", json!({})).await;
    assert_eq!(take(&server, 3).await, ["binary docs/a.txt: two", "record docs/a.txt", "removal 100%25%0A"]);
}

#[tokio::test]
async fn a_large_directory_comes_in_pages_and_only_an_unchanged_file_is_destroyed() {
    let site = Site::bare(None).with_guest("folder").await;
    let files = site.home().join("files/acme");
    fs::create_dir_all(&files).unwrap();
    (0..3_100).for_each(|number| fs::write(files.join(number.to_string()), "one").unwrap());
    let server = site.start(&["--mount", "files=files:rw"]).await;
    server.deploy("folder", "folder", &sections("folder")).await;
    let (config, options) = (json!({"root": "/files/acme"}), json!({"binaries_enabled": false, "poll_delay": "1h"}));
    connect(&server, json!({"worker": "folder", "config": config, "options": options})).await;
    server.until_count("items", "ready", 3_100).await;

    let stale = act(&server, "dispose", json!({"id": "1", "version": "another"})).await;
    assert_mentions(&stale["error"], &["has changed"]);
    for _ in 0..2 {
        assert_eq!(act(&server, "dispose", json!({"id": "999"})).await["state"], "done");
    }
    assert!(files.join("1").exists() && !files.join("999").exists());
}
