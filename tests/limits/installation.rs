//! Blobs, backups, reports and nodes.

use std::process::Stdio;

use reqwest::Method;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{
    rig::{Rig, taken, verdict},
    trial::{Trial, Verdict, refused},
};
use crate::support::{Db, Ran, Reply, Server, Site, Stalled, TOKEN, eventually, postgres::psql, text};

pub fn trials() -> Vec<Trial> {
    vec![
        refused("A blob", "the blob", declare_blob),
        refused("A link to a blob", "link", async |rig, n| {
            let id = text(&Reply::to(rig.bytes("/v1/blobs", 1)).await.json(201)["id"]);
            verdict(&rig.send(Method::POST, &format!("/v1/blobs/{id}/links?expires_in={n}s")).await)
        }),
        refused("Backups under way", "another backup is under way", begin_backups).tersely(),
        refused("Lines in a report of usage", "the report", async |_, n| report(n).await).costly(),
        refused("Nodes on one PostgreSQL database", "nodes", async |_, n| start_node(n).await).costly(),
    ]
}

/// Asks whether a blob of this `length` may be sent, and sends none of it.
async fn declare_blob(rig: &Rig, length: usize) -> Verdict {
    let mut stream = BufReader::new(TcpStream::connect(rig.url.trim_start_matches("http://")).await.unwrap());
    let fields = format!("Authorization: Bearer {TOKEN}\r\nExpect: 100-continue\r\nContent-Length: {length}");
    stream.write_all(format!("POST /v1/blobs HTTP/1.1\r\nHost: x\r\n{fields}\r\n\r\n").as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_line(&mut answer).await.unwrap();
    if answer.starts_with("HTTP/1.1 100") {
        return Ok(());
    }
    stream.read_to_string(&mut answer).await.unwrap();
    Err(answer)
}

async fn begin_backups(rig: &Rig, count: usize) -> Verdict {
    taken(rig.bytes("/v1/queues/sink/jobs?delay=1h", Stalled::LENGTH)).await.unwrap();
    let begin = async || Stalled::get(rig, "/v1/backup").await;
    let once_the_last_has_ended = async || Some(begin().await).filter(|backup| backup.status == 200);
    let mut backups = vec![eventually("a backup begins", once_the_last_has_ended).await];
    while backups.len() < count {
        let backup = begin().await;
        if backup.status != 200 {
            return Err(String::from_utf8(backup.finish().await).unwrap());
        }
        backups.push(backup);
    }
    Ok(())
}

/// A server of its own, and the URL of the database in which to make up a past for it.
async fn on_postgres() -> (Server, String) {
    let site = Site::bare(Db::Postgres.new_database());
    (site.start(&[]).await, site.database.unwrap())
}

/// Asks for the usage of an hour in which so many `workers` ran.
async fn report(workers: usize) -> Verdict {
    let (server, database) = on_postgres().await;
    let sums = "json_build_object('workers', json_object_agg('w' || n, json_build_object('jobs', 1)))";
    let row = format!("'default/.usage//default/0/3600/000000003600/1', 1, convert_to({sums}::text, 'UTF8')");
    psql(
        &database,
        &format!("INSERT INTO state (path, version, value) SELECT {row} FROM generate_series(1, {workers}) n"),
    );
    verdict(&server.send(Method::GET, "/v1/usage?from=1970-01-01T01:00:00Z&to=1970-01-01T02:00:00Z").await)
}

/// Starts the node that makes it so `many`.
async fn start_node(many: usize) -> Verdict {
    let (first, database) = on_postgres().await;
    let others = format!("generate_series(1, {many} - 2) n");
    let copy = "id + n, lane + n, started_at, seen_at, profile";
    psql(&database, &format!("INSERT INTO nodes SELECT {copy} FROM nodes, {others}"));
    let mut node = first.site.serve_command().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(node.stdout.take().unwrap()).lines().next_line().await.unwrap();
    if said.is_some() { Ok(()) } else { Err(Ran::from(node.wait_with_output().await.unwrap()).stderr) }
}
