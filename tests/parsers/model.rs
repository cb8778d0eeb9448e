//! The model's parsers, each with examples and with what must hold for any text. `fuzz/` shares this file.

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use wharfie_model::{
    blob::BlobId,
    content::{Filters, Item},
    destination::Destination,
    failure::groups,
    grant::BridgeGrant,
    id::JobId,
    manifest::{Manifest, Size},
    name::Name,
    placeholder,
    policy::QueueSettings,
    rate::Rate,
    reach::{AddressRange, HostPattern},
    schedule::{CronLine, Timing, Zone},
    schema::Schema,
    secret::Template,
    time::{Period, Time},
};

pub struct Parser {
    pub name: &'static str,
    /// Texts that it takes.
    pub examples: Vec<&'static str>,
    /// Says whether it takes a text, and panics if that breaks a rule.
    pub read: fn(&str) -> bool,
}

pub fn parsers() -> Vec<Parser> {
    let parser = |name, read: fn(&str) -> bool, examples: &[_]| Parser { name, examples: examples.to_vec(), read };
    vec![
        parser("manifest", manifest, &[include_str!("manifest.toml"), "name = 'a'\n[connector]\npoll_delay = '1h'"]),
        parser("name", as_text::<Name>, &["a_b-1.c"]),
        parser("period", as_text::<Period>, &["1h 30m", "500ms", "1,5s", "PT1.5S", "01:30:00", "400000w 99999d"]),
        parser("time", as_text::<Time>, &["2030-01-31T09:00:00Z", "9998-01-31 10:00:00.123456789+01:00"]),
        parser("size", as_text::<Size>, &["128 MiB", "1.5GB", "1000000000000001"]),
        parser("rate", as_text::<Rate>, &["50/s", "100 / min", "3/1h 10s"]),
        parser("cron", cron, &["30 2,14 * * MON-FRI", "*/10 0 0 L 2 ?", "0 0 15W * 5#2", "@daily"]),
        parser("zone", as_text::<Zone>, &["Europe/Paris"]),
        parser("host", as_text::<HostPattern>, &["*.example.com", "münchen.example.", "192.0.2.1", "2001:db8::1"]),
        parser("addresses", as_text::<AddressRange>, &["192.0.2.0/24", "2001:db8::1"]),
        parser("grant", as_text::<BridgeGrant>, &["camunda:acme-*", "amqp:default/orders"]),
        parser("job-id", as_text::<JobId>, &["job_01d7f3a2c4000400"]),
        parser("blob-id", blob_id, &["blob_000102030405060708090a0b0c0d0e0f"]),
        parser("url", url, &["https://*.example.com/a/b", "http://[2001:db8::1]:80/?a=%20"]),
        parser("template", template, &["Bearer {{ secrets.A }}}", "postgres://me:{{secrets.B}}@db/x?password=y"]),
        parser("placeholders", placeholders, &[r#"{"a": "{{ secrets.A }} {{b}} {{secrets.B}}é"}"#]),
        parser("error-pattern", error_pattern, &["panicked at lib.rs:10:5:\n order 17 of é@example.com: status 503."]),
        parser("policy", as_json::<QueueSettings>, &[r#"{"rate": "3/10s", "retry": {"attempts": 2, "delay": "1d"}}"#]),
        parser("filter", as_json::<Filters>, &[FILTERS]),
        parser("item", as_json::<Item>, &[ITEM]),
        parser("schema", schema, &[SCHEMA_AND_VALUE]),
    ]
}

const FILTERS: &str = r#"{"include": {"any": [{"field": "title", "ends_with": ".pdf"}, {"field": "size", "above": 5}]},
    "exclude": {"not": {"field": "modified_at", "before": "2020-01-01T00:00:00Z"}}}"#;
const ITEM: &str = r#"{"kind": "record", "id": "a", "title": "é", "modified_at": "2020-01-01T00:00:00Z",
    "binaries": [{"id": "content", "locator": "b"}]}"#;
const SCHEMA_AND_VALUE: &str = r##"[{"$defs": {"a": {"anyOf": [{"type": "string"}, {"items": {"$ref": "#/$defs/a"}}]}},
    "properties": {"b": {"$ref": "#/$defs/a"}, "c": {"format": "date"}}, "required": ["d"]}, {"b": [["x"]], "c": "y"}]"##;

/// Definitions are stored as they are printed, so what is taken must be read back the same.
fn as_text<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    assert_eq!(value.to_string().parse::<T>().expect(text), value, "{text:?}");
    true
}

fn as_json<T: Serialize + DeserializeOwned>(text: &str) -> bool {
    let Ok(value) = serde_json::from_str::<T>(text) else { return false };
    let stored = serde_json::to_value(&value).expect(text);
    let again = serde_json::from_value::<T>(stored.clone()).expect(text);
    assert_eq!(serde_json::to_value(again).expect(text), stored);
    true
}

fn manifest(text: &str) -> bool {
    Manifest::parse(text, None).inspect_err(|error| assert!(!error.to_string().is_empty())).is_ok()
}

fn cron(text: &str) -> bool {
    let Ok(line) = text.parse() else { return false };
    let timing = Timing::Cron(line, "America/New_York".parse().expect("it is a zone"));
    let clocks_go_back: Time = "2030-11-03T06:00:00Z".parse().expect("it is a time");
    assert!(timing.after(clocks_go_back, Time(0)).is_none_or(|tick| tick > clocks_go_back), "{text:?}");
    as_text::<CronLine>(text)
}

fn blob_id(text: &str) -> bool {
    let found = Vec::from_iter(BlobId::all_in(text.as_bytes()));
    assert!(text.parse::<BlobId>().ok().is_none_or(|id| found == [id]), "{text:?}");
    as_text::<BlobId>(text)
}

fn url(text: &str) -> bool {
    let Ok(destination) = Destination::parse(text) else { return false };
    let printed = destination.base().map_or("*", |url| url.as_str());
    assert!(Destination::parse(printed).expect(text) == destination, "{text:?}");
    true
}

fn template(text: &str) -> bool {
    let Ok(template) = text.parse::<Template>() else { return false };
    assert_eq!(template.without_password().is_empty(), text.is_empty());
    as_text::<Template>(text)
}

/// No secret's value can break out of its string.
fn placeholders(text: &str) -> bool {
    let filled = placeholder::fill(text, |_| Ok("\"\\\n{{secrets.A}}")).expect(text);
    let is_json = |text| serde_json::from_str::<Value>(text).is_ok();
    assert!(!is_json(text) || is_json(&filled), "{text:?}");
    filled != text
}

fn error_pattern(text: &str) -> bool {
    let pattern = groups::pattern(text);
    assert!(!pattern.is_empty() && !pattern.contains(char::is_control), "{text:?}");
    true
}

fn schema(text: &str) -> bool {
    let Ok((source, value)) = serde_json::from_str::<(Value, Value)>(text) else { return false };
    Schema::new(source).map(|schema| schema.check("the value", &value)).is_ok()
}
