//! When a recording is made, how it is stored, and when it goes.

use super::*;
use crate::support::postgres::psql;

on_both_stores!(a_recording_is_made_on_request_sealed_and_removed_with_its_job_or_in_time);

/// What the store holds, whether or not the API would give it.
async fn stored(site: &Site) -> Vec<Vec<u8>> {
    if let Some(url) = &site.database {
        return psql(url, "SELECT encode(bytes, 'hex') FROM recordings")
            .lines()
            .map(|row| hex::decode(row).unwrap())
            .collect();
    }
    let url = format!("sqlite://{}?mode=ro", site.data().join("wharfie.db").display());
    let pool = sqlx::SqlitePool::connect(&url).await.unwrap();
    sqlx::query_scalar("SELECT bytes FROM recordings").fetch_all(&pool).await.unwrap()
}

async fn a_recording_is_made_on_request_sealed_and_removed_with_its_job_or_in_time(db: Db) {
    let server = Server::with_probe(db, "").await;
    let failing = json!({"steps": [{"log": "confidential"}], "then": {"fatal": "no"}});
    let id = dead(&server, "probe", failing.clone()).await;
    client(&server, &["replay", &id]).await.assert(1, &["no recording", "retry --record", "[recording]"]);

    client(&server, &["jobs", "retry", "--record", &id]).await.assert(0, &["wharfie replay"]);
    server.ended(&id).await;
    client(&server, &["replay", &id, "--json"]).await.assert_faithful();
    let sealed = stored(&server.site).await;
    assert!(sealed.len() == 1 && !String::from_utf8_lossy(&sealed[0]).contains("confidential"));

    client(&server, &["jobs", "retry", &id]).await.assert(0, &[]);
    server.ended(&id).await;
    assert_eq!(stored(&server.site).await, sealed, "the request was for one run");
    client(&server, &["jobs", "delete", &id]).await.assert(0, &[]);
    assert!(stored(&server.site).await.is_empty());

    server.deploy("probe", "probe", "[recording]").await;
    server.probe(json!([{"log": "a success"}])).await;
    assert!(stored(&server.site).await.is_empty());

    server.deploy("probe", "probe", "[recording]\nkeep = '1s'").await;
    let id = dead(&server, "probe", failing).await;
    eventually("it has been removed", async || stored(&server.site).await.is_empty().then_some(())).await;
    download(&server, &id).await.assert_problem(404, &["expired"]);
}

#[tokio::test]
async fn what_cannot_be_recorded_is_refused_with_the_remedy() {
    let server = Server::start(Db::Sqlite).await;
    for (line, remedy) in [("max_size = '1 GiB'", "64 MiB"), ("keep = '90d'", "30 days"), ("kep = '1d'", "`keep`")] {
        let refused = server.upload("probe", guests::component("probe"), &format!("[recording]\n{line}")).await;
        refused.assert_problem(400, &[remedy]);
    }
    server.declare("outside").await;
    let id = server.enqueue("outside", "", &json!({})).await;
    client(&server, &["jobs", "cancel", &id]).await.assert(0, &[]);
    client(&server, &["jobs", "retry", "--record", &id]).await.assert(1, &["outside processes", "task handler"]);
    client(&server, &["jobs", "retry", "--record", "--all"]).await.assert(2, &["--record"]);
}
