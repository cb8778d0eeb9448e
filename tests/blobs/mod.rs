//! Blobs from the outside: the API, guests, signed links, the command line and S3.

mod commands;
mod guests;
mod links;
mod stores;
mod transfers;

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{Db, Reply, Server, Site, TOKEN, eventually, pattern, text};

async fn upload(server: &Server, query: &str, bytes: impl Into<reqwest::Body>) -> String {
    text(&server.send_body(Method::POST, &format!("/v1/blobs{query}"), bytes).await.json(201)["id"])
}

async fn download(server: &Server, id: &str) -> Reply {
    server.send(Method::GET, &format!("/v1/blobs/{id}")).await
}

async fn delete(server: &Server, id: &str) -> Reply {
    server.delete(&format!("/v1/blobs/{id}")).await
}

/// Sends `bytes` of a request that promises twice as many.
async fn half_sent(server: &Server, method: &str, path: &str, bytes: usize) -> TcpStream {
    let mut stream = TcpStream::connect(&server.url["http://".len()..]).await.unwrap();
    let length = 2 * bytes;
    let head = format!(
        "{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {length}\r\n\r\n"
    );
    stream.write_all(&[head.into_bytes(), pattern(0..bytes)].concat()).await.unwrap();
    stream
}

/// The names in the site's blob folder, sorted.
fn files(site: &Site) -> Vec<String> {
    let entries = fs::read_dir(site.blobs().join("default")).into_iter().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

async fn until_files(site: &Site, count: usize) {
    eventually(&format!("the folder has {count} files"), async || (files(site).len() == count).then_some(())).await;
}
