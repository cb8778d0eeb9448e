//! The example workers under `guests/`, each with its own manifest, against mocks on loopback.

mod contact_import;
mod destination;
mod echo;
mod folder;
mod github_issues;
mod github_triage;
mod rest;
mod stripe_orders;
mod thumbnails;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::json;
use sha2::Sha256;

use crate::support::{Reply, Server, Site, guests};

/// A server with these `secrets`, and the example `name` deployed with its own manifest.
async fn serve(name: &str, secrets: &[(&str, &str)]) -> Server {
    let server = Site::bare(None).with_guest(name).await.start(&[]).await;
    for (secret, value) in secrets {
        server.set_secret(secret, value).await;
    }
    server.deploy(name, name, &sections(name)).await;
    server
}

/// An example's manifest, without its name.
fn sections(name: &str) -> String {
    read(name, "wharfie.toml").strip_prefix(&format!("name = \"{name}\"\n")).unwrap().to_owned()
}

fn read(example: &str, file: &str) -> String {
    std::fs::read_to_string(guests::repository().join("guests").join(example).join(file)).unwrap()
}

/// Points an upstream at a mock, as an operator would.
async fn point(server: &Server, worker: &str, upstream: &str, url: &str) {
    let request = server.request(Method::PUT, &format!("/v1/workers/{worker}/upstreams/{upstream}"));
    let reply = Reply::to(request.json(&json!({"url": url}))).await;
    assert!(reply.status < 300, "{reply:?}");
}

fn signature(secret: &str, text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}
