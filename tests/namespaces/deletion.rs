//! Deleting a namespace or a worker, whatever becomes of the node that began it.

use rustix::process::Signal;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use wharfie_model::{
    change::{Change, Definitions},
    definition::{Kind, Revision},
};
use wharfie_store::{Clock, Location, NodeProfile, Store};

use super::*;
use crate::support::postgres;

on_both_stores!(
    a_deleted_namespace_leaves_nothing_even_after_a_crash_and_takes_nothing_of_others,
    a_forced_deletion_of_a_worker_is_finished_by_the_next_start,
);

/// How many rows each table has, apart from what the server notes for the operator.
async fn rows(site: &Site) -> Vec<(&'static str, i64)> {
    let tables = [
        "jobs",
        "pending",
        "finished",
        "attempts",
        "tags",
        "counts",
        "artifacts",
        "blobs",
        "blob_hints",
        "recordings",
        "holdings",
        "documents WHERE body IS NOT NULL",
        "state WHERE substr(path, 1, 9) <> CAST('default/.' AS BYTES)",
    ];
    let mut rows = Vec::new();
    for table in tables {
        let sql = format!("SELECT count(*) FROM {table}");
        let count = match &site.database {
            Some(url) => postgres::psql(url, &sql.replace("BYTES", "BYTEA")).parse().unwrap(),
            None => {
                let url = format!("sqlite://{}?mode=ro", site.data().join("wharfie.db").display());
                let mut database = SqliteConnection::connect(&url).await.unwrap();
                sqlx::query_scalar(AssertSqlSafe(sql.replace("BYTES", "BLOB"))).fetch_one(&mut database).await.unwrap()
            }
        };
        rows.push((table, count));
    }
    rows
}

async fn a_deleted_namespace_leaves_nothing_even_after_a_crash_and_takes_nothing_of_others(db: Db) {
    let server = Server::start(db).await;
    let site = server.site.clone();
    // Its name starts with the other's, and they share a component and a manifest.
    let neighbour = server.namespace("acme0", json!({})).await;
    neighbour.upload("shared", tiny("shared", ""), "").await.json(201);
    neighbour.put("/v1/workers/shared/state/kept", &json!(1)).await;
    let kept = neighbour.enqueue("shared", "?delay=1h&unique=u&tag=t", &json!({})).await;
    let (rows_before, compiled_before) = (rows(&site).await, compiled(&site));

    let acme = server.namespace("acme", json!({})).await;
    acme.upload("shared", tiny("shared", ""), "").await.json(201);
    acme.deploy("probe", "probe", "").await;
    acme.set_secret("KEY", "value").await;
    acme.put("/v1/connections/one", &json!({"worker": "probe"})).await.json(200);
    let token = acme.post("/v1/tokens", &json!({"name": "t", "actions": ["admin"]})).await.json(201)["token"].take();
    let tenant = Api { token: token.as_str().unwrap().into(), ..acme.clone() };
    let blob = acme.send_body(Method::POST, "/v1/blobs", "bytes").await.json(201)["id"].take();
    let link = format!("/v1/blobs/{}/links", blob.as_str().unwrap());
    let link = acme.send(Method::POST, &link).await.json(201)["path"].take();
    let download = |server: &Server| Reply::to(server.client.get(format!("{}{}", server.url, link.as_str().unwrap())));
    assert_eq!(download(&server).await.bytes, "bytes");
    acme.probe(json!([{"set": {"key": "held", "value": blob}}, {"log": "a line"}])).await;
    let dead = acme.run("probe", &json!({"then": {"fatal": "no"}})).await["id"].take();
    let running = acme.under_way(json!([{"await_key": "never"}])).await;
    acme.declare("outside").await;
    let keyed = (0..600).map(|n| json!({"payload": blob, "key": format!("k{}", n % 300), "tags": ["t"]}));
    acme.post("/v1/queues/outside/jobs/batch", &keyed.collect()).await.json(202);
    acme.send(Method::POST, "/v1/queues/outside/leases?duration=1h").await.json(200);
    let repeated =
        |api: &Api| Reply::to(api.request(Method::POST, "/v1/queues/outside/jobs").header("idempotency-key", "k"));
    let first = repeated(&acme).await.json(202)["id"].take();

    assert_eq!(server.delete("/v1/namespaces/acme").await.json(202)["status"], "deleting");
    assert_eq!(tenant.send(Method::GET, "/v1/workers").await.status, 401);
    acme.send(Method::GET, "/v1/workers").await.assert_problem(404, &["no namespace"]);
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    let is_gone = async || (server.send(Method::GET, "/v1/namespaces/acme").await.status == 404).then_some(());
    eventually("the namespace is gone", is_gone).await;

    assert_eq!(rows(&site).await, rows_before);
    let blobs = site.blobs().join("acme");
    assert_eq!(std::fs::read_dir(blobs).into_iter().flatten().count(), 0);
    eventually("its code is gone", async || (compiled(&site) == compiled_before - 1).then_some(())).await;
    let neighbour = server.within("acme0");
    assert_eq!(neighbour.state("shared", "kept").await, Some(json!(1)));
    assert_eq!(neighbour.job(&kept).await["state"], "scheduled");

    let acme = server.namespace("acme", json!({})).await;
    for noun in ["workers", "queues", "secrets", "connections", "tokens", "jobs"] {
        assert_eq!(acme.get(&format!("/v1/{noun}")).await[noun], json!([]), "{noun}");
    }
    for id in [dead.as_str().unwrap(), &running] {
        assert_eq!(acme.send(Method::GET, &format!("/v1/jobs/{id}")).await.status, 404);
    }
    assert_eq!(download(&server).await.status, 404);
    assert_eq!(Api { token: tenant.token, ..acme.clone() }.send(Method::GET, "/v1/workers").await.status, 401);
    acme.declare("outside").await;
    assert_ne!(repeated(&acme).await.json(202)["id"], first);
}

async fn a_forced_deletion_of_a_worker_is_finished_by_the_next_start(db: Db) {
    let site = Site::bare(db.new_database());
    let server = site.start(&[]).await;
    server.upload("gone", tiny("gone", ""), "").await.json(201);
    server.put("/v1/workers/gone/state/key", &json!(1)).await;
    let id = server.enqueue("gone", "?delay=1h", &json!({})).await;
    server.stop(Signal::TERM).await;

    // As if a node had committed the deletion, and stopped before it could cancel a job.
    let location = site.database.clone().map_or(Location::Sqlite(site.data().join("wharfie.db")), Location::Postgres);
    let store = Store::open(&location, NodeProfile::default(), Clock::default()).await.unwrap();
    let (based_on, mut documents) = store.documents_since(Revision::default()).await.unwrap();
    documents.retain(|document| *document.name == *"gone");
    for document in &mut documents {
        let mut body: Value = serde_json::from_slice(document.body.as_ref().unwrap()).unwrap();
        body["deleted_worker"] = json!(["gone", store.now()]);
        document.body = (document.kind == Kind::Queue).then(|| body.to_string().into());
    }
    let (require_drained, removed_artifacts, removed_queues, effects) = Default::default();
    let edit = Definitions { based_on, documents, require_drained, removed_artifacts, removed_queues, effects };
    store.commit(Change::Define(Box::new(edit))).await.unwrap().unwrap();
    store.close().await;

    let server = site.start(&[]).await;
    assert_eq!(server.ended(&id).await["state"], "cancelled");
    eventually("its state is gone", async || rows(&site).await.last().filter(|(_, count)| *count == 0).map(drop)).await;
}
