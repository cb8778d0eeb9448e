//! Prices an order, and panics on a rate that comes as text. `rates-mended` is its next version.

use std::{
    hash::{BuildHasher, RandomState},
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::Value;
use wharfie_sdk::{Context, Result};

#[wharfie_sdk::task]
fn price(ctx: &Context, amount: f64) -> Result<f64> {
    let began = Instant::now();
    thread::sleep(Duration::from_millis(2));
    let (now, chance) = (SystemTime::now(), RandomState::new().hash_one(0));
    ctx.info(format_args!("{now:?}, {:?} in, chance {chance}", began.elapsed()));

    let fee: f64 = ctx.state().get("fee")?.unwrap_or_default();
    ctx.upstream("bank").get("/status").send()?;
    ctx.upstream("bank").get("/news").send()?.text()?;
    let quote: Value = ctx.upstream("bank").get("/rate").send()?.json()?;
    Ok(amount * quote["rate"].as_f64().expect("the rate is a number") + fee)
}
