//! Records each paid Stripe Checkout session in PostgreSQL, once, and keeps a total for each currency.
//!
//! Make the tables with `schema.sql`, and point a Stripe webhook at `/hooks/stripe-orders/stripe`.

use serde::{Deserialize, Serialize};
use wharfie_sdk::{Context, Error, Result};

/// With a slow way to pay, a session completes unpaid and the second event follows.
const PAYING_EVENTS: [&str; 2] = ["checkout.session.completed", "checkout.session.async_payment_succeeded"];

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    created: i64,
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    object: serde_json::Value,
}

#[derive(Deserialize)]
struct Session {
    id: String,
    amount_total: i64,
    currency: String,
    customer_details: Option<Customer>,
}

#[derive(Deserialize)]
struct Customer {
    email: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Recorded,
    AlreadyRecorded,
    Ignored,
}

#[wharfie_sdk::task]
fn record(ctx: &Context, event: Event) -> Result<Verdict> {
    if !PAYING_EVENTS.contains(&&*event.kind) || event.data.object["payment_status"] != "paid" {
        return Ok(Verdict::Ignored);
    }
    let session = Session::deserialize(event.data.object).map_err(Error::fatal)?;
    let email = session.customer_details.and_then(|customer| customer.email);

    // A job may run again after its transaction has committed, and two events may tell of one
    // session. The primary key makes both harmless.
    let orders = ctx.sql("orders").begin()?;
    let added = orders.execute(
        "INSERT INTO orders (session, email, amount, currency, paid_at) VALUES ($1, $2, $3, $4, to_timestamp($5))
         ON CONFLICT (session) DO NOTHING",
        (&session.id, email, session.amount_total, &session.currency, event.created),
    )?;
    if added == 0 {
        return Ok(Verdict::AlreadyRecorded);
    }
    orders.execute(
        "INSERT INTO revenue (currency, amount) VALUES ($1, $2)
         ON CONFLICT (currency) DO UPDATE SET amount = revenue.amount + excluded.amount",
        (&session.currency, session.amount_total),
    )?;
    orders.commit()?;
    Ok(Verdict::Recorded)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wharfie_sdk::{sql::Rows, testing::TestWorker};

    #[test]
    fn only_a_paid_session_that_is_new_adds_to_the_revenue() {
        for (status, added, verdict, statements) in [
            ("paid", 1, "recorded", &["BEGIN", "INSERT", "INSERT", "COMMIT"][..]),
            ("paid", 0, "already_recorded", &["BEGIN", "INSERT", "ROLLBACK"]),
            ("unpaid", 1, "ignored", &[]),
        ] {
            let mut worker = TestWorker::new();
            worker.on_sql(move |_| Ok(Rows::changed(added)));
            let session = json!({"id": "cs_1", "amount_total": 250, "currency": "eur", "payment_status": status});
            let event = json!({"type": "checkout.session.completed", "created": 1, "data": {"object": session}});
            assert_eq!(worker.result("stripe-orders", event), Ok(json!(verdict)));
            assert_eq!(
                Vec::from_iter(worker.statements().iter().filter_map(|run| run.text.split(' ').next())),
                statements
            );
        }
    }
}
