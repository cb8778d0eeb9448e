//! `wharfie:worker/page`: what a connector finds, checked and held until its call ends.

use std::collections::HashSet;

use serde::{Deserialize, de::DeserializeOwned};
use wasmtime::Result;
use wharfie_model::{
    BadInput,
    content::{BadItem, Channel, Entry, ID_BYTES, Item, PAGE_BYTES, PAGE_ITEMS},
    cut,
    limits::{CONTENT_TYPE_BYTES, ERROR_BYTES, check_size, show_bytes},
    quoted,
};

use super::wharfie::worker::page;
use crate::{ending::Stop, guest::Guest};

/// About how much more memory an item takes than its JSON.
const GROWTH: usize = 3;

/// The page so far.
#[derive(Default)]
pub struct Findings {
    pub items: Vec<Result<Item, BadItem>>,
    pub channels: Vec<Channel>,
    additions: usize,
    bytes: usize,
}

impl Findings {
    /// About the memory that all additions take, even once they have been taken out.
    pub fn weight(&self) -> usize {
        GROWTH * self.bytes + size_of::<Entry>() * self.additions
    }
}

impl page::Host for Guest {
    fn add_item(&mut self, json: String) -> Result<()> {
        self.room_in_page(1, json.len())?;
        let mut item = parse(&json, check_item);
        if let Ok(Item::Record(record)) = &mut item {
            // Each binary becomes an item, with a copy of these.
            let (count, copied) =
                (record.binaries.len(), record.id.len() + record.version.as_ref().map_or(0, String::len));
            self.room_in_page(0, count.saturating_mul(copied))?;
            adopt_binaries(record);
        }
        self.room_in_page(0, 0)?.items.push(item);
        Ok(())
    }

    fn add_channel(&mut self, json: String) -> Result<()> {
        let page = self.room_in_page(1, json.len())?;
        match parse(&json, |channel: &Channel| check_id("the channel's `id`", &channel.id)) {
            Ok(channel) => page.channels.push(channel),
            Err(bad) => page.items.push(Err(bad)),
        }
        Ok(())
    }

    fn reject(&mut self, id: String, cause: String) -> Result<()> {
        self.room_in_page(1, id.len() + cause.len())?.items.push(Err(bad_item(id, cause)));
        Ok(())
    }
}

impl Guest {
    fn room_in_page(&mut self, additions: usize, bytes: usize) -> Result<&mut Findings, Stop> {
        let page = self.page.as_mut().ok_or_else(|| {
            BadInput::Invalid("the guest added to a page outside `discover`, `synchronise` and `backfill`".into())
        })?;
        let before = page.weight();
        page.additions += additions;
        page.bytes = page.bytes.saturating_add(bytes);
        if page.additions > PAGE_ITEMS || page.bytes > PAGE_BYTES {
            return Err(Stop::Total(BadInput::TooLarge(format!(
                "the connector's page is past the limit of {PAGE_ITEMS} items or {}; \
                 add fewer, and return a cursor that says there is more",
                show_bytes(PAGE_BYTES)
            ))));
        }
        self.meter.hold(before, page.weight())?;
        Ok(page)
    }
}

fn parse<T: DeserializeOwned>(json: &str, check: impl FnOnce(&T) -> Result<(), BadInput>) -> Result<T, BadItem> {
    #[derive(Deserialize)]
    struct Named {
        id: String,
    }

    let parsed = serde_json::from_str(json).map_err(|error| format!("it is malformed: {error}"));
    parsed
        .and_then(|value| check(&value).map(|()| value).map_err(|fault| fault.to_string()))
        .map_err(|cause| bad_item(serde_json::from_str(json).map(|Named { id }| id).unwrap_or_default(), cause))
}

fn bad_item(id: String, cause: String) -> BadItem {
    BadItem { id: cut(id, ID_BYTES), cause: cut(cause, ERROR_BYTES) }
}

fn check_item(item: &Item) -> Result<(), BadInput> {
    match item {
        Item::Record(record) => check_entry(record).and_then(|()| check_binaries(record)),
        Item::Aggregation(folder) if folder.binaries.is_empty() => check_entry(folder),
        Item::Aggregation(_) | Item::Binary(_) => {
            Err(BadInput::Invalid("a binary belongs to a record; list it in the record's `binaries`".into()))
        }
        Item::AuditEvent(event) => check_id("`id`", &event.id).and(check_id("`record`", &event.record)),
        Item::Removal { id } => check_id("`id`", id),
    }
}

fn check_entry(entry: &Entry) -> Result<(), BadInput> {
    check_id("`id`", &entry.id)?;
    entry.parent.as_deref().map_or(Ok(()), |parent| check_id("`parent`", parent))
}

fn check_binaries(record: &Entry) -> Result<(), BadInput> {
    let mut ids = HashSet::new();
    for binary in &record.binaries {
        check_id("a binary's `id`", &binary.id)?;
        check_size(
            "a binary's `content_type`",
            binary.content_type.as_ref().map_or(0, String::len),
            CONTENT_TYPE_BYTES,
        )?;
        if !ids.insert(&binary.id) {
            return Err(BadInput::Invalid(format!(
                "two binaries have the id {}; give each its own",
                quoted(&binary.id)
            )));
        }
    }
    Ok(())
}

fn adopt_binaries(record: &mut Entry) {
    for binary in &mut record.binaries {
        binary.record.clone_from(&record.id);
        binary.record_version.clone_from(&record.version);
        binary.record_modified_at = record.modified_at;
        // Only a fetch may name a blob.
        binary.blob = None;
    }
}

fn check_id(what: &str, id: &str) -> Result<(), BadInput> {
    check_size(what, id.len(), ID_BYTES)?;
    if id.is_empty() || id.contains(char::is_control) {
        return Err(BadInput::Invalid(format!("{what} is {}; give some text with no control character", quoted(id))));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_item_keeps_its_id_and_says_what_is_wrong() {
        let cases = [
            (r#"{"kind":"record","id":"a"}"#, "a", "missing field `title`"),
            (r#"{"kind":"record","id":"a","title":"","titel":""}"#, "a", "unknown field `titel`"),
            (r#"{"kind":"record","id":"a","title":"","created_at":"today"}"#, "a", "not a time"),
            (r#"{"kind":"record","id":"a","title":"","binaries":[{"id":"1"},{"id":"1"}]}"#, "a", "two binaries"),
            (r#"{"kind":"aggregation","id":"a","title":"","parent":""}"#, "a", "`parent` is"),
            (r#"{"kind":"binary","id":"a"}"#, "a", "belongs to a record"),
            (r#"{"kind":"removal","id":"a\nb"}"#, "a\nb", "control character"),
            ("[", "", "malformed"),
        ];
        for (json, id, cause) in cases {
            let bad = parse(json, check_item).unwrap_err();
            assert!(bad.id == id && bad.cause.contains(cause), "{bad:?}");
        }
    }

    #[test]
    fn a_binary_takes_its_records_id_and_version_and_names_no_blob() {
        let json =
            r#"{"kind":"record","id":"a","title":"","version":"2","binaries":[{"id":"1","record":"b","blob":"x"}]}"#;
        let Ok(Item::Record(mut record)) = parse(json, check_item) else { panic!("not a record") };
        adopt_binaries(&mut record);
        let binary = &record.binaries[0];
        assert_eq!((&*binary.record, binary.record_version.as_deref(), &binary.blob), ("a", Some("2"), &None));
    }
}
