//! Many clients at once, and on PostgreSQL two nodes.

use futures_util::future::join_all;

use super::*;

on_both_stores!(each_payload_goes_to_exactly_one_of_32_clients, quotas_and_the_limit_on_zones_are_exact);

const CLIENTS: usize = 32;

async fn nodes(db: Db, arguments: &[&str]) -> Vec<Server> {
    let site = Site::new(db).await;
    let mut nodes = vec![start(&site, arguments).await];
    if db == Db::Postgres {
        nodes.push(start(&Site::on(site.database.clone()).await, arguments).await);
    }
    nodes
}

/// Has every client do `work` at once, spread over the nodes.
async fn crowd<T>(nodes: &[Server], work: impl AsyncFn(&Server, usize) -> T) -> Vec<T> {
    join_all((0..CLIENTS).map(|client| work(&nodes[client % nodes.len()], client))).await
}

async fn each_payload_goes_to_exactly_one_of_32_clients(db: Db) {
    const EACH: usize = 32;
    let nodes = nodes(db, &[]).await;
    let place = |client: usize| if client % 4 < 2 { "z" } else { "z?recipient=ada" };
    set_metrics(&nodes[0], "z", json!({"MaxPayloadCount": CLIENTS * EACH})).await;
    crowd(&nodes, async |node, client| {
        for number in client * EACH..(client + 1) * EACH {
            drop_off(node, place(client), &number.to_string()).await;
        }
    })
    .await;

    let taken = crowd(&nodes, async |node, client| {
        let numbers = Vec::from_iter(pick_up_all(node, place(client)).await.iter().map(|text| text.parse().unwrap()));
        // What one client dropped off in order, another never gets out of order.
        for sender in 0..CLIENTS {
            assert!(numbers.iter().filter(|number: &&usize| **number / EACH == sender).is_sorted());
        }
        assert!(numbers.iter().all(|number| place(number / EACH) == place(client)));
        numbers
    });
    let mut taken = taken.await.concat();
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..CLIENTS * EACH));
    assert_eq!(holds(&nodes[0], "z").await, json!([0, 0]));
    assert!(nodes[0].all_jobs("queue=dropzone.zone-1").await.is_empty());
}

async fn quotas_and_the_limit_on_zones_are_exact(db: Db) {
    let nodes = nodes(db, &["--dropzone-max-zones", "4"]).await;
    let (first, last) = (&nodes[0], nodes.last().unwrap());
    let accepted = async |path: fn(usize) -> String| {
        let statuses = crowd(&nodes, async |node, client| post(node, &path(client), "four").await.status).await;
        assert!(statuses.iter().all(|status| [201, 429].contains(status)), "{statuses:?}");
        statuses.iter().filter(|status| **status == 201).count()
    };
    assert_eq!(accepted(|_| "payload/dropoff/z".into()).await, CLIENTS);
    // Each node has to learn of these changes by itself.
    set_metrics(first, "z", json!({"MaxPayloadCount": CLIENTS + 7, "MaxReferencesCount": 5})).await;
    assert_eq!(accepted(|_| "payload/dropoff/z".into()).await, 7);
    assert_eq!(accepted(|client| format!("reference/set/z/{client}")).await, 5);
    assert_eq!(get(last, "clear/z").await.status, 200);
    set_metrics(last, "sized", json!({"MaxPayloadSize": 4 * 9 + 3})).await;
    assert_eq!(accepted(|_| "payload/dropoff/sized".into()).await, 9);
    assert_eq!(pick_up(first, "z").await, None);
    assert_eq!(accepted(|_| "reference/set/z/same".into()).await, CLIENTS);
    assert_eq!(statistics(last, "z", ["ReferenceCount", "ReferenceSize"]).await, json!([1, 4]));
    assert_eq!(accepted(|client| format!("payload/dropoff/zone{client}")).await, 2);
    assert_eq!(holds(first, "sized").await, json!([9, 36]));
}
