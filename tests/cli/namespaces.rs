//! `wharfie namespaces`.

use super::*;

#[tokio::test]
async fn a_namespace_is_made_limited_suspended_and_deleted_by_commands() {
    let server = Server::start(Db::Sqlite).await;
    let made = server.cli("namespaces create acme --memory 64MiB --enqueue-rate 10/s --folders a,b").await.rows();
    assert!(["Memory 64 MiB", "Workers 0 of 100", "Folders a, b"].iter().all(|row| made.contains(&row.to_string())));
    server.cli("namespaces create acme").await.assert_fails(1, &["exists already", "namespaces set"]);

    let changed = server.cli("namespaces set acme --no-enqueue-rate --folders= --json").await.json();
    let shown = ["memory", "enqueue_rate", "folders"].map(|field| &changed["ceilings"][field]);
    assert_eq!(json!(shown), json!(["64 MiB", null, []]));
    server.cli("namespaces suspend acme").await.text();
    let listed = ["NAME STATUS WORKERS BACKLOG STORAGE", "acme suspended 0 0 0 B", "default active 0 0"];
    assert_eq!(server.cli("namespaces list").await.rows(), listed);
    assert_eq!(server.cli("namespaces resume acme --json").await.json()["status"], "active");

    server.cli("namespaces delete acme").await.assert_fails(2, &["--yes"]);
    assert_eq!(server.cli("namespaces delete acme --yes --wait").await.text(), "Deleted acme\n");
    assert_eq!(server.cli("namespaces list").await.rows().len(), 2);
}
