//! Tenants' namespaces: their ceilings, their suspension and their deletion.

mod ceilings;
mod deletion;
#[cfg(target_os = "linux")]
mod idleness;
mod suspension;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, Site, assert_mentions, eventually, guests::tiny};

async fn change(server: &Server, name: &str, ceilings: Value) -> Reply {
    server.patch(&format!("/v1/namespaces/{name}"), &ceilings).await
}

/// How many components the site has compiled code of.
fn compiled(site: &Site) -> usize {
    let files = std::fs::read_dir(site.cache()).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "cwasm")).count()
}
