//! The envelope, and the way from and to zones.
//!
//! `envelopes.json` holds `TEXT` and an empty text, sealed with Python's `hashlib` and `openssl enc`.

#![cfg(feature = "dropzone")]

use serde_json::{Value, json};
use wharfie_sdk::{
    Body, Context, Error, Result,
    dropzone::{Derivation, Dropoff, Key, Pickup, open, seal},
    testing::TestWorker,
};

const TEXT: &str = "Grüße, \"Ada\" 🦀\r\n";
const PASSWORD: &str = "pässword-0123456789";
const EXPIRES: &str = "2040-01-01T00:00:00Z";
const SALT: &str = "sält and pepper";

fn vector(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("envelopes.json")).unwrap()[name].take()
}

fn key(derivation: Derivation) -> Key {
    Key::new(PASSWORD, SALT).with_derivation(derivation)
}

fn vectors() -> [(Value, &'static str, Option<Key>); 4] {
    [
        (vector("plain"), TEXT, None),
        (vector("before_1_11"), TEXT, Some(key(Derivation::Before1_11))),
        (vector("since_1_11"), TEXT, Some(key(Derivation::Since1_11))),
        (vector("empty"), "", Some(key(Derivation::Before1_11))),
    ]
}

fn failure(envelope: impl ToString, key: Option<&Key>) -> Error {
    open(&envelope.to_string(), key).unwrap_err().into()
}

#[test]
fn one_key_opens_every_kind_of_envelope_and_says_which_it_was() {
    for (envelope, text, fitting) in vectors() {
        let opened = open(&format!("{envelope:#}"), Some(&Key::new(PASSWORD, SALT))).unwrap();
        assert_eq!((&*opened.text, opened.key), (text, fitting));
    }
}

#[test]
fn a_sealed_envelope_differs_from_the_vector_only_in_its_fillers() {
    for (expected, text, key) in vectors() {
        let sealed = seal(text, key.as_ref());
        assert_eq!(open(&sealed, key.as_ref()).unwrap().text, text);
        let mut sealed: Value = serde_json::from_str(&sealed).unwrap();
        if key.is_some() {
            sealed["Length"] = expected["Length"].clone();
        }
        assert_eq!(sealed, expected);
    }
}

#[test]
fn a_text_keeps_a_byte_order_mark_of_its_own() {
    let key = Key::new(PASSWORD, SALT);
    assert_eq!(open(&seal("\u{feff}a", Some(&key)), Some(&key)).unwrap().text, "\u{feff}a");
}

#[test]
fn a_missing_or_wrong_key_is_retried_and_never_shown() {
    for envelope in ["before_1_11", "since_1_11", "empty"].map(vector) {
        assert!(matches!(failure(&envelope, None), Error::Retry(cause) if cause.contains("it is encrypted")));
        for wrong in [Key::new("wrong", SALT), Key::new(PASSWORD, "wrong")] {
            let error = failure(&envelope, Some(&wrong));
            assert!(matches!(error, Error::Retry(cause) if cause.contains("the password or the salt is wrong")));
        }
    }
    assert_eq!(format!("{:?}", Key::new(PASSWORD, SALT)), "Key { derivation: Before1_11, .. }");
}

#[test]
fn bare_text_is_fatal_and_quoted_only_in_part() {
    for bare in ["", "hello", r#"{"name": "Ada"}"#, &json!("x".repeat(10_000)).to_string()] {
        let error = failure(bare, None);
        assert!(matches!(error, Error::Fatal(cause) if cause.contains("not an envelope") && cause.len() < 400));
    }
}

#[test]
fn a_changed_text_length_or_hash_is_fatal() {
    let key = Key::new(PASSWORD, SALT);
    let other = vector("empty");
    let changes = [
        ("plain", "Payload", json!(TEXT.replace("Ada", "Eve"))),
        ("plain", "Length", json!(TEXT.chars().count().to_string())),
        ("before_1_11", "Payload", json!("not base64")),
        ("before_1_11", "Payload", json!("AAAA")),
        ("before_1_11", "Payload", vector("since_1_11")["Payload"].take()),
        ("before_1_11", "Length", other["Length"].clone()),
        ("before_1_11", "Length", other["HashValidation"].clone()),
        ("before_1_11", "HashValidation", other["HashValidation"].clone()),
    ];
    for (name, field, value) in changes {
        let mut envelope = vector(name);
        envelope[field] = value;
        let error = failure(&envelope, Some(&key));
        assert!(matches!(&error, Error::Fatal(cause) if cause.contains("does not match")), "{envelope}: {error}");
    }
}

#[wharfie_sdk::task]
fn forward(ctx: &Context, pickup: Pickup) -> Result<()> {
    let Pickup { zone, recipient, tracking, text, .. } = pickup;
    Ok(Dropoff { zone, recipient, tracking, expires: Some(EXPIRES.into()), text }.send(ctx)?)
}

#[test]
fn zone_recipient_and_tracking_travel_with_a_payload() {
    let general = Dropoff { expires: Some(EXPIRES.into()), ..Dropoff::new("questions", TEXT) };
    let addressed = Dropoff { recipient: Some("ada".into()), tracking: Some("7".into()), ..general.clone() };
    let mut worker = TestWorker::new();
    let stray = worker.run("any", Body::new("text/plain", TEXT));
    assert!(matches!(stray, Err(Error::Fatal(cause)) if cause.contains("no zone")));

    worker.run_dropoff("any", addressed.clone()).unwrap();
    worker.run_dropoff("any", general.clone()).unwrap();
    assert_eq!(worker.dropoffs(), [addressed, general]);
}
