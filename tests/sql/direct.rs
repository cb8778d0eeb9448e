//! What the probe cannot show, since it stops at a failure and speaks JSON.

use std::time::Duration;

use wharfie_model::{
    name::{Name, Scope},
    secret::SecretValues,
    sql::Value,
    upstream::SqlUpstream,
};
use wharfie_outbound::{
    Outbound, Settings,
    sql::{Database, Databases},
};

use crate::support::{
    eventually,
    postgres::{self, psql},
};

fn database() -> Option<(Database, String)> {
    let url = postgres::is_installed().then(|| postgres::shared().new_database())?;
    let name = Name::default_namespace();
    let owner = Scope { namespace: name.clone(), worker: name.clone(), connection: None };
    let upstream = SqlUpstream { url: url.parse().unwrap(), connections: 1, timeout: Duration::from_secs(120) };
    let outbound = Outbound::new(&Settings::default()).unwrap();
    Some((Databases::default().bind(&outbound, &owner, &name, &upstream, None, &SecretValues::new()).unwrap(), url))
}

#[tokio::test]
async fn a_failed_transaction_frees_its_connection_at_once_and_cannot_be_committed() {
    let Some((database, _)) = database() else { return };
    let mut transaction = database.begin().await.unwrap();
    transaction.query("CREATE TABLE made ()", vec![]).await.unwrap();
    assert_eq!(transaction.query("SELECT 1 / 0", vec![]).await.unwrap_err().code.unwrap(), "22012");
    assert_eq!(database.query("TABLE made", vec![]).await.unwrap_err().code.unwrap(), "42P01");
    assert_eq!(transaction.query("SELECT 1", vec![]).await.unwrap_err().code.unwrap(), "25P02");
    assert_eq!(transaction.commit().await.unwrap_err().code.unwrap(), "25P02");
}

#[tokio::test]
async fn a_statement_that_was_prepared_before_a_migration_fails_as_one_to_retry() {
    let Some((database, url)) = database() else { return };
    psql(&url, "CREATE TABLE orders (id text)");
    let run = async |statement: &str, parameters: &[Value]| {
        let mut transaction = database.begin().await.unwrap();
        transaction.query(statement, parameters.to_vec()).await.err().and_then(|error| error.code)
    };
    let id = [Value::Text("7".into())];
    for (statement, parameters, change) in [
        ("SELECT * FROM orders", &[][..], "ADD total int8"),
        ("INSERT INTO orders (id) VALUES ($1)", &id[..], "ALTER id TYPE int8 USING id::int8"),
        ("DELETE FROM orders WHERE id = $1", &id[..], "ALTER id TYPE text"),
    ] {
        assert_eq!(run(statement, parameters).await, None);
        // This waits for the rollback, which frees the table.
        database.query("SELECT 1", vec![]).await.unwrap();
        psql(&url, &format!("ALTER TABLE orders {change}"));
        assert_eq!(run(statement, parameters).await.as_deref(), Some("40001"), "{statement}");
        assert_eq!(run(statement, parameters).await, None);
    }
    assert_eq!(run("SELECT id + 1 FROM orders", &[]).await.as_deref(), Some("42883"));
}

#[tokio::test]
async fn floats_that_are_no_numbers_pass_both_ways() {
    let Some((database, _)) = database() else { return };
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Value::Float);
    let found = database.query("SELECT $1::float8, $2::float4, $3::float8", floats.to_vec()).await.unwrap();
    assert_eq!(format!("{:?}", found.rows[0]), format!("{floats:?}"));
    let too_large = database.query("SELECT $1::float4", vec![Value::Float(1e39)]).await;
    assert_eq!(too_large.unwrap_err().code.unwrap(), "22003");
}

#[tokio::test]
async fn a_connection_that_the_database_ended_while_it_was_unused_fails_no_statement() {
    let Some((database, url)) = database() else { return };
    let is_reset = "datname = current_database() AND state = 'idle' AND query LIKE '%RESET ALL%'";
    let end = format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {is_reset}");
    // The pool trusts a connection for a second, so a round that starts that second late is repeated.
    let round = async || {
        database.query("SELECT 1", vec![]).await.unwrap();
        eventually("the session is ended", async || (psql(&url, &end) == "t").then_some(())).await;
        tokio::time::sleep(Duration::from_millis(1200)).await;
        database.query("SELECT 1", vec![]).await.ok()
    };
    eventually("a statement runs on a new connection", round).await;
}
