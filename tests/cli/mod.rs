//! The commands, run as a user runs them.

mod client;
mod files;
mod namespaces;
mod operations;
mod serve;

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::support::{Db, Server, TOKEN, assert_mentions, guests, wharfie};

/// A command that has ended.
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        command.output().await.unwrap().into()
    }

    /// What a command that must succeed printed.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The printed lines, with single spaces between their words.
    #[track_caller]
    fn rows(self) -> Vec<String> {
        self.text().lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, parts: &[&str]) {
        assert_eq!((self.status, &*self.stdout), (status, ""), "{}", self.stderr);
        assert_mentions(&json!(self.stderr), parts);
    }
}

/// A command aimed at `server`, with no token.
fn stranger(server: &Server) -> Command {
    let mut command = wharfie(server.site.home());
    command.env("WHARFIE_URL", &server.url).env("CARGO_TARGET_DIR", guests::target_folder());
    command
}

fn client(server: &Server) -> Command {
    let mut command = stranger(server);
    command.env("WHARFIE_TOKEN", TOKEN);
    command
}

/// Runs a command line in which no argument holds a space.
pub async fn run(server: &Server, line: &str) -> Ran {
    Ran::of(client(server).args(line.split(' '))).await
}

async fn with_input(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    child.wait_with_output().await.unwrap()
}

/// Starts a command line whose standard streams are pipes.
fn start(server: &Server, line: &str) -> Child {
    client(server)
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
    run(&server, "queues set out --create").await.text();
    server
}
