//! SQL upstreams, against a real PostgreSQL.

mod direct;
mod sessions;
mod values;

use serde_json::{Value, json};

use crate::support::{
    Db, Server, Site, assert_mentions, eventually,
    postgres::{self, PASSWORD, psql},
};

/// With one connection, each statement gets what the one before it left.
const ONE_CONNECTION: &str = "[upstreams.db]\npostgres = \"{{secrets.DB}}\"\nconnections = 1\n";

/// The probe, with a new database in secret `DB`.
struct Rig {
    server: Server,
    url: String,
}

impl Rig {
    async fn start(schema: &str, sections: &str) -> Option<Self> {
        let url = postgres::is_installed().then(|| postgres::shared().new_database())?;
        psql(&url, schema);
        let server = Server::start(Db::Sqlite).await;
        server.set_secret("DB", &url).await;
        server.deploy("probe", "probe", sections).await;
        Some(Self { server, url })
    }

    async fn rows(&self, statement: &str, parameters: Value) -> Value {
        self.server.probe(json!([query("db", statement, parameters)])).await[0]["rows"].take()
    }

    async fn failure(&self, statement: &str, parameters: Value) -> Value {
        self.server.probe_failure(query("db", statement, parameters)).await
    }

    /// Waits until the database has `count` other sessions that meet `condition`.
    async fn until_sessions(&self, count: usize, condition: &str) {
        let select = format!(
            "SELECT count(*) FROM pg_stat_activity \
             WHERE datname = current_database() AND application_name LIKE 'wharfie %' AND {condition}"
        );
        eventually(condition, async || (psql(&self.url, &select) == count.to_string()).then_some(())).await;
    }
}

fn query(upstream: &str, statement: &str, parameters: Value) -> Value {
    json!({"sql": {"upstream": upstream, "statement": statement, "parameters": parameters}})
}

fn transaction(upstream: &str, statements: &[&str], end: &str) -> Value {
    json!({"transaction": {"upstream": upstream, "statements": statements, "end": end}})
}

#[tokio::test]
async fn a_database_that_cannot_be_used_says_why_and_a_new_secret_mends_it() {
    let Some(rig) = Rig::start("", ONE_CONNECTION).await else { return };
    let undeclared = rig.server.probe_failure(query("orders", "SELECT 1", json!([]))).await;
    assert_mentions(&undeclared, &["no SQL upstream \"orders\"", "[upstreams.\"orders\"]", "postgres ="]);
    assert_eq!(rig.rows("SELECT 1", json!([])).await, json!([[1]]));

    let wrong = [
        (rig.url.replace(PASSWORD, "not-the-horse"), &["password authentication failed", "28P01"][..]),
        (rig.url.replace(PASSWORD, "not/the-horse"), &["malformed", "percent-encode"]),
    ];
    for (url, parts) in wrong {
        rig.server.set_secret("DB", &url).await;
        let failure = rig.failure("SELECT 1", json!([])).await;
        assert_mentions(&failure, parts);
        assert!(!format!("{failure}{}", rig.server.log()).contains("the-horse"), "{failure}");
    }
    rig.until_sessions(0, "true").await;

    let other = postgres::shared().new_database();
    rig.server.set_secret("DB", &other).await;
    assert_eq!(rig.rows("SELECT current_database()", json!([])).await[0][0], other.rsplit('/').next().unwrap());
    rig.rows("DO $$ BEGIN RAISE WARNING 'said by a guest'; END $$", json!([])).await;
    assert!(!rig.server.log().contains("said by a guest"));
}

#[tokio::test]
async fn the_servers_own_credentials_are_not_lent_to_an_upstream() {
    let Some(url) = postgres::is_installed().then(|| postgres::shared().new_database()) else { return };
    let site = Site::new(Db::Sqlite).await;
    let mut passwords = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut passwords, format!("*:*:*:*:{PASSWORD}\n").as_bytes()).unwrap();
    let mut command = site.serve_command();
    command.env("PGPASSWORD", PASSWORD).env("PGPASSFILE", passwords.path()).env("PGSSLMODE", "require");
    let server = site.start_with(&mut command).await;
    server.set_secret("DB", &url.replace(&format!(":{PASSWORD}"), "")).await;
    server.deploy("probe", "probe", ONE_CONNECTION).await;
    assert_mentions(&server.probe_failure(query("db", "SELECT 1", json!([]))).await, &["28P01"]);
}
