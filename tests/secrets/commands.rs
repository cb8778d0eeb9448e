//! `wharfie secrets`, `wharfie config` and `wharfie upstreams`.

use std::{fs, fs::File};

use serde_json::json;

use super::{READS_TOKEN, VALUE, seen};
use crate::support::{Db, Ran, Server};

/// Runs a command with `input` on stdin, and gives all that it printed, with single spaces.
async fn run(server: &Server, arguments: &str, input: &str, status: i32) -> String {
    let path = server.site.home().join("input");
    fs::write(&path, input).unwrap();
    let ran = Ran::of(server.command().stdin(File::open(path).unwrap()).args(arguments.split(' '))).await;
    let printed = ran.assert(status, &[]).words();
    assert!(!printed.contains(VALUE), "{printed}");
    printed
}

#[tokio::test]
async fn the_commands_set_list_and_remove() {
    let server = Server::start(Db::Sqlite).await;
    let prints = async |arguments: &str, status, part: &str| {
        let printed = run(&server, arguments, "", status).await;
        assert!(printed.contains(part), "{arguments}: {printed}");
    };
    prints(&format!("secrets set TOKEN {VALUE}"), 2, "never an argument").await;
    prints(&format!("secrets set TOKEN={VALUE}"), 2, "never an argument").await;
    prints("secrets set TOKEN", 1, "empty").await;
    run(&server, "secrets set TOKEN", &format!("{VALUE}\n"), 0).await;
    let sections = "[config]\nlabel = \"a\"\non = false\nmost = 1\n[upstreams.api]\nurl = \"http://127.0.0.1:1\"";
    server.deploy("probe", "probe", &format!("{READS_TOKEN}{sections}")).await;
    assert_eq!(seen(&server, "TOKEN").await, VALUE);
    run(&server, "secrets set TOKEN --file input", "\u{feff}two\r\nlines\r\n", 0).await;
    assert_eq!(seen(&server, "TOKEN").await, "two\r\nlines");
    prints("secrets list", 0, "NAME SOURCE SET WORKERS TOKEN stored").await;
    prints("secrets delete TOKEN", 1, "needed by worker \"probe\"").await;
    prints("secrets delete TOKEN --force", 0, "Deleted").await;
    prints("secrets list --json", 0, "[]").await;

    prints("config set probe label true", 0, "label \"true\" operator \"a\"").await;
    prints("config set probe on true", 0, "on true operator false").await;
    prints("config set probe most -5", 0, "most -5 operator 1").await;
    prints("config set probe most many", 1, "like the manifest's 1").await;
    prints("config set probe mots 5", 1, "did you mean \"most\"").await;
    prints("config unset probe most", 0, "most 1 manifest").await;
    prints("config list probe --json", 0, &json!("true").to_string()).await;

    prints("upstreams set probe api http://127.0.0.1:2", 0, "api http http://127.0.0.1:2 http://127.0.0.1:1").await;
    prints("upstreams unset probe api", 0, "api http http://127.0.0.1:1").await;
    prints("upstreams list probe", 0, "NAME KIND URL api http http://127.0.0.1:1").await;
}
