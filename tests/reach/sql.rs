//! A tenant's SQL upstreams, against a real PostgreSQL.

use std::ops::Range;

use super::*;
use crate::support::postgres::{self, PASSWORD, Postgres};

const DATABASE: &str = "[upstreams.db]\npostgres = '{{secrets.DB}}'\nconnections = 1";

fn query(statement: &str) -> Value {
    json!({"sql": {"upstream": "db", "statement": statement}})
}

async fn first_cell(tenant: &Api, statement: &str) -> Value {
    tenant.probe(json!([query(statement)])).await[0]["rows"][0][0].take()
}

#[tokio::test]
async fn a_database_is_held_to_the_ceilings_and_gets_nothing_of_the_node_s() {
    let Some(url) = postgres::is_installed().then(|| postgres::shared().new_database()) else { return };
    let site = Site::new(Db::Sqlite).await;
    let own_file = site.home().join("absent.pem").display().to_string();
    let mut command = site.serve_command();
    let server = site.start_with(command.env("PGPASSWORD", PASSWORD).env("PGSSLKEY", &own_file)).await;
    let acme = server.namespace("acme", json!({})).await;
    acme.set_secret("DB", &url).await;
    upload(&acme, DATABASE).await.assert_problem(403, &["upstream \"db\"", "`private_addresses`"]);

    server.namespace("acme", loopback()).await;
    acme.deploy("probe", "probe", DATABASE).await;
    for (url, cause) in [
        (format!("{url}?host={}", site.home().display()), "Unix socket"),
        (format!("{url}?hostaddr=127.0.0.1"), "`hostaddr`"),
        (format!("{url}?sslkey={own_file}"), "`sslkey`"),
        (format!("{url}?sslrootcert={own_file}"), "`sslrootcert`"),
    ] {
        let refused = acme.put("/v1/workers/probe/upstreams/db", &json!({"url": url})).await;
        refused.assert_problem(403, &[cause, "only the default namespace"]);
        acme.set_secret("DB", &url).await;
        assert_mentions(&acme.probe_failure(query("SELECT 1")).await, &[cause]);
    }
    acme.set_secret("DB", &url.replace(&format!(":{PASSWORD}"), "")).await;
    assert_mentions(&acme.probe_failure(query("SELECT 1")).await, &["28P01"]);

    acme.set_secret("DB", &url.replace("127.0.0.1", "localhost")).await;
    let session = first_cell(&acme, "SELECT pg_backend_pid()").await;
    assert_eq!(first_cell(&acme, "SELECT repeat('x', 100000)").await, "x".repeat(100_000));
    assert_eq!(first_cell(&acme, "SELECT pg_backend_pid()").await, session);
    assert_mentions(&acme.probe_failure(query("SELECT repeat('x', 65 << 20)")).await, &["54000", "past the limit"]);
    assert_eq!(first_cell(&acme, "SELECT 1").await, 1);

    server.namespace("acme", json!({})).await;
    assert_mentions(&acme.probe_failure(query("SELECT 1")).await, &["`private_addresses`"]);
}

#[tokio::test]
async fn a_database_cannot_give_the_node_endless_types_or_hashing() {
    let Some(url) = postgres::is_installed().then(|| postgres::shared().new_database()) else { return };
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", loopback()).await;
    acme.set_secret("DB", &url).await;
    acme.deploy("probe", "probe", DATABASE).await;
    let define = "DO $$ BEGIN CREATE DOMAIN d0 AS int; \
        FOR n IN 1..20 LOOP EXECUTE format('CREATE DOMAIN d%s AS d%s', n, n - 1); END LOOP; \
        FOR n IN 0..1000 LOOP EXECUTE format('CREATE TYPE e%s AS ENUM ()', n); END LOOP; END $$";
    acme.probe(json!([query(define)])).await;
    let select = |types: Range<u32>| format!("SELECT 1{}", String::from_iter(types.map(|it| format!(", NULL::e{it}"))));
    assert_eq!(first_cell(&acme, &select(0..500)).await, 1);
    assert_mentions(
        &acme.probe_failure(query(&select(500..1001))).await,
        &["53400", "1000 of the database's own types"],
    );
    assert_eq!(first_cell(&acme, &select(500..1001)).await, 1);
    assert_mentions(&acme.probe_failure(query("SELECT '{1}'::d20[]")).await, &["cast it to text"]);

    let (role, key) = (url.rsplit('/').next().unwrap(), format!("{}=", "A".repeat(43)));
    let create = format!("CREATE ROLE {role} LOGIN PASSWORD 'SCRAM-SHA-256$100001:c2FsdA==${key}:{key}'");
    acme.probe(json!([query(&create)])).await;
    acme.set_secret("DB", &url.replace("//wharfie:", &format!("//{role}:"))).await;
    assert_mentions(&acme.probe_failure(query("SELECT 1")).await, &["`scram_iterations`"]);
}

#[tokio::test]
async fn sslmode_means_the_same_for_a_tenant() {
    if !postgres::is_installed() {
        return;
    }
    let site = Site::new(Db::Sqlite).await;

    let database = Postgres::start("");
    database.offer_tls(site.home());
    let (url, plain) = (database.new_database(), postgres::shared().new_database());
    let by_other_name = url.replace("127.0.0.1", "localhost");

    let server = site.start(&["--extra-ca", "server.crt"]).await;
    let acme = server.namespace("acme", loopback()).await;
    acme.set_secret("DB", &url).await;
    acme.deploy("probe", "probe", DATABASE).await;
    for (url, mode, is_encrypted) in [
        (&url, "disable", false),
        (&url, "verify-full", true),
        (&by_other_name, "prefer", true),
        (&by_other_name, "require", true),
    ] {
        acme.set_secret("DB", &format!("{url}?sslmode={mode}")).await;
        assert_eq!(first_cell(&acme, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").await, is_encrypted);
    }
    for (url, mode, cause) in [(&by_other_name, "verify-full", "certificate"), (&plain, "require", "does not offer")] {
        acme.set_secret("DB", &format!("{url}?sslmode={mode}")).await;
        assert_mentions(&acme.probe_failure(query("SELECT 1")).await, &[cause]);
    }
}
