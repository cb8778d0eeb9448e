//! What a namespace holds is counted, and so is whose a blob is.

use rustix::process::Signal;

use super::*;

on_both_stores!(all_that_is_stored_counts_until_it_is_deleted, a_blob_is_held_only_by_its_own_namespace);

async fn all_that_is_stored_counts_until_it_is_deleted(db: Db) {
    let site = crate::steps::site(db).await;
    let server = site.start(&[]).await;
    let acme = acme(&server, json!({})).await;
    assert_eq!(held(&server).await, (0, 0));
    acme.deploy("probe", "probe", "[recording]\n").await;
    acme.deploy("flows", "flow", "[queues.flows]\n[queues.children]\n").await;
    let code = ["probe", "flow"].map(|guest| crate::support::guests::component(guest).len() as u64).iter().sum::<u64>();
    let (_, empty) = held(&server).await;
    assert!((code..code + KIB).contains(&empty), "{code} {empty}");

    // On PostgreSQL a second node makes half of the changes.
    let other = if db == Db::Postgres { Some(site.start(&[]).await) } else { None };
    let second = other.as_ref().unwrap_or(&server).within("acme");
    let (big, mut before) = (filler(10 * KIB), empty);
    let mut grew_by = async |copies: i64, what: &str| {
        let (_, now) = held(&server).await;
        let surplus = now.cast_signed() - before.cast_signed() - copies * big.len() as i64;
        assert!((-512..4_096).contains(&surplus), "{what}: from {before} to {now}");
        before = now;
    };
    let waiting = acme.enqueue("out", "?unique=one", &json!(big)).await;
    grew_by(1, "a payload").await;
    second.enqueue("out", "?unique=one&replace=true", &json!(big.repeat(3))).await;
    grew_by(2, "a replaced payload").await;
    second.post(&format!("/v1/jobs/{waiting}/signals/early"), &json!(big)).await.json(202);
    grew_by(1, "a signal").await;
    second.probe(json!([{"result_bytes": big.len()}])).await;
    grew_by(1, "a result").await;
    acme.probe(json!([{ "log": big }, {"again_until": {"count": 2, "delay_ms": 0}}])).await;
    grew_by(3, "a payload and two logs").await;
    let failing = json!({"steps": [{ "echo": big }], "then": {"fatal": "no"}});
    let dead = text(&acme.run("probe", &failing).await["id"]);
    let recorded = held(&server).await.1;
    assert!(recorded > empty + 9 * big.len() as u64);
    second.post(&format!("/v1/jobs/{dead}/retry"), &json!({})).await.json(200);
    acme.ended(&dead).await;
    assert_eq!(acme.delete(&format!("/v1/jobs/{dead}")).await.status, 204);
    grew_by(0, "a dead job with its recording, deleted").await;
    let flow = json!([{"call": ["child", "children", [{"step": ["inner", [{ "echo": big }]]}]]}]);
    assert_eq!(second.run("flows", &flow).await["state"], "done");
    grew_by(6, "two payloads, a step, a child's end and two results").await;
    for (api, copies, change) in [(&acme, 3, 3), (&second, 1, -2)] {
        assert_eq!(api.send_body(Method::PUT, "/v1/workers/probe/state/key", big.repeat(copies)).await.status, 204);
        grew_by(change, "a state value").await;
    }
    let blob = second.send_body(Method::POST, "/v1/blobs", big.clone()).await.json(201)["id"].take();
    grew_by(1, "a blob").await;
    acme.post("/v1/queues/out/jobs/batch?then=out", &batch(2)).await.json(202);

    let full = held(&server).await;
    assert_eq!(full.0, 4);
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    let acme = server.within("acme");
    assert_eq!(held(&server).await, full);

    assert_eq!(acme.send_body(Method::PUT, "/v1/workers/probe/state/brief?ttl=1ms", big).await.status, 204);
    // Cancelling the batch's members may release its sequel behind the walk.
    for action in ["cancel?all=true", "cancel?all=true", "delete?state=cancelled", "delete?state=done"] {
        acme.post(&format!("/v1/jobs/{action}"), &json!({})).await.json(200);
    }
    for path in [&*format!("/v1/blobs/{}", text(&blob)), "/v1/workers/probe", "/v1/workers/flows"] {
        assert_eq!(acme.delete(path).await.status, 204, "{path}");
    }
    assert_eq!(held(&server).await, (0, 0));

    // A count that had fallen below zero would read as zero too.
    acme.enqueue("out", "", &json!(12_345)).await;
    assert_eq!(held(&server).await, (1, wharfie_model::quota::ENTRY_BYTES + 5));
}

async fn a_blob_is_held_only_by_its_own_namespace(db: Db) {
    let server = Server::start(db).await;
    let (acme, default) = (acme(&server, json!({})).await, server.within("default"));
    default.declare("out").await;
    for (owner, stranger) in [(&acme, &default), (&default, &acme)] {
        stranger.deploy("hello", "hello", "").await;
        let id = owner.send_body(Method::POST, "/v1/blobs", "bytes").await.json(201)["id"].take();
        stranger.enqueue("out", "", &id).await;
        assert_eq!(stranger.send_body(Method::PUT, "/v1/workers/hello/state/key", text(&id)).await.status, 204);
        let (own, path) = (owner.enqueue("out", "?tag=own", &id).await, format!("/v1/blobs/{}", text(&id)));
        owner.delete(&path).await.assert_problem(409, &[&own]);
        owner.post("/v1/queues/out/purge?tag=own", &json!({})).await.json(200);
        assert_eq!(owner.delete(&path).await.status, 204);
    }
}
