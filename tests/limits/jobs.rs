//! Jobs, and the requests that bring and take them.

use futures_util::stream;
use reqwest::{Body, Method};
use serde_json::{Map, Value, json};

use super::{
    rig::{Rig, taken, verdict, xs},
    trial::{Trial, Verdict, refused},
};
use crate::support::{Reply, eventually, text};

const JOBS: &str = "/v1/queues/sink/jobs";
const BATCH: &str = "/v1/queues/sink/jobs/batch";
const LABEL: &str = "A `key`, a `unique` or a tag";

pub fn trials() -> Vec<Trial> {
    vec![
        refused("A payload", "the payload", async |rig, n| taken(rig.bytes(&format!("{JOBS}?delay=1h"), n)).await),
        refused("A payload", "the payload", async |rig, n| {
            let of_unknown_length = Body::wrap_stream(stream::iter([std::io::Result::Ok(vec![b'x'; n])]));
            taken(rig.bytes(&format!("{JOBS}?delay=1h"), 0).body(of_unknown_length)).await
        })
        .costly(),
        refused("A payload", "the body", async |rig, n| taken(rig.bytes("/hooks/brink/inbound", n)).await).costly(),
        refused("A payload", "the payload", async |rig, n| rig.order("payload", n).await).costly(),
        refused("A payload that has an input schema", "schema", async |rig, n| {
            let job = rig.send_body(Method::POST, "/v1/queues/checked/jobs", format!("\"{}\"", xs(n - 2))).await;
            rig.ending(&text(&job.json(202)["id"])).await
        })
        .costly(),
        refused("A result", "the result", async |rig, n| rig.order("result", n).await),
        refused("A result", "the result", async |rig, n| {
            rig.declare("lent").await;
            rig.enqueue("lent", "", &json!({})).await;
            let leases = rig.send(Method::POST, "/v1/queues/lent/leases?wait=1m").await.json(200);
            taken(rig.bytes(&format!("/v1/leases/{}/complete", text(&leases["leases"][0]["token"])), n)).await
        })
        .costly(),
        refused("A content type", "content type", async |rig, n| {
            taken(rig.request(Method::POST, JOBS).header("content-type", format!("a/{}", xs(n - 2))).body("1")).await
        }),
        refused("A job's headers", "headers", async |rig, n| {
            taken(rig.bytes(JOBS, 1).header("wharfie-header-h", xs(n - 1))).await
        }),
        refused("A job's headers", "headers", async |rig, n| rig.order("headers", n).await),
        refused(LABEL, "`key`", async |rig, n| with_query(rig, format!("key={}", xs(n))).await),
        refused(LABEL, "`unique`", async |rig, n| with_query(rig, format!("unique={}", xs(n))).await),
        refused(LABEL, "a tag", async |rig, n| with_query(rig, format!("tag={}", xs(n))).await),
        refused(LABEL, "`key`", async |rig, n| rig.order("key", n).await),
        refused("An `Idempotency-Key`", "Idempotency-Key", async |rig, n| {
            verdict(&rig.post_once(JOBS, &xs(n), &json!({})).await)
        }),
        refused("Tags on a job", "tags", async |rig, n| {
            with_query(rig, Vec::from_iter((0..n).map(|tag| format!("tag={tag}"))).join("&")).await
        }),
        refused("Tags on a job", "tags", async |rig, n| rig.order("tags", n).await),
        refused("Jobs in a batch", "jobs", async |rig, n| batch(rig, "{\"payload\":1}\n".repeat(n)).await),
        refused("A batch", "the batch", async |rig, n| {
            let member = |size| format!("{{\"payload\":\"{}\"}}\n", xs(size - r#"{"payload":""} "#.len()));
            batch(rig, [n / 2, n - n / 2].map(member).concat()).await
        })
        .costly(),
        refused("Headers on one job of a batch", "headers", async |rig, n| batch(rig, with_headers(n)).await),
        refused("Headers and tags in a batch", "headers and tags", async |rig, n| {
            batch(rig, with_headers(1000).repeat(n / 1000) + &with_headers(n % 1000)).await
        })
        .costly(),
        refused("A signal", "the signal", async |rig, n| taken(rig.bytes(&signals(rig, "large").await, n)).await),
        refused("Signals kept for one job", "signals", async |rig, n| {
            let path = signals(rig, "many").await;
            rig.up_to(n, async |_| taken(rig.bytes(&path, 1)).await).await
        })
        .costly(),
        refused("`wait`", "wait", async |rig, n| {
            taken(rig.bytes(&format!("/v1/queues/brink/jobs?wait={n}s"), 1)).await
        }),
        refused("A page of a listing", "limit", async |rig, n| {
            verdict(&rig.send(Method::GET, &format!("/v1/workers?limit={n}")).await)
        }),
        refused("Leases in one request", "max", async |rig, n| lease(rig, format!("max={n}")).await),
        refused("A lease", "duration", async |rig, n| lease(rig, format!("duration={n}s")).await),
        refused("A request to a reply hook", "the body", async |rig, n| taken(rig.bytes("/hooks/brink/web", n)).await),
        refused("A reply hook's response", "response", reply_of),
    ]
}

async fn with_query(rig: &Rig, query: String) -> Verdict {
    taken(rig.bytes(&format!("{JOBS}?{query}"), 1)).await
}

async fn batch(rig: &Rig, lines: String) -> Verdict {
    verdict(&rig.send_body(Method::POST, BATCH, lines).await)
}

fn with_headers(count: usize) -> String {
    let headers = Map::from_iter((0..count).map(|name| (name.to_string(), Value::from(""))));
    format!("{}\n", json!({"payload": 1, "headers": headers}))
}

/// Where to send signals to the one job that goes by `name`, and takes none of them.
async fn signals(rig: &Rig, name: &str) -> String {
    let job = rig.post(&format!("/v1/queues/brink/jobs?delay=1h&unique={name}"), &json!({})).await;
    format!("/v1/jobs/{}/signals/go", text(&job.json(202)["id"]))
}

async fn lease(rig: &Rig, query: String) -> Verdict {
    rig.declare("empty").await;
    verdict(&rig.send(Method::POST, &format!("/v1/queues/empty/leases?{query}")).await)
}

/// Only the operator is told why a reply failed.
async fn reply_of(rig: &Rig, length: usize) -> Verdict {
    let reply = Reply::to(rig.request(Method::GET, &format!("/hooks/brink/web?bytes={length}"))).await;
    if reply.status == 200 {
        assert_eq!(reply.bytes.len(), length);
        return Ok(());
    }
    let events = "/v1/workers/brink/hooks/web/events?kind=failed";
    Err(eventually("it is noted", async || rig.get(events).await["events"][0]["reason"].as_str().map(str::to_owned))
        .await)
}
