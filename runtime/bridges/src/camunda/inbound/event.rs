//! A job as expressions see it: in the shape of a request to Camunda's webhook connector.

use serde_json::{Map, Value, json};
use wharfie_model::{
    job::{Body, Job},
    text::without_bom,
};

/// `{request: {body, headers, params, method}}`. Only a hook's job has the last two.
pub(super) fn of(job: &Job) -> Result<Value, String> {
    let headers = job.headers.iter().filter(|(name, _)| !name.starts_with(':'));
    let headers = Map::from_iter(headers.map(|(name, value)| (name.to_ascii_lowercase(), value.as_str().into())));
    let params = fields(job.headers.get(":query").map_or(&[], String::as_bytes));
    let mut request = json!({"headers": headers, "params": params, "method": job.headers.get(":method")});
    request["body"] = body(&job.payload)?;
    Ok(Value::from_iter([("request", request)]))
}

fn body(payload: &Body) -> Result<Value, String> {
    let bytes = without_bom(&payload.bytes);
    let kind = payload.content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if bytes.is_empty() || kind == "application/x-www-form-urlencoded" {
        return Ok(fields(bytes));
    }
    serde_json::from_slice(bytes).or_else(|error| match str::from_utf8(bytes) {
        _ if payload.is_json() => Err(format!("the payload is not JSON: {error}")),
        Ok(text) => Ok(text.into()),
        Err(_) => Err("the payload is not UTF-8 text; send JSON, a form or text".into()),
    })
}

/// A name that is repeated keeps its first value.
fn fields(form: &[u8]) -> Value {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(form) {
        fields.entry(name).or_insert_with(|| value.into());
    }
    fields.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_read_by_its_content_type() {
        let read = |kind, bytes: &'static str| body(&Body::new(kind, bytes));
        assert_eq!(read("application/json", "\u{feff}{\"a\": 1}\r\n"), Ok(json!({"a": 1})));
        assert_eq!(read("application/json", ""), Ok(json!({})));
        assert_eq!(read("application/x-www-form-urlencoded; charset=utf-8", "a=1+2&a=3"), Ok(json!({"a": "1 2"})));
        assert_eq!(read("application/xml", "<a/>"), Ok(json!("<a/>")));
        assert!(read("application/json", "{").is_err());
    }
}
