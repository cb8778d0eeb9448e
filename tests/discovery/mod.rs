//! Workers from a folder and the environment, input schemas, and the engine as a library.

mod embedding;
mod environment;
mod folder;
mod schemas;

use std::{
    fs,
    path::{Path, PathBuf},
};

use reqwest::Method;
use serde_json::Value;

use crate::support::{Server, Site, eventually, guests::tiny};

fn new_folder(site: &Site) -> PathBuf {
    let folder = site.home().join("workers");
    fs::create_dir(&folder).unwrap();
    folder
}

/// Replaces a file in one step.
fn put(folder: &Path, file: &str, content: &[u8]) {
    fs::write(folder.join(".next.wasm"), content).unwrap();
    fs::rename(folder.join(".next.wasm"), folder.join(file)).unwrap();
}

/// The worker's active version, if there is such a worker.
async fn version(server: &Server, worker: &str) -> Option<u64> {
    let reply = server.send(Method::GET, &format!("/v1/workers/{worker}")).await;
    (reply.status != 404).then(|| reply.json(200)["version"].as_u64().unwrap())
}

async fn until_version(server: &Server, worker: &str, wanted: Option<u64>) {
    let what = format!("{worker} has version {wanted:?}");
    eventually(&what, async || (version(server, worker).await == wanted).then_some(())).await;
}

/// Waits until the part whose name holds `part` has a trouble that mentions `cause`, or without a cause has none.
async fn until_health(server: &Server, part: &str, cause: Option<&str>) -> Value {
    let fits = |health: &&Value| {
        health["bridge"] == "discovery"
            && health["part"].as_str().unwrap().contains(part)
            && cause.map_or(health["healthy"] == true, |cause| {
                health["reason"].as_str().is_some_and(|it| it.contains(cause))
            })
    };
    let look = async || server.get("/v1/bridges").await["bridges"].as_array().unwrap().iter().find(fits).cloned();
    eventually(&format!("{part} reports {cause:?}"), look).await
}
