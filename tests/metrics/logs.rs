//! The server's log.

use super::*;

/// An end of line, a forged one after it, and what would clear a terminal or turn its text round.
const NASTY: &str = "x\nERROR forged\r\u{1b}[2J\u{9b}2J\u{202e}";

#[tokio::test]
async fn no_text_forges_a_line_or_steers_a_terminal_and_a_tenants_lines_name_it() {
    for format in ["text", "json"] {
        let site = Site::new(Db::Sqlite).await;
        // The first line shows this path unquoted.
        std::os::unix::fs::symlink(site.data(), site.home().join(NASTY)).unwrap();
        let mut serve = wharfie(site.home());
        serve.args(["serve", "--listen", "127.0.0.1:0", "--data", NASTY]).env("WHARFIE_LOG_FORMAT", format);
        let server = site.start_with(serve.env("WHARFIE_ADMIN_TOKEN", crate::support::TOKEN)).await;
        let acme = server.namespace("acme", json!({})).await;
        acme.set_secret("KEY", "0123456789abcdef").await;
        acme.deploy("hello", "hello", "[hooks.in]\nverify = { scheme = 'github', secret = 'KEY' }").await;
        assert_eq!(acme.post("/hooks/hello/in", &json!({})).await.status, 401);

        let log = server.log();
        assert!(log.chars().all(|it| it == '\n' || !it.is_control() && it != '\u{202e}'), "{log:?}");
        assert!(log.contains("forged") && !log.lines().any(|line| line.starts_with("ERROR")), "{log}");
        if format == "text" {
            assert!(log.lines().any(|line| line.contains("refused") && line.contains("namespace=acme")), "{log}");
            continue;
        }
        let events = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        assert!(events.iter().any(|event| event["message"] == "started" && event["data"] == NASTY), "{log}");
        assert!(events.iter().any(|event| event["level"] == "WARN" && event["namespace"] == "acme"), "{log}");
    }
}
