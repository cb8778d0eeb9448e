//! `serve --workers DIR`.

use std::{fs, os::unix::fs::symlink};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{new_folder, put, tiny, until_health, until_version, version};
use crate::support::{Site, assert_mentions, guests, postgres};

const FOLLOW: &[&str] = &["--workers", "workers"];

fn edition(number: u32) -> Vec<u8> {
    tiny("mail", &format!("[config]\nedition = {number}"))
}

#[tokio::test]
async fn a_broken_or_clashing_file_is_reported_and_stops_no_other() {
    let site = Site::bare(None);
    let refused = site.serve_command().args(FOLLOW).output().await.unwrap();
    assert_mentions(&String::from_utf8_lossy(&refused.stderr).into(), &["--workers takes a folder", "cannot read"]);

    let folder = new_folder(&site);
    put(&folder, "a-broken.wasm", b"oops");
    put(&folder, "notes.txt", b"not a worker");
    put(&folder, "one.wasm", &tiny("twin", ""));
    put(&folder, "two.wasm", &tiny("twin", "[queues.other]"));
    put(&folder, "vault.wasm", &tiny("vault", "[allow]\nsecrets = ['KEY']"));
    put(&folder, "z.wasm", &guests::with_manifest(&guests::component("hello"), "greeter", ""));
    let server = site.start(FOLLOW).await;
    until_health(&server, "z.wasm", None).await;
    assert_eq!(server.run("greeter", &json!({"name": "Ada"})).await["result"]["greeting"], "Hello, Ada!");
    until_health(&server, "a-broken.wasm", Some("not WebAssembly")).await;
    let clash = until_health(&server, "one.wasm", Some("\"twin\"")).await;
    assert_mentions(&clash["reason"], &["one.wasm", "two.wasm"]);
    assert_eq!(version(&server, "twin").await, None);
    until_health(&server, "vault.wasm", Some("KEY")).await;

    fs::remove_file(folder.join("two.wasm")).unwrap();
    server.set_secret("KEY", "a long enough value").await;
    assert_eq!(until_health(&server, "vault.wasm", None).await["counts"]["deployed"], 1);
    until_version(&server, "twin", Some(1)).await;
    let parts = server.get("/v1/bridges").await.to_string();
    assert!(!parts.contains("notes.txt"), "{parts}");
}

#[tokio::test]
async fn changes_are_followed_and_a_rollback_stands_until_the_next_one() {
    let site = Site::bare(None);
    let folder = new_folder(&site);
    put(&folder, "mail.wasm", &edition(1));
    let server = site.start(FOLLOW).await;
    until_health(&server, "mail.wasm", None).await;

    // Cut off just before its manifest, it is a valid component.
    fs::write(folder.join("mail.wasm"), wat::parse_str(guests::TINY).unwrap()).unwrap();
    until_health(&server, "mail.wasm", Some("cut short")).await;
    assert_eq!(version(&server, "mail").await, Some(1));
    fs::write(folder.join("mail.wasm"), edition(2)).unwrap();
    until_health(&server, "mail.wasm", None).await;
    assert_eq!(server.post("/v1/workers/mail/rollback", &Value::Null).await.json(200)["version"], 1);

    server.stop(Signal::KILL).await;
    fs::rename(folder.join("mail.wasm"), folder.join("renamed.wasm")).unwrap();
    let server = site.start(FOLLOW).await;
    until_health(&server, "renamed.wasm", None).await;
    assert_eq!(version(&server, "mail").await, Some(1));

    // As Kubernetes updates a mounted folder: the file is a link through a link that is swapped.
    for (release, number) in [("..new", 3), ("..old", 2)] {
        fs::create_dir(folder.join(release)).unwrap();
        put(&folder.join(release), "mail.wasm", &edition(number));
        let swap = |target, link| {
            symlink(target, folder.join(".link")).and_then(|()| fs::rename(folder.join(".link"), folder.join(link)))
        };
        swap(release, "..data").unwrap();
        if !folder.join("renamed.wasm").is_symlink() {
            swap("..data/mail.wasm", "renamed.wasm").unwrap();
        }
        until_version(&server, "mail", Some(number.into())).await;
    }
}

#[tokio::test]
async fn a_removed_files_worker_goes_only_when_nothing_is_lost_with_it() {
    let site = Site::bare(None);
    let folder = new_folder(&site);
    let workers = ["busy", "idle", "stateful"];
    workers.iter().for_each(|name| put(&folder, &format!("{name}.wasm"), &tiny(name, "")));
    let server = site.start(FOLLOW).await;
    until_health(&server, "stateful.wasm", None).await;
    let job = server.enqueue("busy", "?delay=1d", &json!({})).await;
    assert_eq!(server.send_body(Method::PUT, "/v1/workers/stateful/state/cursor", "7").await.status, 204);

    workers.iter().for_each(|name| fs::remove_file(folder.join(format!("{name}.wasm"))).unwrap());
    until_version(&server, "idle", None).await;
    until_health(&server, "worker stateful", Some("it has state")).await;
    until_health(&server, "worker busy", Some("it has unfinished jobs")).await;
    assert_eq!(
        (server.state("stateful", "cursor").await, &server.job(&job).await["state"]),
        (Some(json!(7)), &json!("scheduled"))
    );

    assert!(server.post(&format!("/v1/jobs/{job}/cancel"), &Value::Null).await.status < 300);
    put(&folder, "idle.wasm", &tiny("idle", ""));
    until_version(&server, "busy", None).await;
    until_version(&server, "idle", Some(1)).await;
}

#[tokio::test]
async fn nodes_with_different_files_do_not_fight() {
    if !postgres::is_installed() {
        return;
    }
    let database = Some(postgres::shared().new_database());
    let (old, new) = (Site::bare(database.clone()), Site::bare(database));
    put(&new_folder(&old), "mail.wasm", &edition(1));
    put(&new_folder(&new), "mail.wasm", &edition(2));
    let first = old.start(FOLLOW).await;
    until_health(&first, "mail.wasm", None).await;
    let second = new.start(FOLLOW).await;
    until_health(&second, "mail.wasm", None).await;

    first.stop(Signal::TERM).await;
    let first = old.start(FOLLOW).await;
    until_health(&first, "mail.wasm", Some("another running node")).await;
    assert_eq!(version(&first, "mail").await, Some(2));

    // With the new release withdrawn, the file that is left applies again.
    second.stop(Signal::TERM).await;
    put(&old.home().join("workers"), "other.wasm", &tiny("other", ""));
    until_version(&first, "mail", Some(1)).await;
}
