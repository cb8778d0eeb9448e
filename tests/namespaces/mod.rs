//! Tenants' namespaces: their ceilings, their suspension and their deletion.

mod ceilings;
mod deletion;
#[cfg(target_os = "linux")]
mod idleness;
mod suspension;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, Site, assert_mentions, eventually};

async fn send(api: &Api, method: Method, path: &str) -> Reply {
    Reply::to(api.request(method, path)).await
}

async fn put(api: &Api, path: &str, body: Value) -> Reply {
    Reply::to(api.request(Method::PUT, path).json(&body)).await
}

async fn change(server: &Server, name: &str, ceilings: Value) -> Reply {
    Reply::to(server.request(Method::PATCH, &format!("/v1/namespaces/{name}")).json(&ceilings)).await
}

/// A component that compiles at once, and is like no other with another `mark`. Its jobs fail.
fn tiny(mark: &str) -> Vec<u8> {
    let component = wat::parse_str(include_str!("../discovery/tiny.wat")).unwrap();
    wharfie_sandbox::embed_manifest(&component, &format!("name = '{mark}'")).unwrap()
}

/// How many components the site has compiled code of.
fn compiled(site: &Site) -> usize {
    let files = std::fs::read_dir(site.cache()).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "cwasm")).count()
}
