//! A runtime of your own: the engine as a library, with its own discovery and its own bridge.
//!
//! `chat DATA WORKER…` deploys each `WORKER.wasm` with the manifest `WORKER.toml`, and answers each line
//! such as `/greet {"name": "Ada"}` with the worker whose `[bridges.chat]` has that `command`.

use std::{
    env,
    error::Error,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use serde::Deserialize;
use tokio::{
    fs,
    io::{AsyncBufReadExt, BufReader, stdin},
};
use wharfie_engine::{
    Engine, Submission, Upload, Worker, compile_if_asked,
    model::{
        BadInput,
        job::{Body, JobOptions},
        life::{Fate, Finished},
        manifest::Manifest,
        name::Name,
    },
};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

const BRIDGE: &str = "chat";
const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<ExitCode> {
    // Components are compiled in a child process, which is this program again.
    if let Some(code) = compile_if_asked() {
        return Ok(code);
    }
    tokio::runtime::Runtime::new()?.block_on(run()).map(|()| ExitCode::SUCCESS)
}

async fn run() -> Result<()> {
    let mut paths = env::args_os().skip(1).map(PathBuf::from);
    let engine = Engine::open(paths.next().ok_or("usage: chat DATA WORKER…")?).await?;
    engine.bridges.register(BRIDGE, Box::new(|worker| binding(worker).map(drop)));
    for worker in paths {
        if let Err(error) = discover(&engine, &worker).await {
            eprintln!("{}: {error}", worker.display());
        }
    }
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        println!("{}", answer(&engine, &line).await.unwrap_or_else(|error| format!("error: {error}")));
    }
    engine.close(PATIENCE).await;
    Ok(())
}

/// Discovery is whatever finds components and deploys them. A known pair makes no new version.
async fn discover(engine: &Engine, worker: &Path) -> Result<()> {
    let manifest = fs::read_to_string(worker.with_extension("toml")).await?;
    let component = fs::read(worker.with_extension("wasm")).await?.into();
    let name = Manifest::parse(&manifest, None)?.name;
    let upload = Upload { component, manifest: Some(manifest), dry_run: false, rollout: None };
    engine.workers.deploy(&Name::default_namespace(), &name, upload).await?;
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    command: String,
}

/// The command that a worker answers, and the queue for it. An error here refuses a deploy.
fn binding(worker: &Worker) -> Result<Option<(String, Name)>, BadInput> {
    let manifest = &worker.manifest;
    manifest.bridges.read(BRIDGE, |Section { command }| Ok((command, manifest.fed_queue("the command", None, 0..0)?)))
}

/// A bridge is whatever turns another protocol into ordinary jobs.
async fn answer(engine: &Engine, line: &str) -> Result<String> {
    let namespace = Name::default_namespace();
    let (typed, payload) = line.split_once(' ').unwrap_or((line, "{}"));
    let workers = engine.bridges.known_workers(&namespace);
    let mut bindings = workers.iter().filter_map(|worker| binding(worker).ok()?);
    let (_, queue) = bindings.find(|(command, _)| command == typed).ok_or("no worker has this command")?;

    let payload = Body::json(payload.to_owned());
    let submission = Submission { payload, options: JobOptions::default(), idempotency: None, wait: Some(PATIENCE) };
    let job = engine.jobs.enqueue(engine.jobs.queue(&namespace, &queue).await?, submission).await?.job.item;
    match job.fate {
        Fate::Finished(Finished { result: Some(result), .. }) => Ok(String::from_utf8_lossy(&result.bytes).into()),
        Fate::Finished(Finished { error, .. }) => Err(error.unwrap_or_default().into()),
        Fate::Unfinished(_) => Ok(format!("still at work, as job {}", job.job.id)),
    }
}
