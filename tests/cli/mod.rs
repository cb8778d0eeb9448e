//! The commands, run as a user runs them.

mod client;
mod files;
mod namespaces;
mod operations;
mod serve;

use std::process::{Output, Stdio};

use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::support::{Db, Ran, Server, guests, wharfie};

/// A command aimed at `server`, with no token.
fn stranger(server: &Server) -> Command {
    let mut command = wharfie(server.site.home());
    command.env("WHARFIE_URL", &server.url).env("CARGO_TARGET_DIR", guests::target_folder());
    command
}

async fn with_input(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    child.wait_with_output().await.unwrap()
}

/// Starts a command line whose standard streams are pipes.
fn start(server: &Server, line: &str) -> Child {
    server
        .command()
        .args(line.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// A server with the queue `out`, whose jobs stay put because no worker consumes it.
async fn with_outside_queue() -> Server {
    let server = Server::start(Db::Sqlite).await;
    server.cli("queues set out --create").await.text();
    server
}
