//! An order as one function: reserve, wait for the signal `approve`, charge, and release on failure.
//!
//! Any JSON object is an order. One with `"card": "declined"` cannot be charged. The worker's state
//! stands in for a warehouse and a payment service, so it needs no upstream.

use std::time::Duration;

use serde_json::{Map, Value, json};
use wharfie_sdk::{Context, Error, Result};

const APPROVAL_TIME: Duration = Duration::from_secs(3 * 24 * 3600);

type Order = Map<String, Value>;

#[wharfie_sdk::task]
fn fulfil(ctx: &Context, order: Order) -> Result<Value> {
    let reservation = ctx.step("reserve", || reserve(ctx, &order))?;
    let charged = match ctx.wait_for_signal("approve", APPROVAL_TIME) {
        Some(_) => ctx.step("charge", || charge(ctx, &order)),
        None => Err(Error::fatal("nobody approved the order in time")),
    };
    match charged {
        Ok(receipt) => Ok(json!({"status": "charged", "reservation": reservation, "receipt": receipt})),
        Err(failure) => {
            ctx.step("release", || release(ctx, &reservation))?;
            Ok(json!({"status": "released", "reason": failure.to_string()}))
        }
    }
}

fn reserve(ctx: &Context, order: &Order) -> Result<String> {
    let reservation = format!("reservations/{}", ctx.job().id());
    ctx.state().set(&reservation, order)?;
    ctx.state().add("reserved", 1)?;
    Ok(reservation)
}

fn charge(ctx: &Context, order: &Order) -> Result<String> {
    if order.get("card").is_some_and(|card| card == "declined") {
        return Err(Error::fatal("the card was declined"));
    }
    ctx.state().add("charged", 1)?;
    // A body may run twice, so a real payment service would get this key, which is the step's own.
    Ok(ctx.job().idempotency_key())
}

fn release(ctx: &Context, reservation: &str) -> Result<()> {
    ctx.state().delete(reservation)?;
    Ok(ctx.state().add("reserved", -1)?)
}

#[cfg(test)]
mod tests {
    use wharfie_sdk::testing::TestWorker;

    use super::*;

    #[test]
    fn an_approved_order_is_reserved_and_charged_once() {
        let mut worker = TestWorker::new();
        worker.signal("approve", ());
        assert_eq!(worker.result::<Value>("order-flow", json!({})).unwrap()["status"], "charged");
        assert_eq!(worker.steps(), ["reserve", "approve", "charge"]);
        assert_eq!((worker.state("reserved"), worker.state("charged")), (Some(1), Some(1)));
    }

    #[test]
    fn a_declined_card_releases_the_reservation() {
        let mut worker = TestWorker::new();
        worker.signal("approve", ());
        let result = worker.result("order-flow", json!({"card": "declined"}));
        assert_eq!(result, Ok(json!({"status": "released", "reason": "the card was declined"})));
        assert_eq!((worker.state_keys(), worker.state("reserved")), (vec!["reserved"], Some(0)));
    }

    #[test]
    fn an_order_that_nobody_approves_is_released_and_never_charged() {
        let mut worker = TestWorker::new();
        assert_eq!(worker.result::<Value>("order-flow", json!({"card": 7})).unwrap()["status"], "released");
        assert_eq!(worker.steps(), ["reserve", "approve", "release"]);
        assert_eq!(worker.waited(), APPROVAL_TIME);
    }
}
