//! What comes from outside is refused at a ceiling, whichever way it comes.

use super::*;
use crate::support::guests;

on_both_stores!(a_backlog_fills_to_its_ceiling_exactly, full_storage_refuses_every_way_in_but_no_way_out);

const JOBS: &str = "/v1/queues/out/jobs";
const BATCH: &str = "/v1/queues/out/jobs/batch";

async fn a_backlog_fills_to_its_ceiling_exactly(db: Db) {
    let server = Server::start(db).await;
    let acme = acme(&server, json!({"backlog": 10})).await;
    let cancelled = acme.enqueue("out", "", &json!(0)).await;
    acme.post(&format!("/v1/jobs/{cancelled}/cancel"), &json!({})).await.json(200);
    let first = acme.post_once(JOBS, "first", &json!(1)).await.json(202);
    let twin = acme.enqueue("out", "?unique=one", &json!(2)).await;

    acme.post(BATCH, &batch(11)).await.assert_problem(403, &["11 job", "never fit", "`backlog` quota of 10"]);
    assert_refused(&acme.post(BATCH, &batch(9)).await, &["has 2 unfinished", "9 more", "`backlog` quota of 10"]);
    let payload = json!(3);
    let replies = futures_util::future::join_all((0..30).map(|_| acme.post(JOBS, &payload))).await;
    let with_status = |status| replies.iter().filter(|reply| reply.status == status).count();
    assert_eq!((with_status(202), with_status(429), held(&server).await.0), (8, 22, 10));
    assert_refused(&acme.post(&format!("/v1/jobs/{cancelled}/retry"), &json!({})).await, &["`backlog`"]);

    assert_eq!(acme.post_once(JOBS, "first", &json!(1)).await.json(202)["id"], first["id"]);
    assert_eq!(acme.enqueue("out", "?unique=one", &json!(4)).await, twin);
    acme.post(&format!("/v1/jobs/{twin}/cancel"), &json!({})).await.json(200);
    acme.enqueue("out", "", &json!(5)).await;
}

#[tokio::test]
async fn a_rate_says_when_to_come_back_and_what_can_never_pass() {
    let server = Server::start(Db::Sqlite).await;
    let acme = acme(&server, json!({"enqueue_rate": "5/h"})).await;
    acme.post(BATCH, &batch(6)).await.assert_problem(403, &["6 jobs", "`enqueue_rate` quota of 5/h", "at most 5"]);
    let first = acme.post_once(BATCH, "first", &batch(5)).await.json(202);
    let refused = acme.post(JOBS, &json!(1)).await;
    assert_refused(&refused, &["1 more", "`enqueue_rate` quota of 5/h"]);
    assert!((300..=720).contains(&refused.headers["retry-after"].to_str().unwrap().parse::<u64>().unwrap()));
    assert_eq!(acme.post_once(BATCH, "first", &batch(5)).await.json(202)["ids"], first["ids"]);

    // A new rate owes nothing to the old, and the command line keeps to it.
    server.namespace("acme", json!({"enqueue_rate": "4/200ms"})).await;
    std::fs::write(server.site.home().join("jobs.ndjson"), "1\n".repeat(12)).unwrap();
    server.cli("--namespace acme enqueue out --batch-size 4 --file jobs.ndjson").await.text();
    assert_eq!(held(&server).await.0, 17);
}

async fn full_storage_refuses_every_way_in_but_no_way_out(db: Db) {
    let server = Server::start(db).await;
    let acme = acme(&server, json!({})).await;
    let manifest = format!("{HOOKS}[schedules.yearly]\ncron = '0 0 1 1 *'\nqueue = 'probe'\n");
    acme.deploy("probe", "probe", &manifest).await;
    let (key, leased) = ("/v1/workers/probe/state/big", acme.enqueue("out", "", &json!(1)).await);
    let lease = acme.post("/v1/queues/out/leases?duration=10m", &json!({})).await.json(200)["leases"][0].take();
    let link = acme.post("/v1/blobs/uploads", &json!({})).await.json(201)["path"].take();
    assert_eq!(acme.send_body(Method::PUT, key, filler(64 * KIB)).await.status, 204);
    let ceiling = leave_room(&server, 0).await;

    let streamed = || reqwest::Body::wrap_stream(futures_util::stream::iter([Ok::<_, std::io::Error>("bytes")]));
    let quota = ["stores", "`storage` quota of", "delete"];
    for (method, path) in [
        (Method::POST, JOBS),
        (Method::PUT, "/v1/workers/probe/state/new"),
        (Method::POST, &*format!("/v1/jobs/{leased}/signals/go")),
        (Method::POST, "/v1/workers/probe/schedules/yearly/run"),
        (Method::POST, "/v1/blobs"),
        (Method::POST, "/v1/blobs/uploads"),
    ] {
        assert_refused(&acme.send_body(method, path, "1").await, &quota);
    }
    assert_refused(&acme.post(&format!("{BATCH}?then=out"), &batch(2)).await, &quota);
    assert_refused(&acme.upload("probe", guests::component("probe"), HOOKS).await, &quota);
    assert_eq!(acme.upload("probe", guests::component("probe"), &manifest).await.status, 200);
    let script = json!({"steps": [{"set": {"key": "new", "value": 1}}]});
    for hook in ["inbox", "web"] {
        assert_refused_discreetly(&acme.post(&format!("/hooks/probe/{hook}"), &script).await);
    }
    for body in ["bytes".into(), streamed()] {
        assert_refused_discreetly(&server.send_body(Method::PUT, &text(&link), body).await);
    }
    acme.send_body(Method::POST, JOBS, filler(ceiling + 1)).await.assert_problem(403, &["never fit", "`storage`"]);
    assert_eq!(held(&server).await, (1, ceiling));

    let path = format!("/v1/leases/{}/complete", text(&lease["token"]));
    assert!(acme.post(&path, &json!(filler(8 * KIB))).await.status < 300);
    assert_eq!(acme.job(&leased).await["state"], "done");
    assert_eq!(acme.delete(key).await.status, 204);
    assert_eq!(server.send_body(Method::PUT, &text(&link), streamed()).await.json(201)["size"], 5);
    assert_refused(&acme.send_body(Method::POST, "/v1/blobs", filler(64 * KIB)).await, &quota);
}

#[tokio::test]
async fn ticks_that_find_no_room_are_made_once_there_is_even_if_they_never_fit_together() {
    let server = Server::start(Db::Sqlite).await;
    let acme = acme(&server, json!({"backlog": 1})).await;
    let blocker = acme.enqueue("out", "", &json!(1)).await;
    let schedule = "[schedules.often]\nevery = '1s'\nmissed = 'all'\nqueue = 'hello'\npayload = { name = 'Ada' }\n";
    acme.deploy("hello", "hello", &format!("{schedule}overlap = 'allow'\n")).await;
    let refusals = || server.log().matches("`backlog` quota").count();
    eventually("several ticks are refused", async || (refusals() >= 3).then_some(())).await;
    assert_eq!(acme.all_jobs("queue=hello").await.len(), 0);
    acme.post(&format!("/v1/jobs/{blocker}/cancel"), &json!({})).await.json(200);
    eventually("ticks are made", async || (acme.count("hello", "done").await > 1).then_some(())).await;
}

#[tokio::test]
async fn a_bulk_retry_that_a_quota_stops_says_how_far_it_came_and_so_does_the_audit_log() {
    let server = Server::start(Db::Sqlite).await;
    let acme = server.namespace("acme", json!({"backlog": 1})).await;
    for queue in ["one", "two"] {
        acme.declare(queue).await;
        let id = acme.enqueue(queue, "", &json!({})).await;
        acme.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await.json(200);
    }
    let parts = ["stopped after 1 job(s)", "`backlog`"];
    acme.send(Method::POST, "/v1/jobs/retry?state=cancelled").await.assert_problem(429, &parts);
    assert_mentions(&acme.get("/v1/audit?action=jobs.retry").await["entries"][0]["detail"]["outcome"], &parts);
}
