//! Answers a request to `/hooks/echo/echo` with the JSON in its body.

use serde_json::Value;
use wharfie_sdk::Result;

// A body that is not JSON gets a 400 before this runs.
#[wharfie_sdk::reply]
fn echo(body: Value) -> Result<Value> {
    Ok(body)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wharfie_sdk::{Body, Request, testing::TestWorker};

    #[test]
    fn json_comes_back_and_anything_else_is_a_bad_request() {
        let mut worker = TestWorker::new();
        let response = worker.reply(Request::new("POST", "/").with_body(json!({"a": [1]})));
        assert_eq!((response.status, &*response.body), (200, &br#"{"a":[1]}"#[..]));
        let response = worker.reply(Request::new("POST", "/").with_body(Body::new("application/json", "{")));
        assert_eq!(response.status, 400);
    }
}
