//! A worker whose payload is the script of a flow: an array of actions. The result is each one's output.
//!
//! Its queue `flow` is what the benchmarks run: `guests/hello`'s work, in three steps.

use std::{thread, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_sdk::{Child, Context, Error, Options, Request, Response, Result};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Step(String, Vec<Action>),
    /// So many empty steps.
    Steps(u32),
    Sleep(String, u64),
    Signal(String, u64),
    /// A step's name, a queue and a payload.
    Call(String, String, Value),
    /// A call whose child has this key.
    CallWithKey(String, String, Value, String),
    /// A step's name, and its children: so many for a queue, with a payload and a delay.
    FanOut(String, Vec<(u32, String, Value, u64)>),
    /// Outputs `{"ok": output}` or `{"error": text}`.
    Try(Box<Action>),
    Echo(Value),
    Get(String),
    Add(String),
    Increment(String),
    /// Sets the key to what the last `get` gave.
    Copy(String),
    Enqueue(String),
    WriteBlob,
    Post(String),
    Config(String),
    IdempotencyKey,
    Attempt,
    /// Reports this as its progress, and holds the run until the key exists, without reading it.
    Gate(String),
    RequireKey(String),
    FailBeforeAttempt(u32),
    Retry(String),
    Fatal(String),
}

struct Run<'a> {
    ctx: &'a Context,
    last_read: Value,
}

#[wharfie_sdk::task]
fn follow(ctx: &Context, script: Vec<Action>) -> Result<Value> {
    Run { ctx, last_read: Value::Null }.all(script)
}

#[wharfie_sdk::reply]
fn answer(ctx: &Context, request: Request) -> Result<Response> {
    Response::json(&follow(ctx, request.json()?)?)
}

#[derive(Deserialize)]
struct Person {
    name: String,
}

#[wharfie_sdk::task(queue = "flow")]
fn greet(ctx: &Context, person: Person) -> Result<Value> {
    let counted = |step, value: String| ctx.step(step, || Ok(ctx.state().add(step, 1).map(|()| value)?));
    let name = counted("read", person.name)?;
    let greeting = counted("write", format!("Hello, {name}"))?;
    Ok(json!({"greeting": counted("sign", greeting + "!")?}))
}

impl Run<'_> {
    fn all(&mut self, script: Vec<Action>) -> Result<Value> {
        script.into_iter().map(|action| self.perform(action)).collect()
    }

    fn perform(&mut self, action: Action) -> Result<Value> {
        let (ctx, state) = (self.ctx, self.ctx.state());
        let mut output = Value::Null;
        match action {
            Action::Step(name, body) => output = ctx.step(&name, || self.all(body))?,
            Action::Steps(count) => (0..count).try_for_each(|index| ctx.step(&format!("step-{index}"), || Ok(())))?,
            Action::Sleep(name, ms) => ctx.sleep(&name, Duration::from_millis(ms)),
            Action::Signal(name, ms) => {
                if let Some(body) = ctx.wait_for_signal(&name, Duration::from_millis(ms)) {
                    output = body.json()?;
                }
            }
            Action::Call(name, queue, payload) => output = ctx.call(&name, &queue, payload)?,
            Action::CallWithKey(name, queue, payload, key) => {
                output = ctx.call_with(&name, &queue, payload, &Options::new().key(key))?;
            }
            Action::FanOut(name, groups) => output = fan_out(ctx, &name, groups)?,
            Action::Try(action) => match self.perform(*action) {
                Ok(done) => output = json!({ "ok": done }),
                Err(error) => output = json!({"error": error.to_string()}),
            },
            Action::Echo(value) => output = value,
            Action::Get(key) => {
                output = state.get(&key)?.unwrap_or_default();
                self.last_read = output.clone();
            }
            Action::Add(key) => state.add(&key, 1)?,
            Action::Increment(key) => {
                output = (state.get::<i64>(&key)?.unwrap_or(0) + 1).into();
                state.set(&key, &output)?;
            }
            Action::Copy(key) => state.set(&key, &self.last_read)?,
            Action::Enqueue(queue) => output = ctx.enqueue(&queue, json!([]))?.into(),
            Action::WriteBlob => output = ctx.blobs().put("text/plain", b"kept")?.into(),
            Action::Post(path) => _ = ctx.upstream("api").post(&path).send()?.error_for_status()?,
            Action::Config(key) => output = ctx.config(&key)?,
            Action::IdempotencyKey => output = ctx.job().idempotency_key().into(),
            Action::Attempt => output = ctx.job().attempt().into(),
            Action::Gate(key) => {
                while state.keys(&key).next().transpose()?.is_none() {
                    ctx.report_progress(0.0, &key);
                    thread::sleep(Duration::from_millis(20));
                }
            }
            Action::RequireKey(key) => output = state.get(&key)?.ok_or(Error::Fatal(format!("{key} is missing")))?,
            Action::FailBeforeAttempt(wanted) if ctx.job().attempt() < wanted => return Err(Error::retry("too early")),
            Action::FailBeforeAttempt(_) => {}
            Action::Retry(text) => return Err(Error::Retry(text)),
            Action::Fatal(text) => return Err(Error::Fatal(text)),
        }
        Ok(output)
    }
}

/// Outputs the counts, how many results there were, and each failure with its place.
fn fan_out(ctx: &Context, name: &str, groups: Vec<(u32, String, Value, u64)>) -> Result<Value> {
    let mut children = Vec::new();
    for (count, queue, payload, delay) in groups {
        let child = Child::new(&queue, payload)?.options(Options::new().delay(Duration::from_millis(delay)));
        children.extend(vec![child; count as usize]);
    }
    let joined = ctx.fan_out_with(name, children)?;
    let (mut results, mut failures) = (0, Vec::new());
    for (place, result) in joined.results().enumerate() {
        match result {
            Ok(_) => results += 1,
            Err(failure) => failures.push(json!([place, failure.state, failure.message])),
        }
    }
    Ok(json!({"counts": joined.counts, "results": results, "failures": failures}))
}
