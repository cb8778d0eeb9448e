//! The worker of `scripts/chaos`. Each job leaves marks in state, in children and at the upstream `outside`,
//! so that a client can tell afterwards whether its effects were made once, twice or in part.

use std::{hint::black_box, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wharfie_sdk::{
    Context, Error, Outcome, Request, Response, Result,
    connector::{self, Channel, Connector, Delivered, Entry, Next, Page},
};

const VERSIONS_OF_A_RECORD: u64 = 3;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Order {
    name: String,
    /// The counter that it adds one to, unread.
    tally: String,
    /// The counter that it reads and raises. The new value is its ticket.
    roll: Option<String>,
    /// The path that it calls at the upstream.
    call: Option<String>,
    /// What it does once all its effects are made.
    then: Option<Ending>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Ending {
    FailOnce,
    Fatal,
    Trap,
    Spin,
    Leak,
    FloodLog,
    FloodChildren,
}

#[wharfie_sdk::task]
fn order(ctx: &Context, order: Order) -> Result<Value> {
    let call = order.call.map(|path| call(ctx, &path, &order.name)).transpose()?;
    let ticket = order.roll.map(|roll| draw(ctx, &roll)).transpose()?;
    ctx.state().add(&order.tally, 1)?;
    let receipt = ctx.enqueue("receipts", &order.name)?;
    match order.then {
        Some(Ending::FailOnce) if ctx.job().attempt() == 1 => Err(Error::retry("as ordered")),
        Some(Ending::FailOnce) | None => Ok(json!({"call": call, "ticket": ticket, "receipt": receipt})),
        Some(Ending::Fatal) => Err(Error::fatal("as ordered")),
        Some(Ending::Trap) => panic!("as ordered"),
        Some(Ending::Spin) => for_ever(|| black_box(())),
        Some(Ending::Leak) => for_ever(|| black_box(vec![1_u8; 1 << 20].leak())),
        Some(Ending::FloodLog) => for_ever(|| ctx.info("x".repeat(1 << 10))),
        Some(Ending::FloodChildren) => for_ever(|| ctx.enqueue("receipts", "x".repeat(1 << 16))),
    }
}

#[wharfie_sdk::task(queue = "receipts")]
fn receipt(_name: String) -> Result<()> {
    Ok(())
}

#[wharfie_sdk::task(queue = "ticks")]
fn tick(_: Value) -> Result<()> {
    Ok(())
}

/// Draws a ticket in each of so many rounds, and carries them along in its checkpoint.
#[wharfie_sdk::task(queue = "rounds")]
fn round(ctx: &Context, rounds: usize) -> Result<Outcome<Vec<u64>>> {
    let mut tickets: Vec<u64> = ctx.job().checkpoint()?.unwrap_or_default();
    tickets.push(draw(ctx, "rounds")?);
    if tickets.len() < rounds {
        Outcome::again(Duration::from_millis(100), &tickets)
    } else {
        Ok(Outcome::Done(tickets))
    }
}

#[wharfie_sdk::task(queue = "sequels")]
fn sequel(_: Value) -> Result<()> {
    Ok(())
}

#[wharfie_sdk::task(queue = "flows")]
fn flow(ctx: &Context, name: String) -> Result<Value> {
    let step = |step: &str| {
        ctx.step(step, || {
            call(ctx, "/quick", &format!("{name} {step}"))?;
            draw(ctx, &format!("flows/{step}"))
        })
    };
    let opened = step("open")?;
    ctx.sleep("rest", Duration::from_millis(200));
    let child = Order { name: format!("{name} child"), tally: "tally/children".into(), ..Order::default() };
    let child: Value = ctx.call("child", "orders", child)?;
    let signal = ctx.wait_for_signal("go", Duration::from_secs(3600)).map(|body| body.json::<Value>()).transpose()?;
    Ok(json!({"opened": opened, "child": child, "signal": signal, "closed": step("close")?}))
}

#[wharfie_sdk::task(queue = "deliveries")]
fn deliver(ctx: &Context, _: Delivered) -> Result<u64> {
    draw(ctx, "deliveries")
}

#[wharfie_sdk::reply]
fn answer(ctx: &Context, request: Request) -> Result<Response> {
    Response::json(&draw(ctx, &request.json::<String>()?)?)
}

struct Source;

#[wharfie_sdk::connector]
impl Connector for Source {
    /// Change number `n` of the source is version `n` of some record.
    fn synchronise(ctx: &Context, _: &Channel, page: &Page) -> connector::Result<Next> {
        let start: u64 = page.cursor()?.unwrap_or(0);
        let end: u64 = ctx.upstream("outside").post("/changes").json(&start).send()?.error_for_status()?.json()?;
        for change in start..end {
            let record = Entry::new(change / VERSIONS_OF_A_RECORD, "A record");
            page.record(Entry { version: Some(change.to_string()), ..record });
        }
        ctx.state().add("read", (end - start) as i64)?;
        if end > start { Next::more(&end) } else { Next::caught_up(&end) }
    }
}

/// Gives the number that the upstream has for this call.
fn call(ctx: &Context, path: &str, subject: &str) -> Result<u64> {
    let request = ctx.upstream("outside").post(path).header("idempotency-key", ctx.job().idempotency_key());
    Ok(request.json(&subject).send()?.error_for_status()?.json()?)
}

/// A lost update would give two jobs one ticket, and an effect that was made twice would skip one.
fn draw(ctx: &Context, roll: &str) -> Result<u64> {
    let ticket = ctx.state().get::<u64>(roll)?.unwrap_or(0) + 1;
    ctx.state().set(roll, &ticket)?;
    Ok(ticket)
}

fn for_ever<Ignored>(act: impl Fn() -> Ignored) -> ! {
    loop {
        act();
    }
}
