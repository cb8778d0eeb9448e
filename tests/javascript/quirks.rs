//! What only a JavaScript guest can get wrong. The cases are in `tests/guests/polyglot-js/src/quirks.ts`.

use std::{future, sync::Arc};

use axum::body::Body;
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::{Server, Site, eventually, upstream::MockUpstream};

async fn case(server: &Server, name: &str) -> Value {
    let mut job = server.run("quirks", &json!(name)).await;
    assert_eq!(job["state"], "done", "{job}");
    job["result"].take()
}

/// Chance, stacks, `fetch`, timers and steps behave as their author expects.
pub async fn check(site: &Site, component: Vec<u8>) {
    let pair = Arc::new(Barrier::new(2));
    let api = MockUpstream::start(move |request| {
        let pair = pair.clone();
        async move {
            match request.uri().path() {
                "/pair" => _ = pair.wait().await,
                "/never" => future::pending().await,
                "/broken" => return Body::from_stream(stream::iter([Ok("start"), Err("broken")])),
                _ => {}
            }
            Body::from(request.into_body())
        }
    })
    .await;
    let queues = "[queues.quirks]\nretry.delay = '1ms'\n[queues.chance]\n[queues.crash]\nretry.attempts = 1";
    let sections = format!("{queues}\n[upstreams.api]\nurl = '{}'\n[connector]\n", api.url);
    let server = site.start(&[]).await;
    server.upload("polyglot", component.clone(), &sections).await.json(201);

    let before = server.now().await.as_millisecond();
    let [first, second] = [server.run("chance", &Value::Null).await, server.run("chance", &Value::Null).await];
    assert!((0..3).all(|source| first["result"]["random"][source] != second["result"]["random"][source]), "{first}");
    assert!(first["result"]["now"].as_i64() >= Some(before), "{first}");

    let source = include_str!("../guests/polyglot-js/src/index.ts");
    let line = 1 + source.lines().position(|line| line.contains("cannot cope")).unwrap();
    let crashed = server.run("crash", &json!("it")).await.to_string();
    assert!(crashed.contains(&format!("cannot cope with it\\n    at explode (src/index.ts:{line})")), "{crashed}");

    let bodies =
        json!({"parts": true, "large": true, "streamed": 3_000_000, "form": "a=%C3%A9", "request": "made before"});
    assert_eq!(case(&server, "bodies").await, bodies);
    let refusals: [String; 2] = serde_json::from_value(case(&server, "refused").await).unwrap();
    assert!(refusals.iter().all(|refusal| refusal.contains("add to its manifest")), "{refusals:?}");
    assert_eq!(case(&server, "together").await, json!(["a", "b"]));
    assert!(case(&server, "broken").await.as_str().unwrap().starts_with("TypeError: fetch failed"));
    assert!(case(&server, "aborted").await.as_str().unwrap().starts_with("TimeoutError"));
    assert_eq!(case(&server, "realm").await, json!([true, true, true]));
    assert_eq!(case(&server, "swallow").await, "waited");

    server.upload("polyglot", component, &format!("{sections}[limits]\njobs_per_instance = 100")).await.json(201);
    let reused = async || Some(case(&server, "leave").await).filter(|left| left["visits"] != 1);
    assert_eq!(eventually("a reused instance", reused).await["leftovers"], 0);
}
