use serde_json::json;

use super::{read, serve, signature};
use crate::support::{
    Reply,
    postgres::{self, psql},
};

const SECRET: &str = "whsec_0123456789abcdef";

#[tokio::test]
async fn a_paid_session_counts_once_however_many_events_tell_of_it() {
    if !postgres::is_installed() {
        return;
    }
    let database = postgres::shared().new_database();
    psql(&database, &read("stripe-orders", "schema.sql"));
    let server = serve("stripe-orders", &[("ORDERS_DATABASE", &database), ("STRIPE_WEBHOOK_SECRET", SECRET)]).await;

    for (id, session, status, verdict) in [
        ("evt_1", "cs_1", "paid", "recorded"),
        ("evt_2", "cs_1", "paid", "already_recorded"),
        ("evt_3", "cs_2", "unpaid", "ignored"),
        ("evt_4", "cs_3", "paid", "recorded"),
    ] {
        let object = json!({
            "id": session,
            "amount_total": 250,
            "currency": "eur",
            "payment_status": status,
            "customer_details": {"email": "o'neil@example.com"},
        });
        let event =
            json!({"id": id, "type": "checkout.session.completed", "created": 86_400, "data": {"object": object}});
        let now = jiff::Timestamp::now().as_second();
        let signed = format!("t={now},v1={}", signature(SECRET, &format!("{now}.{event}")));
        let request = server.client.post(format!("{}/hooks/stripe-orders/stripe", server.url));
        let receipt = Reply::to(request.header("stripe-signature", signed).json(&event)).await.json(200);
        let job = server.ended(receipt["id"].as_str().unwrap()).await;
        assert_eq!(job["result"], verdict, "{job}");
    }
    let orders = psql(&database, "SELECT session, email, extract(epoch FROM paid_at)::int FROM orders ORDER BY 1");
    assert_eq!(orders, "cs_1|o'neil@example.com|86400\ncs_3|o'neil@example.com|86400");
    assert_eq!(psql(&database, "SELECT * FROM revenue"), "eur|500");
}
