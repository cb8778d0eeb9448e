//! `wharfie connections`, and `--connection` on other commands.

use super::*;
use crate::support::{TOKEN, wharfie};

/// What a command line, in which no argument holds a space, printed; or else its complaint.
async fn run(server: &Server, line: &str) -> Result<Value, Value> {
    let mut command = wharfie(server.site.home());
    command.env("WHARFIE_URL", &server.url).env("WHARFIE_TOKEN", TOKEN).current_dir(server.site.home());
    let output = command.args(line.split(' ')).output().await.unwrap();
    let text = |bytes| json!(String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn a_connection_is_run_from_the_command_line() {
    let server =
        Server::with_probe(Db::Sqlite, "[allow]\nsecrets = ['TOKEN']\n[connections]\nsecrets = ['TOKEN']\n").await;
    let (done, refused) = (
        async |line: &str| run(&server, line).await.unwrap(),
        async |line: &str| run(&server, line).await.unwrap_err(),
    );
    std::fs::write(server.site.home().join("a.json"), "\u{feff}{\"config\": {\"old\": 1, \"n\": 1}}\r\n").unwrap();
    std::fs::write(server.site.home().join("token"), "\u{feff}token-of-a\r\n").unwrap();
    let created = done("connections create a --worker probe --file a.json --config n=2 --disabled").await;
    assert_mentions(&created, &["disabled", "n: 2", "Missing secrets"]);
    assert_mentions(&refused("connections create a --worker probe").await, &["exists", "update"]);
    done("connections update a --config old=null --config text=hi --destination probe").await;
    assert_eq!(server.get("/v1/connections/a").await["config"], json!({"n": 2, "text": "hi"}));
    assert_mentions(&refused("connections secrets set a TOKEN=oops").await, &["never an argument"]);
    done("connections secrets set a TOKEN --file token").await;
    done("connections enable a").await;
    assert_mentions(&done("connections list --status enabled").await, &["probe", "enabled", "queue probe"]);

    done("state set probe k 7 --connection a").await;
    let result = done(r#"enqueue probe {"steps":[{"get":"k"},{"secret":"TOKEN"}]} --connection a --wait"#).await;
    assert_mentions(&result, &[r#"[7,"token-of-a"]"#]);
    assert_eq!(done("state list probe --connection a").await, "k\n");
    assert_mentions(&done("jobs list --connection a").await, &["done"]);
    assert_mentions(&done("connections secrets delete a TOKEN").await, &["Missing secrets"]);
    assert_mentions(&refused("connections delete a").await, &["--yes"]);
    done("connections delete a --yes").await;
    assert_mentions(&refused("connections show a").await, &["no connection"]);
}
