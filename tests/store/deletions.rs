//! What is left of deleted definitions and namespaces.

use rustix::process::Signal;
use serde_json::json;
use wharfie_model::{
    change::Definitions,
    definition::{Document, Kind, Revision},
    quota::{Allowance, Held, Tenancy, Tenant},
};

use super::*;
use crate::support::Server;

on_both_stores!(a_deleted_document_leaves_no_row_in_the_end, a_slow_nodes_jobs_do_not_count_for_a_namespaces_successor);

/// Deletes the secret `name`, and then so many others that the store no longer tells of it.
async fn delete_and_forget(store: &Store, name: &str) {
    let first = store.revision().await.unwrap().0;
    for number in 0..=Revision::DELETIONS_KEPT {
        let name = if number == 0 { name.into() } else { format!("other-{number}") }.parse().unwrap();
        let documents = vec![Document { kind: Kind::Secret, namespace: Name::default_namespace(), name, body: None }];
        let (require_drained, removed_artifacts, removed_queues, effects) = Default::default();
        let edit = Definitions {
            based_on: Revision(first + number),
            documents,
            require_drained,
            removed_artifacts,
            removed_queues,
            effects,
        };
        store.commit(Change::Define(Box::new(edit))).await.unwrap().unwrap();
    }
}

async fn a_deleted_document_leaves_no_row_in_the_end(db: Db) {
    let store = TestStore::open(db).await;
    delete_and_forget(&store, "GONE").await;
    let (_, rows) = store.documents_since(Revision::default()).await.unwrap();
    assert_eq!(rows.len() as i64, Revision::DELETIONS_KEPT);
    assert!(rows.iter().all(|row| *row.name != *"GONE"));
}

#[tokio::test]
async fn a_node_that_slept_through_a_forgotten_deletion_still_learns_of_it() {
    if !postgres::is_installed() {
        return;
    }
    let server = Server::start(Db::Postgres).await;
    for name in ["GONE", "KEPT"] {
        server.set_secret(name, "a value").await;
    }
    let location = Location::Postgres(server.site.database.clone().unwrap());
    let store = Store::open(&location, NodeProfile::default(), Clock::default()).await.unwrap();
    server.freeze();
    delete_and_forget(&store, "GONE").await;
    server.signal(Signal::CONT);

    let listed = crate::support::eventually("the node answers", async || {
        Some(server.send(reqwest::Method::GET, "/v1/secrets").await).filter(|reply| reply.status == 200)
    });
    let secrets = listed.await.json(200)["secrets"].take();
    assert_eq!((&secrets[0]["name"], &secrets[1]), (&json!("KEPT"), &json!(null)));
}

async fn a_slow_nodes_jobs_do_not_count_for_a_namespaces_successor(db: Db) {
    let (store, acme) = (TestStore::open(db).await, "acme".parse::<Name>().unwrap());
    let hear_of = |queue: QueueId, created_at: Time| {
        let allowance = Allowance { enqueue_rate: None, backlog: 100, storage: 1 << 20 };
        let mut tenancy = Tenancy::default();
        tenancy.queues.insert(queue, acme.clone());
        tenancy.tenants.insert(acme.clone(), Tenant { created_at, allowance, code_bytes: 0 });
        store.set_tenancy(tenancy);
    };
    let held = async || store.held(&[&acme]).await.unwrap()[&acme];
    hear_of(QUEUE, Time(1));
    store.enqueue(JobOptions::default()).await;
    assert_eq!(held().await.backlog, 1);

    hear_of(QueueId(QUEUE.0 + 1), Time(2));
    assert_eq!(held().await, Held::default());
}
