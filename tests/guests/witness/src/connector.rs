//! A source with one channel, whose every page has one record, named after the cursor that it came from.

use crate::{
    Body, Witness,
    exports::wharfie::worker::source::{Guest, Next, Stop},
    imports::write_blob,
    wharfie::worker::page,
};

fn last(cursor: Option<String>) -> Result<Next, Stop> {
    Ok(Next { cursor, has_more: false, delay: None })
}

impl Guest for Witness {
    fn discover(_: Option<String>) -> Result<Next, Stop> {
        page::add_channel(r#"{"id": "main", "title": "Main"}"#);
        last(None)
    }

    fn synchronise(_: String, cursor: Option<String>) -> Result<Next, Stop> {
        let number: u32 = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        let binaries = r#"[{"id": "content", "locator": "here"}]"#;
        page::add_item(&format!(r#"{{"kind": "record", "id": "r{number}", "title": "R", "binaries": {binaries}}}"#));
        page::reject("torn", "it is torn");
        last(Some((number + 1).to_string()))
    }

    fn backfill(_: String, _: Option<String>, _: Option<String>, _: Option<String>) -> Result<Next, Stop> {
        page::add_item(r#"{"kind": "removal", "id": "old"}"#);
        last(None)
    }

    fn fetch(_: String) -> Result<String, Stop> {
        Ok(write_blob(b"content"))
    }

    fn dispose(_: String) -> Result<(), Stop> {
        Err(Stop::Gone)
    }

    fn notify(_: Body, _: Vec<(String, String)>) -> Result<Option<Vec<String>>, Stop> {
        Ok(Some(Vec::new()))
    }
}
