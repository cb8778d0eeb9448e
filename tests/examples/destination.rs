//! A connection named `acme`, whose items a test takes from the queue `items`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Server, eventually};

pub async fn connect(server: &Server, mut connection: Value) {
    server.declare("items").await;
    connection["destination"] = json!({"queue": "items"});
    server.put("/v1/connections/acme", &connection).await.json(200);
}

/// Asks for `action`, and gives its job once that has ended.
pub async fn act(server: &Server, action: &str, body: Value) -> Value {
    let begun = server.post(&format!("/v1/connections/acme/{action}"), &body).await.json(202);
    server.ended(begun["job"].as_str().unwrap()).await
}

/// The next `count` items, sorted. Each reads like `record ID`, or `binary RECORD: ITS TEXT`.
pub async fn take(server: &Server, count: usize) -> Vec<String> {
    let mut items = Vec::new();
    while items.len() < count {
        let leases = eventually("an item arrives", async || {
            let reply = server.post("/v1/queues/items/leases?max=100&wait=1s&duration=10m", &json!({})).await.json(200);
            reply["leases"].as_array().filter(|leases| !leases.is_empty()).cloned()
        });
        for lease in leases.await {
            let field = |name: &str| lease["job"]["payload"][name].as_str().unwrap();
            items.push(if field("kind") == "binary" {
                let blob = server.request(Method::GET, &format!("/v1/blobs/{}", field("blob"))).send().await.unwrap();
                format!("binary {}: {}", field("record"), blob.text().await.unwrap())
            } else {
                format!("{} {}", field("kind"), field("id"))
            });
            let reply =
                server.post(&format!("/v1/leases/{}/complete", lease["token"].as_str().unwrap()), &json!({})).await;
            assert!(reply.status < 300, "{reply:?}");
        }
    }
    items.sort();
    items
}

/// Waits until the connection has `wanted` at `pointer`.
pub async fn until(server: &Server, pointer: &str, wanted: impl Into<Value>) -> Value {
    let wanted = wanted.into();
    eventually(&format!("the connection has {wanted} at {pointer}"), async || {
        Some(server.get("/v1/connections/acme").await).filter(|view| view.pointer(pointer) == Some(&wanted))
    })
    .await
}
