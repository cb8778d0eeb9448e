//! Changing part of what an operator has set on a queue.

use futures_util::future::join_all;

use super::*;
use crate::support::Db;

on_both_stores!(patches_that_are_made_at_once_all_stand);

async fn patches_that_are_made_at_once_all_stand(db: Db) {
    let server = Server::start(db).await;
    configure(&server, "out", json!({"rate": "5/s", "hold_key": true})).await.json(200);
    let patches = [
        json!({"concurrency": 3}),
        json!({"retry": {"attempts": 2}}),
        json!({"retry": {"jitter": false}}),
        json!({"rate": null}),
    ];
    for reply in join_all(patches.iter().map(|patch| server.patch("/v1/queues/out", patch))).await {
        reply.json(200);
    }
    let all = json!({"concurrency": 3, "hold_key": true, "retry": {"attempts": 2, "jitter": false}});
    assert_eq!(server.get("/v1/queues/out").await["overrides"], all);

    server.patch("/v1/queues/out", &json!({"concurency": 4})).await.json(400);
    server.patch("/v1/queues/otu", &json!({"concurrency": 4})).await.json(404);
    assert_eq!(server.get("/v1/queues/out").await["overrides"], all);
}
