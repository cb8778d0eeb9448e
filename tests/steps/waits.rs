//! Sleeps, signals and children, and the version that a flow goes on with.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{deploy, endings, number, result, serve, signal};
use crate::support::{Db, Site, assert_mentions, eventually, setting};

const DAY: u64 = 24 * 3_600_000;

on_both_stores!(waits_spend_no_attempt_and_repeat_no_effect, a_parent_resumes_once_with_its_childrens_counts);

async fn waits_spend_no_attempt_and_repeat_no_effect(db: Db) {
    let server = serve(db, "[queues.single]\nconcurrency = 1\nretry = { attempts = 1 }").await;
    let script = json!([
        {"add": "runs"},
        {"signal": ["go", DAY]},
        {"add": "runs"},
        {"sleep": ["nap", 100]},
        {"signal": ["early", DAY]},
        {"signal": ["never", 1]},
        // The child needs the queue's only slot.
        {"call": ["child", "single", [{"echo": "hi"}]]},
        {"try": {"call": ["doomed", "children", [{"fatal": "no stock"}]]}},
        {"try": {"call": ["denied", "elsewhere", []]}},
    ]);
    let id = server.enqueue("single", "", &script).await;
    server.until_state(&id, "waiting").await;
    assert_eq!(number(&server, "runs").await, 1);
    signal(&server, &id, "early", json!("kept")).await;
    let released = Instant::now();
    signal(&server, &id, "go", json!({"by": "Ada"})).await;

    let outputs = result(&server, &id).await;
    assert!(released.elapsed() >= Duration::from_millis(90));
    let expected = [json!({"by": "Ada"}), json!("kept"), json!(null), json!(["hi"])];
    assert_eq!([1, 4, 5, 6].map(|place| outputs[place].clone()), expected);
    assert_mentions(&outputs[7]["error"], &["is dead", "no stock"]);
    assert_mentions(&outputs[8]["error"], &["may not enqueue", "[allow]"]);
    assert_eq!(number(&server, "runs").await, 2);
}

async fn a_parent_resumes_once_with_its_childrens_counts(db: Db) {
    let done = setting::<u64>("TEST_CHILDREN", 300) - 2;
    let server = serve(db, "").await;
    let children = json!([[1, "children", [{"fatal": "bad"}], 0], [done, "children", [], 0], [1, "effects", [], DAY]]);
    let began = Instant::now();
    let id = server.enqueue("flows", "", &json!([{"fan_out": ["none", []]}, {"fan_out": ["all", children]}])).await;
    let late = eventually("the children exist", async || server.all_jobs("queue=effects").await.pop()).await;
    assert_eq!(server.drained("children").await["done"], done);
    assert_eq!(server.job(&id).await["state"], "waiting");
    server.post(&format!("/v1/jobs/{}/cancel", late["id"].as_str().unwrap()), &json!({})).await.json(200);

    let outputs = result(&server, &id).await;
    println!("{} children took {:?}", done + 2, began.elapsed());
    assert_eq!(outputs[0]["counts"], json!({"done": 0, "dead": 0, "cancelled": 0, "expired": 0}));
    assert_eq!(outputs[1]["counts"], json!({"done": done, "dead": 1, "cancelled": 1, "expired": 0}));
    assert_eq!(outputs[1]["results"], done);
    let failures = &outputs[1]["failures"];
    assert_eq!(failures[0], json!([0, "dead", "bad"]));
    assert_eq!((&failures[1][0], &failures[1][1]), (&json!(done + 1), &json!("cancelled")));
    assert_eq!(endings(&server, &id).await, ["parked", "parked", "done"], "one wait for each fan-out");
}

#[tokio::test]
async fn a_flow_stays_on_the_version_that_it_began_on() {
    let server = serve(Db::Sqlite, "[config]\nedition = 'first'").await;
    let id = server.enqueue("flows", "", &json!([{"signal": ["go", DAY]}, {"config": "edition"}])).await;
    server.until_state(&id, "waiting").await;
    server.deploy("flows", "hello", super::QUEUES).await;
    deploy(&server, "[config]\nedition = 'third'").await;
    assert_eq!(server.run("flows", &json!([{"config": "edition"}])).await["result"], json!(["third"]));
    server.deploy("flows", "counter", super::QUEUES).await;

    signal(&server, &id, "go", json!(1)).await;
    assert_eq!(result(&server, &id).await, json!([1, "first"]));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn sleeping_jobs_take_next_to_no_memory() {
    const BATCH: u64 = 500;
    let server = serve(Db::Sqlite, "").await;
    let mut asleep = 0;
    let mut put_to_sleep = async |jobs: u64| {
        for _ in 0..jobs / BATCH {
            server.enqueue_all("flows", (0..BATCH).map(|_| json!([{"sleep": ["long", DAY]}]))).await;
            asleep += BATCH;
            server.until_count("flows", "waiting", asleep).await;
        }
        server.memory("RssAnon")
    };
    // The first ones fill pools and caches that any job would.
    let before = put_to_sleep(2 * BATCH).await;
    let jobs = setting::<u64>("TEST_SLEEPERS", 2 * BATCH);
    let added = put_to_sleep(jobs).await.saturating_sub(before);
    println!("{jobs} sleeping jobs added {} KiB", added >> 10);
    assert!(added < 20 << 20, "{jobs} sleeping jobs added {added} bytes");
}

#[tokio::test]
async fn the_example_charges_an_approved_order_and_releases_a_declined_one() {
    let server = Site::bare(None).with_guest("order-flow").await.start(&[]).await;
    server.deploy("order-flow", "order-flow", "").await;
    for (order, status) in [(json!({}), "charged"), (json!({"card": "declined"}), "released")] {
        let id = server.enqueue("order-flow", "", &order).await;
        server.until_state(&id, "waiting").await;
        signal(&server, &id, "approve", json!({})).await;
        assert_eq!(result(&server, &id).await["status"], status);
    }
    for key in ["reserved", "charged"] {
        assert_eq!(server.state("order-flow", key).await, Some(json!(1)));
    }
}
