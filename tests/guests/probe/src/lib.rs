//! A worker that does what its payload says, so that tests can drive every part of the host.
//!
//! The payload is `{"steps": […], "then": …}`. The result is an array of each step's output. As a
//! reply handler it takes the same script as the request's body.

mod excess;
mod outside;

use std::{
    collections::BTreeMap,
    fs,
    hint::black_box,
    net::{SocketAddr, TcpStream},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_sdk::{Body, Context, Error, Options, Outcome, Request, Response, Result};

static RUNS: AtomicU32 = AtomicU32::new(0);

#[derive(Deserialize)]
struct Script {
    #[serde(default)]
    steps: Vec<Step>,
    then: Option<Ending>,
    /// This and the rest shape a reply.
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body_bytes: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Retry(String),
    Fatal(String),
    Abandon(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Step {
    Get(String),
    Set {
        key: String,
        value: Value,
        expires_in_ms: Option<u64>,
    },
    Delete(String),
    Add {
        key: String,
        amount: i64,
    },
    Increment(String),
    List(String),
    Enqueue(Child),
    Echo(Value),
    Progress {
        fraction: f64,
        message: String,
    },
    DescribeFailure {
        code: String,
        details: Value,
    },
    Log(String),
    Stdout(String),
    Stderr(String),
    SleepMs(u64),
    SpinMs(u64),
    AllocateMib(usize),
    ResultBytes(usize),
    Panic(String),
    FailBeforeAttempt(u32),
    /// Counts the job's runs from 1, and answers `again` on those before number `count`.
    AgainUntil {
        count: u32,
        delay_ms: u64,
    },
    SnoozeUntil {
        key: String,
        delay_ms: u64,
    },
    /// Sleeps until the key exists, without reading it, so that a test decides when the attempt ends.
    AwaitKey(String),
    /// Fails fatally unless the key exists.
    RequireKey(String),
    /// Outputs `{"ok": output}` or `{"error": text}`.
    Try(Box<Step>),
    /// Logs the output too, so that an attempt which fails later still shows it.
    Logged(Box<Step>),
    Http(outside::Call),
    Download(String),
    Sql(outside::Query),
    Transaction(outside::Transaction),
    Config(String),
    Secret(String),
    LogSecret(String),
    PanicWithSecret(String),
    WriteBlob(outside::NewBlob),
    ReadBlob {
        id: String,
        offset: Option<u64>,
    },
    ReadFile(String),
    WriteFile {
        path: String,
        text: String,
    },
    ListFolder(String),
    Job,
    InstanceRuns,
    Environment,
    Connect(SocketAddr),
    Spin,
    SleepForever,
    AllocateForever,
    Recurse,
    FloodLog,
    FloodStdout,
    FloodState,
    FloodChildren,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Child {
    queue: String,
    payload: Value,
    delay_ms: Option<u64>,
    priority: Option<i16>,
    attempts: Option<u32>,
    ttl_ms: Option<u64>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    key: Option<String>,
    unique: Option<String>,
    #[serde(default)]
    replace: bool,
    #[serde(default)]
    tags: Vec<String>,
}

#[wharfie_sdk::task(queue = "raw")]
fn mirror(body: Body) -> Result<Body> {
    Ok(body)
}

#[wharfie_sdk::reply]
fn answer(ctx: &Context, request: Request) -> Result<Response> {
    let mut script: Script = request.json()?;
    let (status, headers, body_bytes) = (script.status, std::mem::take(&mut script.headers), script.body_bytes);
    let Outcome::Done(outputs) = follow(ctx, script)? else { return Err(Error::fatal("a reply cannot run again")) };
    let response = match body_bytes {
        Some(length) => Body::new("application/octet-stream", vec![b'x'; length]).into(),
        None => Response::json(&json!({
            "outputs": outputs,
            "method": request.method(),
            "path": request.path(),
            "query": request.raw_query(),
            "headers": BTreeMap::from_iter(request.headers()),
        }))?,
    };
    let response = response.with_status(status.unwrap_or(200));
    Ok(headers.into_iter().fold(response, |response, (name, value)| response.with_header(&name, value)))
}

#[wharfie_sdk::task]
fn follow(ctx: &Context, script: Script) -> Result<Outcome<Vec<Value>>> {
    RUNS.fetch_add(1, Ordering::Relaxed);
    let mut outputs = Vec::new();
    for step in script.steps {
        match perform(ctx, step)? {
            Outcome::Done(output) => outputs.push(output),
            Outcome::Again { delay, checkpoint } => return Ok(Outcome::Again { delay, checkpoint }),
        }
    }
    match script.then {
        None => Ok(Outcome::Done(outputs)),
        Some(Ending::Retry(text)) => Err(Error::Retry(text)),
        Some(Ending::Fatal(text)) => Err(Error::Fatal(text)),
        Some(Ending::Abandon(text)) => Err(Error::Abandon(text)),
    }
}

/// A step with nothing to tell outputs `null`.
fn perform(ctx: &Context, step: Step) -> Result<Outcome<Value>> {
    let state = ctx.state();
    let mut output = Value::Null;
    match step {
        Step::Get(key) => output = state.get(&key)?.unwrap_or_default(),
        Step::Set { key, value, expires_in_ms: None } => state.set(&key, &value)?,
        Step::Set { key, value, expires_in_ms: Some(ms) } => {
            state.set_expiring(&key, &value, Duration::from_millis(ms))?
        }
        Step::Delete(key) => state.delete(&key)?,
        Step::Add { key, amount } => state.add(&key, amount)?,
        Step::Increment(key) => {
            output = (state.get::<i64>(&key)?.unwrap_or(0) + 1).into();
            state.set(&key, &output)?;
        }
        Step::List(prefix) => output = state.keys(&prefix).collect::<Result<_, _>>()?,
        Step::Enqueue(child) => output = enqueue(ctx, child)?.into(),
        Step::Echo(value) => output = value,
        Step::DescribeFailure { code, details } => ctx.describe_failure(code, details)?,
        Step::Progress { fraction, message } => ctx.report_progress(fraction, message),
        Step::Log(text) => ctx.info(text),
        Step::Stdout(text) => println!("{text}"),
        Step::Stderr(text) => eprintln!("{text}"),
        Step::SleepMs(ms) => thread::sleep(Duration::from_millis(ms)),
        Step::SpinMs(ms) => spin_for(Duration::from_millis(ms)),
        Step::AllocateMib(mib) => excess::hold(mib),
        Step::ResultBytes(length) => output = "x".repeat(length).into(),
        Step::Panic(text) => explode(&text),
        Step::FailBeforeAttempt(wanted) => match ctx.job().attempt() {
            attempt if attempt < wanted => return Err(Error::Retry(format!("attempt {attempt} is before {wanted}"))),
            attempt => output = attempt.into(),
        },
        Step::AgainUntil { count, delay_ms } => match ctx.job().checkpoint::<u32>()?.unwrap_or(0) + 1 {
            run if run < count => return Outcome::again(Duration::from_millis(delay_ms), &run),
            run => output = run.into(),
        },
        Step::SnoozeUntil { key, delay_ms } => {
            state.get_bytes(&key)?.ok_or(Error::Snooze(Duration::from_millis(delay_ms)))?;
        }
        Step::AwaitKey(key) => {
            while state.keys(&key).next().transpose()?.is_none() {
                thread::sleep(Duration::from_millis(50));
            }
        }
        Step::RequireKey(key) => output = state.get(&key)?.ok_or(Error::Fatal(format!("{key} is missing")))?,
        Step::Try(step) => match perform(ctx, *step) {
            Ok(Outcome::Done(done)) => output = json!({"ok": done}),
            Ok(again) => return Ok(again),
            Err(error) => output = json!({"error": error.to_string()}),
        },
        Step::Logged(step) => match perform(ctx, *step)? {
            Outcome::Done(done) => ctx.info(done),
            again => return Ok(again),
        },
        Step::Http(call) => output = outside::call(ctx, call)?,
        Step::Download(url) => output = outside::download(ctx, &url)?.into(),
        Step::Sql(query) => output = outside::query(ctx, query)?,
        Step::Transaction(transaction) => outside::transact(ctx, transaction)?,
        Step::Config(key) => output = ctx.config(&key)?,
        Step::Secret(name) => output = ctx.secret(&name)?.into(),
        Step::LogSecret(name) => ctx.info(ctx.secret(&name)?),
        Step::PanicWithSecret(name) => explode(&ctx.secret(&name)?),
        Step::WriteBlob(blob) => output = outside::write_blob(ctx, blob)?.into(),
        Step::ReadBlob { id, offset } => output = outside::read_blob(ctx, &id, offset)?,
        Step::ReadFile(path) => output = fs::read_to_string(path)?.into(),
        Step::WriteFile { path, text } => fs::write(path, text)?,
        Step::ListFolder(path) => output = outside::list_folder(&path)?.into(),
        Step::Job => output = describe_job(ctx),
        Step::InstanceRuns => output = RUNS.load(Ordering::Relaxed).into(),
        Step::Environment => output = describe_environment(),
        Step::Connect(address) => output = TcpStream::connect(address).is_ok().into(),
        Step::Spin => excess::spin(),
        Step::SleepForever => excess::sleep(),
        Step::AllocateForever => excess::allocate(),
        Step::Recurse => output = excess::recurse(0).into(),
        Step::FloodLog => excess::flood_log(ctx),
        Step::FloodStdout => excess::flood_stdout(),
        Step::FloodState => excess::flood_state(ctx),
        Step::FloodChildren => excess::flood_children(ctx),
    }
    Ok(Outcome::Done(output))
}

fn enqueue(ctx: &Context, child: Child) -> Result<String> {
    let mut options = Options::new();
    if let Some(ms) = child.delay_ms {
        options = options.delay(Duration::from_millis(ms));
    }
    if let Some(priority) = child.priority {
        options = options.priority(priority);
    }
    if let Some(attempts) = child.attempts {
        options = options.attempts(attempts);
    }
    if let Some(ms) = child.ttl_ms {
        options = options.ttl(Duration::from_millis(ms));
    }
    for (name, value) in child.headers {
        options = options.header(name, value);
    }
    if let Some(key) = child.key {
        options = options.key(key);
    }
    if let Some(value) = child.unique {
        options = if child.replace { options.unique_replacing(value) } else { options.unique(value) };
    }
    let options = child.tags.into_iter().fold(options, Options::tag);
    Ok(ctx.enqueue_with(&child.queue, child.payload, &options)?)
}

fn spin_for(length: Duration) {
    let start = Instant::now();
    while start.elapsed() < length {
        // Most of the time should pass in the guest, not in the host's clock.
        for turn in 0..10_000 {
            black_box(turn);
        }
    }
}

#[inline(never)]
fn explode(text: &str) {
    panic!("{text}");
}

fn describe_job(ctx: &Context) -> Value {
    let job = ctx.job();
    json!({
        "id": job.id(),
        "queue": job.queue(),
        "key": job.key(),
        "tags": job.tags(),
        "attempt": job.attempt(),
        "max_attempts": job.max_attempts(),
        "headers": BTreeMap::from_iter(job.headers()),
        "content_type": job.content_type(),
        "idempotency_key": job.idempotency_key(),
    })
}

fn describe_environment() -> Value {
    json!({
        "env": BTreeMap::from_iter(std::env::vars()),
        "args": Vec::from_iter(std::env::args()),
        "can_read_root": fs::read_dir("/").is_ok(),
    })
}
