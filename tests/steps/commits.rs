//! What commits with a step, and when.

use std::sync::Arc;

use reqwest::Method;
use serde_json::json;
use tokio::sync::Semaphore;
use wharfie_model::life::FREE_CONFLICTS;

use super::{endings, number, put, result, serve, until_at_gate};
use crate::support::{Db, Reply, assert_mentions, eventually, upstream::MockUpstream};

#[tokio::test]
async fn a_step_sees_those_before_it_and_recalls_what_they_made() {
    let server = serve(Db::Sqlite, "").await;
    let script = json!([
        {"step": ["one", [{"increment": "n"}, "write_blob", "idempotency_key"]]},
        {"step": ["two", [{"increment": "n"}, {"add": "n"}, "idempotency_key"]]},
        {"steps": 300},
        {"fail_before_attempt": 2},
        {"get": "n"},
        "idempotency_key",
    ]);
    let id = server.enqueue("flows", "", &script).await;
    let outputs = result(&server, &id).await;
    assert_eq!([&outputs[0][0], &outputs[1][0], &outputs[4]], [1, 2, 3]);
    assert_eq!(endings(&server, &id).await, ["failed", "done"]);
    let blob = server.request(Method::GET, &format!("/v1/blobs/{}", outputs[0][1].as_str().unwrap()));
    assert_eq!(Reply::to(blob).await.status, 200);
    let (one, two, job) = (&outputs[0][2], &outputs[1][2], &outputs[5]);
    assert!(one != two && one != job && two != job, "{outputs}");
}

#[tokio::test]
async fn a_stale_read_reruns_only_what_rests_on_it() {
    let server = serve(Db::Sqlite, "").await;
    let start = async |name: &str, first, second| {
        let script = json!([first, {"step": ["first", [{"add": name}]]}, {"step": ["second", second]}]);
        let id = server.enqueue("flows", "", &script).await;
        until_at_gate(&server, &id, "changed").await;
        eventually("the first step has committed", async || (number(&server, name).await == 1).then_some(())).await;
        id
    };
    let (read, gate) = (json!({"get": "source"}), json!({"gate": "changed"}));
    let outside = start("outside", read.clone(), json!([gate, {"copy": "a"}])).await;
    let inside = start("inside", json!({"echo": 0}), json!([read, gate, {"copy": "b"}])).await;
    let earlier = start("earlier", json!({"step": ["read", [read]]}), json!([gate, {"add": "c"}])).await;
    put(&server, "source", 7).await;
    put(&server, "changed", 1).await;

    for (id, expected) in [(outside, &["conflict", "done"][..]), (inside, &["conflict", "done"]), (earlier, &["done"])]
    {
        result(&server, &id).await;
        assert_eq!(endings(&server, &id).await, expected);
    }
    for (key, value) in [("a", 7), ("b", 7), ("c", 1), ("outside", 1), ("inside", 1), ("earlier", 1)] {
        assert_eq!(number(&server, key).await, value, "{key}");
    }
}

#[tokio::test]
async fn conflicts_in_different_steps_do_not_add_up_to_a_failure() {
    let server = serve(Db::Sqlite, "[queues.single]\nretry = { attempts = 1 }").await;
    let (key, last) = (|kind: &str, n: u32| format!("{kind}-{n:02}"), FREE_CONFLICTS + 2);
    let step = |n| {
        let body = json!([{"get": key("source", n)}, {"gate": key("gate", n)}, {"copy": key("copy", n)}]);
        json!({"step": [key("step", n), body]})
    };
    let id = server.enqueue("single", "", &json!(Vec::from_iter((0..=last).map(step)))).await;
    // A step is held before it commits, so by then the next has read its source.
    for n in 0..=last {
        put(&server, &key("source", n), 7).await;
        put(&server, &key("gate", n), 1).await;
        let copy = key("copy", n);
        let has_copied = async || (server.state("flows", &copy).await == Some(json!(7))).then_some(());
        eventually("the step has committed", has_copied).await;
    }
    result(&server, &id).await;
}

#[tokio::test]
async fn steps_commit_before_the_next_call_and_no_conflict_repeats_a_finished_call() {
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let api = MockUpstream::start(move |_| {
        let held = held.clone();
        async move { drop(held.acquire().await) }
    });
    let api = api.await;
    let server = serve(Db::Sqlite, &format!("[upstreams.api]\nurl = '{}'", api.url)).await;
    let script = json!([
        {"step": ["reserve", [{"increment": "reserved"}]]},
        {"step": ["charge", [{"post": "/charge"}, {"add": "charged"}]]},
        {"step": ["note", [{"get": "source"}, {"gate": "changed"}, {"copy": "copy"}]]},
    ]);
    let id = server.enqueue("flows", "", &script).await;
    eventually("the call has arrived", async || api.requests().pop()).await;
    assert_eq!(number(&server, "reserved").await, 1);
    gate.add_permits(1);
    until_at_gate(&server, &id, "changed").await;
    assert_eq!(number(&server, "charged").await, 1);

    put(&server, "source", 7).await;
    put(&server, "changed", 1).await;
    assert_eq!(result(&server, &id).await[2][0], 7);
    assert_eq!(api.requests().len(), 1);
}

#[tokio::test]
async fn a_misused_step_is_told_its_cause_and_its_remedy() {
    let server = serve(Db::Sqlite, "[hooks.ask]\nverify = 'none'\nreply = true").await;
    let step = |name: &str, body| json!({"step": [name, body]});
    for (script, parts) in [
        (json!([step("a", json!([])), {"sleep": ["a", 0]}]), &["two steps", "\"a\"", "its own name"][..]),
        (json!([step("a", json!([step("b", json!([]))]))]), &["\"b\"", "inside step \"a\"", "before or after"]),
        (json!([step("", json!([]))]), &["step's name", "empty"]),
        (json!([{"steps": 1_000_000}]), &["limit of", "steps", "`again`"]),
    ] {
        let job = server.run("flows", &script).await;
        assert_eq!(job["state"], "dead", "{job}");
        assert_mentions(&job["error"], parts);
    }

    assert_eq!(server.post("/hooks/flows/ask", &json!([{"add": "asked"}, step("a", json!([]))])).await.status, 500);
    assert_eq!(number(&server, "asked").await, 0);
    let hook = server.get("/v1/workers/flows/hooks/ask/events").await;
    assert_mentions(&hook.to_string().into(), &["reply hook", "enqueue"]);
}
