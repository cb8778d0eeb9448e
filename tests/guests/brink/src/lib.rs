//! Uses an exact amount of one thing, for the tests of limits. An order is the text `THING AMOUNT`: a job's
//! payload, a connection's config value `order`, or a request's query with `=` for the space.
//!
//! It has no SDK, so that nothing stands between an amount and the host.

#![cfg(target_arch = "wasm32")]

mod connector;
mod http;

use std::{hint::black_box, thread, time::Duration};

use exports::wharfie::worker::task::{self, Continuation, Outcome};
use wharfie::worker::{
    blobs::Writer,
    job,
    jobs::{self, Options},
    log, sql, state, steps,
    types::{Body, Error},
};

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package test:brink;
        world all {
            include wharfie:worker/task-worker@0.1.0;
            export wharfie:worker/source@0.1.0;
        }",
    generate_all,
});

/// A total is made of pieces of this size.
const PIECE: usize = 4 << 20;
/// A queue that nothing consumes.
const SINK: &str = "sink";

struct Brink;

export!(Brink);

impl task::Guest for Brink {
    fn run(_: String, payload: Vec<u8>) -> Outcome {
        let Some(order) = parse(&payload) else { return Outcome::Done(filler(0)) };
        match order {
            ("result", amount) => Outcome::Done(filler(amount)),
            ("checkpoint", amount) if job::checkpoint().is_none() => {
                Outcome::Again(Continuation { delay: 0, checkpoint: vec![0; amount] })
            }
            ("error", amount) => Outcome::Fatal("x".repeat(amount)),
            ("attempts", amount) if (job::attempt() as usize) < amount => Outcome::Retry("too early".into()),
            ("checkpoint" | "attempts", _) => Outcome::Done(filler(0)),
            (thing, amount) => consume(thing, amount).map_or_else(Outcome::Fatal, |()| Outcome::Done(filler(0))),
        }
    }
}

fn parse(order: &[u8]) -> Option<(&str, usize)> {
    let (thing, amount) = str::from_utf8(order.get(..64).unwrap_or(order)).ok()?.split_once([' ', '='])?;
    Some((thing, amount.parse().ok()?))
}

fn filler(length: usize) -> Body {
    Body { content_type: "a/b".into(), bytes: vec![0; length] }
}

/// The sizes of the pieces that make up `total`, each with its number in two digits.
fn pieces(total: usize) -> impl Iterator<Item = (String, usize)> {
    (0..total.div_ceil(PIECE)).map(move |number| (format!("{number:02}"), PIECE.min(total - number * PIECE)))
}

fn consume(thing: &str, amount: usize) -> Result<(), String> {
    let text = || "x".repeat(amount);
    match thing {
        "memory" => drop(black_box(Vec::<u8>::with_capacity(amount))),
        "seconds" => thread::sleep(Duration::from_secs(amount as u64)),
        "resources" => drop(Vec::from_iter((0..amount).map(|_| Options::new()))),
        "log" => (0..amount / 1024).for_each(|_| log::write(log::Level::Info, &"x".repeat(1024))),
        "progress" => {
            job::report_progress(0.0, &text());
            thread::sleep(Duration::MAX);
        }
        "code" => job::describe_failure(&text(), "1")?,
        "details" => job::describe_failure("code", &format!("\"{}\"", "x".repeat(amount - 2)))?,
        "levels" => job::describe_failure("code", &("[".repeat(amount) + &"]".repeat(amount)))?,

        "state-key" => state::set(&text(), b"", None)?,
        "state-value" => state::set("key", &vec![0; amount], None)?,
        "state-keys" => (0..amount).try_for_each(|number| state::set(&number.to_string(), b"", None))?,
        // One byte over a whole number of pieces must not become a key of two.
        "state-bytes" => {
            state::set("k", &vec![0; amount % PIECE + PIECE - 1], None)?;
            let mut rest = pieces(amount - amount % PIECE - PIECE);
            rest.try_for_each(|(key, size)| state::set(&key, &vec![0; size - key.len()], None))?;
        }

        "payload" => _ = jobs::enqueue(SINK, &filler(amount), None)?,
        "headers" => enqueue_with(|options| options.set_header("h", &"x".repeat(amount - 1)))?,
        "key" => enqueue_with(|options| options.set_key(&text()))?,
        "tags" => enqueue_with(|options| (0..amount).for_each(|tag| options.add_tag(&tag.to_string())))?,
        "jobs" => (0..amount).try_for_each(|_| enqueue_with(|_| ()))?,
        "job-bytes" => pieces(amount).try_for_each(|(_, size)| jobs::enqueue(SINK, &filler(size), None).map(drop))?,

        "steps" => (0..amount).for_each(|number| step(&number.to_string(), 0)),
        "step-name" => step(&text(), 0),
        "step-value" => step("step", amount),
        "step-bytes" => pieces(amount).for_each(|(name, size)| step(&name, size)),
        "children" => {
            (0..amount).try_for_each(|_| steps::add_child("brink", &filler(0), None))?;
            steps::join("children");
        }

        "blobs" => (0..amount).try_for_each(|_| Writer::finish(Writer::create("a/b")?, None).map(drop))?,
        "statement" => query(&format!("SELECT 1{}", " ".repeat(amount - "SELECT 1".len())))?,
        "rows" => query(&format!("SELECT repeat('x', {amount})"))?,
        "calls" => drop((0..amount).map(|_| http::get("/unending", 0)).collect::<Result<Vec<_>, _>>()?),
        "call-headers" => drop(http::get("/bytes?0", amount)?),
        "download" => http::drain(&http::get(&format!("/bytes?{amount}"), 0)?)?,
        "silence" => drop(http::get(&format!("/silence?{amount}"), 0)?),
        _ => panic!("there is no such thing as {thing}"),
    }
    Ok(())
}

fn enqueue_with(set: impl Fn(&Options)) -> Result<(), Error> {
    let options = Options::new();
    set(&options);
    jobs::enqueue(SINK, &filler(0), Some(options)).map(drop)
}

fn step(name: &str, size: usize) {
    if steps::begin(name).is_none() {
        steps::finish(&vec![0; size]);
    }
}

fn query(statement: &str) -> Result<(), String> {
    sql::query("db", statement, &[]).map(drop).map_err(|failure| failure.message)
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        let (Error::Denied(text) | Error::Invalid(text) | Error::TooLarge(text) | Error::Other(text)) = error;
        text
    }
}
