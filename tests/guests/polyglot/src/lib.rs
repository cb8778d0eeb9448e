//! The guest that `tests/languages` drives, and the specification of its twins in other languages:
//! each queue's handler must answer the same payloads in the same way.

use std::{
    io::{Read, Write},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_sdk::{
    Body, Context, Error, Options, Outcome, Request, Response, Result,
    connector::{self, Binary, Channel, Connector, Entry, Next, Page},
    task,
};

const HOUR: Duration = Duration::from_secs(3600);

#[task(queue = "echo")]
fn echo(payload: Value) -> Result<Value> {
    Ok(payload)
}

/// Takes and gives bytes that are not JSON.
#[task(queue = "shout")]
fn shout(body: Body) -> Result<Body> {
    Ok(Body::new(body.content_type, body.bytes.to_ascii_uppercase()))
}

/// The payload names the outcome. The write shows which outcomes commit.
#[task(queue = "outcome")]
fn outcome(ctx: &Context, kind: String) -> Result<Outcome<Value>> {
    ctx.state().add(&format!("outcome-{kind}"), 1)?;
    match kind.as_str() {
        "again" => match ctx.job().checkpoint::<Value>()? {
            None => Outcome::again(Duration::ZERO, &json!({"page": 2})),
            Some(checkpoint) => Ok(Outcome::Done(checkpoint)),
        },
        "snooze" => Err(Error::snooze(HOUR)),
        "abandon" => Err(Error::abandon("not wanted")),
        "retry" => Err(Error::retry("not now")),
        "fatal" => {
            ctx.describe_failure("NO_STOCK", json!({"left": 0}))?;
            Err(Error::fatal("not ever"))
        }
        _ => Ok(Outcome::Done(Value::Null)),
    }
}

#[task(queue = "details")]
fn details(ctx: &Context) -> Result<Value> {
    let job = ctx.job();
    ctx.report_progress(0.5, "half");
    Ok(json!({
        "id": job.id(),
        "queue": job.queue(),
        "content_type": job.content_type(),
        "colour": job.header("colour"),
        "key": job.key(),
        "tags": job.tags(),
        "attempt": job.attempt(),
        "max_attempts": job.max_attempts(),
        "idempotency_key": job.idempotency_key(),
    }))
}

/// Keeps the payload, and gives the one that the last job kept.
#[task(queue = "state")]
fn state(ctx: &Context, payload: Value) -> Result<Value> {
    let state = ctx.state();
    let before: Option<Value> = state.get("kept-value")?;
    state.set("kept-value", &payload)?;
    state.set_expiring("kept-brief", &true, HOUR)?;
    state.set("kept-gone", &true)?;
    state.delete("kept-gone")?;
    state.add("kept-total", 2)?;
    let keys: Vec<String> = state.keys("kept-").collect::<Result<_, _>>()?;
    Ok(json!({"before": before, "total": state.get::<i64>("kept-total")?, "keys": keys}))
}

/// Enqueues the payload to `echo` twice, and catches the refusal of a third job.
#[task(queue = "spawn")]
fn spawn(ctx: &Context, payload: Value) -> Result<Value> {
    let options = Options::new().delay(HOUR).priority(3).key("k").unique("u").tag("t").header("colour", "red");
    Ok(json!({
        "plain": ctx.enqueue("echo", &payload)?,
        "later": ctx.enqueue_with("echo", &payload, &options)?,
        "refused": ctx.enqueue("elsewhere", &payload).err().map(|error| Error::from(error).to_string()),
    }))
}

/// Runs three times, since it waits twice. Its step counts how often that ran.
#[task(queue = "steps")]
fn steps(ctx: &Context, payload: Value) -> Result<Value> {
    let kept: Value = ctx.step("keep", || Ok(ctx.state().add("stepped", 1).map(|()| payload.clone())?))?;
    ctx.sleep("nap", Duration::from_millis(1));
    Ok(json!({"kept": kept, "child": ctx.call::<Value>("child", "echo", &payload)?}))
}

/// Writes the payload's text twice to a blob, and reads the blob back.
#[task(queue = "blobs")]
fn blobs(ctx: &Context, text: String) -> Result<Value> {
    let mut writer = ctx.blobs().create("text/plain")?;
    writer.write_all(text.as_bytes())?;
    writer.write_all(text.as_bytes())?;
    let id = writer.finish()?;
    let (mut reader, mut read) = (ctx.blobs().open(&id)?, String::new());
    reader.read_to_string(&mut read)?;
    Ok(json!({"id": id, "size": reader.size(), "content_type": reader.content_type(), "text": read}))
}

/// Commits one row, rolls back another, and catches a failure. The table is `notes (id int, body text)`.
#[task(queue = "sql")]
fn sql(ctx: &Context, body: String) -> Result<Value> {
    const INSERT: &str = "INSERT INTO notes VALUES ($1, $2)";
    let kept = ctx.sql("db").begin()?;
    let affected = kept.execute(INSERT, (1, &body))?;
    kept.commit()?;
    ctx.sql("db").begin()?.execute(INSERT, (2, &body))?;
    let select = "SELECT id, body, true AS yes, NULL AS nothing, '{\"a\": [1]}'::jsonb AS doc FROM notes";
    let rows: Vec<Value> = ctx.sql("db").query(select, ())?.all()?;
    let failure = ctx.sql("db").query("SELECT 1 / 0", ()).err();
    Ok(json!({"affected": affected, "rows": rows, "code": failure.as_ref().and_then(|error| error.sql_state())}))
}

#[task(queue = "log")]
fn log(ctx: &Context, word: String) -> Result<()> {
    ctx.debug(format_args!("debug {word}"));
    ctx.info(format_args!("info {word}"));
    ctx.warn(format_args!("warn {word}"));
    ctx.error(format_args!("error {word}"));
    println!("printed {word}");
    Ok(())
}

#[task(queue = "config")]
fn config(ctx: &Context) -> Result<Value> {
    Ok(json!({
        "label": ctx.config::<String>("label")?,
        "absent": ctx.config::<Option<String>>("absent")?,
        "all": ctx.all_config::<Value>()?,
        "secret": ctx.secret("TOKEN")?,
    }))
}

/// Posts the payload as JSON, and catches the refusal of a host that no upstream covers.
#[task(queue = "http")]
fn http(ctx: &Context, payload: Value) -> Result<Value> {
    let response = ctx.upstream("api").post("/orders?page=2").header("X-Colour", "red").json(&payload).send()?;
    let (status, seen) = (response.status(), response.header("X-Seen").map(|seen| seen.to_owned()));
    let refused = ctx.http().get("http://127.0.0.1:1/").send().err().map(|error| Error::from(error).to_string());
    Ok(json!({"status": status, "seen": seen, "body": response.json::<Value>()?, "refused": refused}))
}

/// An exception that nothing catches, from a function called `explode`.
#[task(queue = "crash")]
fn crash(ctx: &Context, word: String) -> Result<()> {
    ctx.state().add("crashed", 1)?;
    explode(&word)
}

#[inline(never)]
fn explode(word: &str) -> Result<()> {
    panic!("cannot cope with {word}")
}

/// `random` lists a value from each of the language's usual sources. `now` is in milliseconds.
#[task(queue = "chance")]
fn chance() -> Result<Value> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
    Ok(json!({"random": [getrandom::u64().map_err(Error::retry)?.to_string()], "now": now}))
}

#[derive(Deserialize)]
struct Count {
    #[serde(default)]
    fail: bool,
}

/// Gives and prints how many jobs of this queue the instance has run, this one included.
#[task(queue = "count")]
fn count(order: Count) -> Result<u32> {
    static JOBS: AtomicU32 = AtomicU32::new(0);
    let jobs = JOBS.fetch_add(1, Relaxed) + 1;
    println!("job {jobs}");
    if order.fail { Err(Error::fatal("asked to fail")) } else { Ok(jobs) }
}

#[wharfie_sdk::reply]
fn serve(ctx: &Context, request: Request) -> Result<Response> {
    ctx.state().add("requests", 1)?;
    if request.path() == "/crash" {
        explode("the request")?;
    }
    let seen = json!({
        "method": request.method(),
        "path": request.path(),
        "query": request.raw_query(),
        "colour": request.header("X-Colour"),
        "body": request.json::<Value>()?,
    });
    Ok(Response::json(&seen)?.with_status(201).with_header("X-Seen", "yes"))
}

/// Has one channel, with the records `doc-1` and `doc-2` on a page each. The cursor is a number.
struct Documents;

#[wharfie_sdk::connector]
impl Connector for Documents {
    fn synchronise(_: &Context, _: &Channel, page: &Page) -> connector::Result<Next> {
        let number = page.cursor::<u32>()?.unwrap_or(0) + 1;
        if number > 2 {
            return Ok(Next::done());
        }
        let entry = Entry::new(format!("doc-{number}"), format!("Document {number}"));
        page.record(Entry { version: Some("1".into()), binaries: vec![Binary::new("text")], ..entry });
        if number == 1 { Next::more(&number) } else { Next::caught_up(&number) }
    }

    fn fetch(_: &Context, binary: &Binary, out: &mut dyn Write) -> connector::Result<()> {
        Ok(write!(out, "The text of {}", binary.record)?)
    }
}
