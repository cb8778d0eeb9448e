//! Workers, their state from outside, secrets, connections and tokens.

use reqwest::Method;
use serde_json::json;

use super::{
    rig::{verdict, xs},
    trial::{Trial, Verdict, refused},
};
use crate::support::{Api, guests::tiny};

pub fn trials() -> Vec<Trial> {
    vec![
        refused("A name", "name", async |rig, n| put(rig, &format!("/v1/queues/{}", xs(n)), "{}".into()).await),
        refused("A component", "the component", async |rig, n| {
            verdict(&rig.send_body(Method::PUT, "/v1/workers/large", component_of(n)).await)
        })
        .costly(),
        refused("A manifest", "the manifest", async |rig, n| manifest_of(rig, n).await),
        refused("`limits.memory`", "memory", async |rig, n| deploy(rig, format!("limits.memory = '{n} B'")).await),
        refused("`recording.max_size`", "max_size", async |rig, n| {
            deploy(rig, format!("recording.max_size = '{n} B'")).await
        }),
        refused("`recording.keep`", "keep", async |rig, n| deploy(rig, format!("recording.keep = '{n}s'")).await),
        refused("A state key", "the state key", async |rig, n| {
            put(rig, &format!("/v1/workers/brink/state/{}", xs(n)), xs(1)).await
        }),
        refused("A state value", "the state value", async |rig, n| put(rig, "/v1/workers/brink/state/a", xs(n)).await),
        refused("A secret", "a secret", async |rig, n| put(rig, "/v1/secrets/LARGE", xs(n)).await),
        refused("The config values set for one worker", "config", async |rig, n| {
            deploy(rig, "config.k = ''".into()).await.unwrap();
            let verdict = put(rig, "/v1/workers/tiny/config/k", format!("\"{}\"", xs(n - r#"k"""#.len()))).await;
            rig.delete("/v1/workers/tiny?force=true").await;
            verdict
        }),
        refused("A connection", "the connection", async |rig, n| {
            deploy(rig, String::new()).await.unwrap();
            let verdict = connect(rig, "large", n).await;
            rig.delete("/v1/connections/large").await;
            verdict
        })
        .within(256),
        refused("Tokens in a namespace", "tokens", async |rig, n| {
            let make = async |number| {
                verdict(&rig.post("/v1/tokens", &json!({"name": format!("t{number}"), "actions": ["read"]})).await)
            };
            rig.up_to(n, make).await
        })
        .costly(),
        refused("Entries in a token's list of names", "`queues`", async |rig, n| {
            let queues = Vec::from_iter((0..n).map(|number| format!("q{number}")));
            let token = json!({"name": format!("list-{n}"), "actions": ["read"], "queues": queues});
            verdict(&rig.tenant("lists").await.post("/v1/tokens", &token).await)
        }),
    ]
}

pub async fn put(api: &Api, path: &str, body: String) -> Verdict {
    verdict(&api.send_body(Method::PUT, path, body).await)
}

/// Deploys the worker `tiny` with these `lines` in its manifest.
pub async fn deploy(api: &Api, lines: String) -> Verdict {
    verdict(&api.upload("tiny", tiny("tiny", ""), &lines).await)
}

pub async fn manifest_of(api: &Api, length: usize) -> Verdict {
    deploy(api, "#".repeat(length - "name = \"tiny\"\n".len())).await
}

/// Gives the worker `tiny` a connection with so many `bytes` of config.
pub async fn connect(api: &Api, name: &str, bytes: usize) -> Verdict {
    let connection = json!({"worker": "tiny", "config": {"k": xs(bytes)}});
    verdict(&api.put(&format!("/v1/connections/{name}"), &connection).await)
}

/// One that is padded to `length` by a custom section with no name, whose size takes five bytes.
fn component_of(length: usize) -> Vec<u8> {
    let mut component = tiny("large", "");
    let size = length - component.len() - 6;
    component.push(0);
    component.extend((0..5).map(|place| (size >> (7 * place)) as u8 & 0x7f | if place < 4 { 0x80 } else { 0 }));
    component.resize(length, 0);
    component
}
