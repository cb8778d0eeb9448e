//! The protocols that Wharfie serves for other systems' clients.

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::{
    rig::{DROPZONE_TOKEN, Rig, taken, xs},
    trial::{Trial, Verdict, refused},
};
use crate::support::TOKEN;

pub fn trials() -> Vec<Trial> {
    vec![
        refused("Conductor: a poll's `timeout`", "`timeout`", async |rig, n| {
            rig.declare("polled").await;
            rig.enqueue("polled", "", &json!({})).await;
            taken(conductor(rig, Method::GET, &format!("tasks/poll/batch/polled?timeout={n}"))).await
        }),
        refused("Conductor: definitions in one request", "definitions", async |rig, n| {
            let definitions = Vec::from_iter((0..n).map(|number| json!({"name": format!("task{number}")})));
            taken(conductor(rig, Method::POST, "metadata/taskdefs").json(&definitions)).await
        })
        .costly(),
        refused("Conductor: a request of definitions", "definitions", async |rig, n| {
            taken(conductor(rig, Method::POST, "metadata/taskdefs").body(format!("[{}]", " ".repeat(n - 2)))).await
        }),
        refused("DropZone: a body", "the body", async |rig, n| dropzone(rig, "blob/set/zone/key", n).await).costly(),
        refused("DropZone: a zone's name", "name", async |rig, n| {
            dropzone(rig, &format!("payload/dropoff/{}", xs(n)), 1).await
        }),
        refused("DropZone: a reference's key", "key", async |rig, n| {
            dropzone(rig, &format!("reference/set/zone/{}", xs(n)), 1).await
        }),
        refused("DropZone: a recipient", "recipient", async |rig, n| {
            dropzone(rig, &format!("payload/dropoff/zone?recipient={}", xs(n)), 1).await
        }),
        refused("DropZone: tracking", "tracking", async |rig, n| {
            dropzone(rig, &format!("payload/dropoff/zone?tracking={}", xs(n)), 1).await
        }),
    ]
}

fn conductor(rig: &Rig, method: Method, path: &str) -> RequestBuilder {
    rig.client.request(method, format!("{}/conductor/api/{path}", rig.url)).header("x-authorization", TOKEN)
}

async fn dropzone(rig: &Rig, path: &str, length: usize) -> Verdict {
    taken(rig.bytes(&format!("/dropzone/api/{path}"), length).header("AccessToken", DROPZONE_TOKEN)).await
}
