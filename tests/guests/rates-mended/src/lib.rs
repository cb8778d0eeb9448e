//! `rates`, mended. It also asks in another order, asks for less, reads a body that `rates` drops, and writes more.

use serde_json::Value;
use wharfie_sdk::{Context, Error, Result};

#[wharfie_sdk::task]
fn price(ctx: &Context, amount: f64) -> Result<f64> {
    ctx.info(ctx.upstream("bank").get("/status").send()?.text()?);
    let quote: Value = ctx.upstream("bank").get("/rate").send()?.json()?;
    let rate = quote["rate"].as_f64().or_else(|| quote["rate"].as_str()?.parse().ok());
    let fee: f64 = ctx.state().get("fee")?.unwrap_or_default();
    let total = amount * rate.ok_or(Error::fatal("the bank gave no rate"))? + fee;
    ctx.state().set("last", &total)?;
    ctx.upstream("bank").post("/orders").send()?.error_for_status()?;
    Ok(total)
}
