//! Calls the functions of each imported interface, and tells what they gave.

use std::{
    collections::HashSet,
    env, fs,
    time::{Instant, SystemTime},
};

use crate::{
    A_CENTURY, text,
    wharfie::worker::{
        blobs::{Reader, Writer},
        config, job,
        jobs::{self, Options},
        log, secrets,
        sql::{self, Transaction, Value},
        state, steps,
        types::Error,
    },
};

macro_rules! told {
    ($($value:expr),+ $(,)?) => { vec![$(format!("{:?}", $value)),+] };
}

pub fn job() -> Vec<String> {
    told![
        job::id().starts_with("job_"),
        job::content_type(),
        job::headers(),
        job::key(),
        job::tags(),
        (job::attempt(), job::max_attempts()),
        job::idempotency_key().is_empty(),
    ]
}

pub fn state() -> Vec<String> {
    state::set("a/gone", b"1", None).unwrap();
    state::set("a/kept", b"2", Some(A_CENTURY)).unwrap();
    state::add("a/runs", 1).unwrap();
    state::delete("a/gone").unwrap();
    told![
        state::get("a/runs").unwrap().map(String::from_utf8),
        state::list_keys("a/", None, 10).unwrap().keys,
        matches!(state::get(""), Err(Error::Invalid(_))),
    ]
}

pub fn jobs() -> Vec<String> {
    let (delayed, timed) = (Options::new(), Options::new());
    delayed.set_delay(A_CENTURY);
    delayed.set_priority(-7);
    delayed.set_ttl(1000);
    delayed.set_attempts(2);
    delayed.set_header("from", "witness");
    delayed.set_key("own");
    delayed.set_unique("only", true);
    delayed.add_tag("made");
    timed.set_at(2 * A_CENTURY);
    told![
        jobs::enqueue("witness", &text("delayed"), Some(delayed)).is_ok(),
        jobs::enqueue("witness", &text("timed"), Some(timed)).is_ok(),
        matches!(jobs::enqueue("nowhere", &text(""), None), Err(Error::Denied(_))),
    ]
}

pub fn settings() -> Vec<String> {
    log::write(log::Level::Warn, "José was here");
    told![config::get("colour"), config::all(), secrets::get("PASSWORD").unwrap()]
}

pub fn write_blob(bytes: &[u8]) -> String {
    let writer = Writer::create("text/plain").unwrap();
    writer.write(bytes).unwrap();
    Writer::finish(writer, Some(1000)).unwrap()
}

pub fn blobs() -> Vec<String> {
    let reader = Reader::open(&write_blob(b"abc")).unwrap();
    reader.seek(1);
    told![reader.size(), reader.content_type(), reader.read(10).unwrap()]
}

pub fn sql() -> Vec<String> {
    let transaction = Transaction::begin("db").unwrap();
    told![
        sql::query("db", "SELECT $1::int + 1, 'a', NULL, true", &[Value::Integer(1)]).unwrap().rows,
        transaction.query("SELECT 1.5::float8 AS half", &[]).unwrap().columns[0].name,
        Transaction::commit(transaction).is_ok(),
        sql::query("db", "SELECT 1 / 0", &[]).unwrap_err().code,
    ]
}

/// Its second child is for an outside worker, and it ends once it has had the signal `go`.
pub fn flow() -> Vec<String> {
    let first = steps::begin("first");
    if first.is_none() {
        state::add("flows", 1).unwrap();
        steps::finish(b"1");
    }
    let second = steps::begin("second");
    if second.is_none() {
        steps::fail("no", true);
    }
    steps::sleep("nap", 1);
    steps::add_child("witness", &text("child"), None).unwrap();
    steps::add_child("outside", &text("child"), None).unwrap();
    let counts = steps::join("children");
    let results = steps::results("children", 0).into_iter();
    let results =
        results.map(|result| result.map(|body| String::from_utf8(body.bytes).unwrap()).map_err(|it| it.state));
    told![
        first,
        second,
        (counts.done, counts.dead),
        Vec::from_iter(results),
        steps::wait_for_signal("go", A_CENTURY).map(|body| body.bytes),
    ]
}

/// What Rust's library takes from WASI.
pub fn wasi() -> Vec<String> {
    println!("out");
    eprintln!("err");
    told![
        SystemTime::now() > SystemTime::UNIX_EPOCH,
        Instant::now() <= Instant::now(),
        HashSet::from([1]),
        env::var_os("HOME"),
        fs::read("/files/none").is_ok(),
    ]
}
