//! The guest of the benchmarks' matrix. A payload names a chore, and the result shows that it was done.

mod crunch;

use std::{io, time::Duration};

use serde::{Deserialize, Serialize};
use wharfie_sdk::{Context, Error, Result};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Order {
    n: u64,
    pad: String,
    chore: Option<Chore>,
    times: u64,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Chore {
    Echo,
    Crunch,
    State,
    Call,
    Log,
    Blob,
    Statements,
    Rows,
    Steps,
    Sleeps,
    Signal,
    Children,
}

#[derive(Deserialize, Serialize)]
struct Receipt {
    n: u64,
    length: usize,
    value: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pad: String,
}

#[derive(Deserialize)]
struct Reply {
    greeting: String,
}

#[derive(Serialize)]
struct Person {
    name: String,
}

#[wharfie_sdk::task]
fn work(ctx: &Context, order: Order) -> Result<Receipt> {
    let value = order.chore.map_or(Ok(0), |chore| perform(ctx, chore, &order))?;
    let Order { n, pad, chore, .. } = order;
    let length = pad.len();
    Ok(Receipt { n, length, value, pad: if matches!(chore, Some(Chore::Echo)) { pad } else { String::new() } })
}

#[wharfie_sdk::reply]
fn answer(ctx: &Context, order: Order) -> Result<Receipt> {
    work(ctx, order)
}

/// Gives how many times the chore was seen to succeed, or for `Crunch` its sum.
fn perform(ctx: &Context, chore: Chore, &Order { n, ref pad, times, .. }: &Order) -> Result<u64> {
    let count = |once: &dyn Fn(u64) -> Result<bool>| (0..times).map(|index| once(index).map(u64::from)).sum();
    match chore {
        Chore::Echo => Ok(0),
        Chore::Crunch => Ok(crunch::crunch(times)),
        Chore::State => count(&|index| {
            let key = format!("{n}/{}", index / 2);
            if index % 2 == 0 {
                return Ok(ctx.state().get::<u64>(&key)?.is_none());
            }
            Ok(ctx.state().set(&key, &n).map(|()| true)?)
        }),
        Chore::Call => count(&|_| {
            let response = ctx.upstream("api").post("/greet").json(&Person { name: n.to_string() }).send()?;
            Ok(response.error_for_status()?.json::<Reply>()?.greeting == format!("Hello, {n}!"))
        }),
        Chore::Log => count(&|index| {
            ctx.info(format_args!("line {index} of job {n}"));
            Ok(true)
        }),
        Chore::Blob => {
            let mut copy = ctx.blobs().create("application/octet-stream")?;
            let bytes = io::copy(&mut ctx.blobs().open(pad)?, &mut copy)?;
            Ok(copy.finish().map(|_| bytes)?)
        }
        Chore::Statements => {
            count(&|index| Ok(ctx.sql("db").query("SELECT $1::int8", (index as i64,))?.first()? == Some(index)))
        }
        Chore::Rows => {
            let rows = ctx.sql("db").query("SELECT n, n::text FROM generate_series(1, $1::int8) n", (times as i64,))?;
            Ok(rows.all::<(u64, String)>()?.iter().filter(|(number, text)| text.parse() == Ok(*number)).count() as u64)
        }
        Chore::Steps => count(&|index| Ok(ctx.step(&format!("step-{index}"), || Ok(index))? == index)),
        Chore::Sleeps => count(&|index| {
            ctx.sleep(&format!("sleep-{index}"), Duration::from_millis(1));
            Ok(true)
        }),
        Chore::Signal => count(&|_| {
            let signal = ctx.wait_for_signal("go", Duration::from_secs(600)).ok_or(Error::fatal("no signal came"))?;
            Ok(signal.json::<u64>()? == n)
        }),
        Chore::Children => {
            let orders = (0..times).map(|n| Order { n, ..Order::default() });
            let children = ctx.fan_out("children", pad, orders)?;
            let receipts = children.results().filter_map(|result| result.ok()?.json::<Receipt>().ok());
            Ok(receipts.zip(0..).filter(|(receipt, n)| receipt.n == *n).count() as u64)
        }
    }
}
