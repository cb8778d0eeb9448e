//! Makes the HTTP call that a job describes, with the queue's retries, rate and concurrency.
//!
//! The payload is `{"method", "url", "headers", "query", "body"}`, of which only `url` is needed. The
//! result is `{"status", "headers", "body"}`. An error status fails the job, and is its failure's code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use wharfie_sdk::{Body, Context, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    /// `GET`, or `POST` if there is a body.
    method: Option<String>,
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// An array repeats its name.
    #[serde(default)]
    query: BTreeMap<String, Value>,
    /// Is sent as JSON. A string is sent bare if `headers` gives a `Content-Type` other than JSON.
    body: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Answer {
    status: u16,
    headers: BTreeMap<String, String>,
    body: Content,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Json(Box<RawValue>),
    Text(String),
    Bytes { blob: String },
}

#[wharfie_sdk::task]
fn call(ctx: &Context, call: Call) -> Result<Answer> {
    let method = call.method.as_deref().unwrap_or(if call.body.is_some() { "POST" } else { "GET" }).to_uppercase();
    let mut request = ctx.http().request(&method, &call.url);
    if matches!(&*method, "POST" | "PATCH") {
        // Lets a service that knows this header tell a retry from a new call.
        request = request.header("Idempotency-Key", ctx.job().idempotency_key());
    }
    for (name, value) in &call.headers {
        request = request.header(name, value);
    }
    for (name, values) in &call.query {
        for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            request = match value {
                Value::Null => request,
                Value::String(text) => request.query(name, text),
                other => request.query(name, other),
            };
        }
    }
    if let Some(json) = call.body {
        let is_bare =
            call.headers.iter().any(|(name, value)| name.eq_ignore_ascii_case("content-type") && !is_json(value));
        let text = is_bare.then(|| serde_json::from_str::<String>(json.get()).ok()).flatten();
        request = request.body(Body::new("application/json", text.unwrap_or_else(|| Box::<str>::from(json).into())));
    }

    let response = request.send()?;
    let (status, headers) = (response.status(), joined(response.headers()));
    let response = response.error_for_status().inspect_err(|_| {
        // Headers too large for the details must not cost the code.
        _ = ctx
            .describe_failure(status, json!({"response": {"headers": headers}}))
            .or_else(|_| ctx.describe_failure(status, Value::Null));
    })?;
    let content_type = headers.get("content-type").map_or("application/octet-stream", String::as_str);
    let body = match String::from_utf8(response.bytes()?) {
        Ok(text) if is_json(content_type) => serde_json::from_str(&text).map_or(Content::Text(text), Content::Json),
        Ok(text) => Content::Text(text),
        Err(binary) => Content::Bytes { blob: ctx.blobs().put(content_type, binary.as_bytes())? },
    };
    Ok(Answer { status, headers, body })
}

fn is_json(content_type: &str) -> bool {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    media_type == "application/json" || media_type.ends_with("+json")
}

/// The values of a repeated header are joined with commas.
fn joined(headers: &[(String, String)]) -> BTreeMap<String, String> {
    let mut all = BTreeMap::<_, String>::new();
    for (name, value) in headers {
        all.entry(name.clone()).and_modify(|values| values.extend([", ", value])).or_insert_with(|| value.clone());
    }
    all
}

#[cfg(test)]
mod tests {
    use wharfie_sdk::{Response, testing::TestWorker};

    use super::*;

    #[test]
    fn a_body_keeps_its_form_both_ways() {
        let mut worker = TestWorker::new();
        worker.on_http(|sent| Body::new(sent.header("content-type").unwrap(), sent.body.clone()).into());
        for (headers, body) in [(json!({}), json!({"a": 1})), (json!({"Content-Type": "text/csv"}), json!("a,b"))] {
            let call = json!({"url": "https://a.test/", "headers": headers, "query": {"n": [1, "x y"]}, "body": body});
            assert_eq!(worker.result::<Value>("rest", call).unwrap()["body"], body);
        }
        let sent = &worker.requests()[1];
        assert_eq!((&*sent.method, &*sent.url, &*sent.body), ("POST", "https://a.test/?n=1&n=x%20y", &b"a,b"[..]));

        let image = Body::new("image/png", [0x89, 0xff]);
        let response = Response::from(image.clone());
        worker.on_http(move |_| response.clone());
        let answer: Value = worker.result("rest", json!({"url": "https://a.test/"})).unwrap();
        assert_eq!(worker.blob(answer["body"]["blob"].as_str().unwrap()), Some(image));
    }
}
