//! `wharfie connections`, and `--connection` on other commands.

use super::*;

#[tokio::test]
async fn a_connection_is_run_from_the_command_line() {
    let server =
        Server::with_probe(Db::Sqlite, "[allow]\nsecrets = ['TOKEN']\n[connections]\nsecrets = ['TOKEN']\n").await;
    let done = async |line: &str| json!(server.cli(line).await.text());
    std::fs::write(server.site.home().join("a.json"), "\u{feff}{\"config\": {\"old\": 1, \"n\": 1}}\r\n").unwrap();
    std::fs::write(server.site.home().join("token"), "\u{feff}token-of-a\r\n").unwrap();
    let created = done("connections create a --worker probe --file a.json --config n=2 --disabled").await;
    assert_mentions(&created, &["disabled", "n: 2", "Missing secrets"]);
    server.cli("connections create a --worker probe").await.assert_refuses(&["exists", "connections set"]);
    done("connections set a --config old=null --config text=hi --destination probe").await;
    assert_eq!(server.get("/v1/connections/a").await["config"], json!({"n": 2, "text": "hi"}));
    server.cli("connections secrets set a TOKEN=oops").await.assert_refuses(&["never an argument"]);
    done("connections secrets set a TOKEN --file token").await;
    done("connections enable a").await;
    assert_mentions(&done("connections list --status enabled").await, &["probe", "enabled", "queue probe"]);

    done("state set probe k 7 --connection a").await;
    let result = done(r#"enqueue probe {"steps":[{"get":"k"},{"secret":"TOKEN"}]} --connection a --wait"#).await;
    assert_mentions(&result, &[r#"[7,"token-of-a"]"#]);
    assert_eq!(done("state list probe --connection a").await, "k\n");
    assert_mentions(&done("jobs list --connection a").await, &["done"]);
    assert_mentions(&done("connections secrets delete a TOKEN").await, &["Missing secrets"]);
    server.cli("connections delete a").await.assert_fails(2, &["--yes"]);
    done("connections delete a --yes").await;
    server.cli("connections show a").await.assert_fails(1, &["no connection"]);
}
