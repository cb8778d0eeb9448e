//! Microsoft Graph signs nothing: each notification holds the secret as its `clientState`.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use wharfie_model::text::without_bom;

use super::verify::mac;

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(borrow)]
    value: Vec<Notification<'a>>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    #[serde(borrow, rename = "clientState")]
    client_state: &'a RawValue,
}

/// Gives the body with `null` for each `clientState`, and every other byte as it came.
pub fn confirm(keys: &[&str], body: &[u8]) -> Result<Bytes, String> {
    // The parser's own words could quote the secret.
    let batch = serde_json::from_slice::<Batch>(without_bom(body)).ok().filter(|batch| !batch.value.is_empty());
    let batch = batch.ok_or("the body is not a `value` list of notifications that each have a clientState")?;
    let (mut kept, mut copied_to) = (Vec::new(), 0);
    for (index, Notification { client_state }) in batch.value.into_iter().enumerate() {
        let written = client_state.get();
        if !serde_json::from_str::<String>(written).is_ok_and(|state| mac::is_key(state.as_bytes(), keys)) {
            return Err(format!("the clientState of notification {} is not the hook's secret", index + 1));
        }
        // A raw value is a slice of the body.
        let start = written.as_ptr().addr() - body.as_ptr().addr();
        kept.extend_from_slice(&body[copied_to..start]);
        kept.extend_from_slice(b"null");
        copied_to = start + written.len();
    }
    kept.extend_from_slice(&body[copied_to..]);
    Ok(kept.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notification_must_know_the_secret_and_none_keeps_it() {
        let body = br#"{"value": [{"clientState": "new", "n": 1.0}, {"id": 2, "clientState":"\u006fld" }]}"#;
        let kept = r#"{"value": [{"clientState": null, "n": 1.0}, {"id": 2, "clientState":null }]}"#;
        assert_eq!(confirm(&["new", "old"], body).unwrap(), kept);
        assert!(confirm(&["new"], body).unwrap_err().contains("notification 2"));
        for body in [r#"{"value": []}"#, r#"{"value": [{}]}"#, r#"{"value": [{"clientState": null}]}"#, "new"] {
            assert!(confirm(&["new"], body.as_bytes()).is_err(), "{body}");
        }
    }
}
