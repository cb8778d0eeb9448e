use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{point, sections};
use crate::support::{Reply, Site, guests, projects, upstream::MockUpstream};

const NAME: &str = "contact-import";

#[tokio::test]
async fn each_batch_is_sent_until_it_is_taken_and_bad_rows_are_reported() {
    let component = projects::build(&guests::repository().join("guests").join(NAME), NAME).await;
    let calls = Arc::new(AtomicU32::new(0));
    let crm = MockUpstream::start(move |_| {
        let is_second = calls.fetch_add(1, Relaxed) == 1;
        async move { if is_second { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::NO_CONTENT } }
    })
    .await;
    let server = Site::bare(None).with_component(NAME, &component).await.start(&[]).await;
    server.set_secret("CRM_TOKEN", "crm-token").await;
    server.upload(NAME, component, &sections(NAME)).await.json(201);
    point(&server, NAME, "crm", &crm.url).await;

    let rows = String::from_iter((0..101).map(|row| format!("\"Zoë, {row}\",ZOE{row}@example.com\r\n")));
    let upload = server.request(Method::POST, "/v1/blobs").header("content-type", "text/csv");
    let file = Reply::to(upload.body(format!("\u{feff}Name,Email\r\n{rows}Nobody,none\r\n"))).await.json(201);
    let job = server.run(NAME, &json!({"file": file["id"]})).await;
    assert_eq!([&job["result"]["imported"], &job["result"]["rejected"]], [101, 1], "{job}");
    let report = format!("/v1/blobs/{}", job["result"]["report"].as_str().unwrap());
    let report = server.send(Method::GET, &report).await;
    assert_eq!(&report.bytes[..], b"contact,fault\r\n102,email is not an address");

    let [first, failed, repeated] = &crm.requests()[..] else { panic!("{:?}", crm.requests()) };
    assert_eq!(first.headers()["authorization"], "Bearer crm-token");
    let keys = [first, failed, repeated].map(|request| &request.headers()["idempotency-key"]);
    assert!(keys[0] != keys[1] && keys[1] == keys[2], "{keys:?}");
    let last: Value = serde_json::from_slice(repeated.body()).unwrap();
    assert_eq!(last, json!([{"name": "Zoë, 100", "email": "zoe100@example.com"}]));
}
