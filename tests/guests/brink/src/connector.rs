//! A source whose one page is as its connection orders.

use crate::{
    Body, Brink,
    exports::wharfie::worker::source::{Guest, Next, Stop},
    parse, pieces,
    wharfie::worker::{config, page},
};

impl Guest for Brink {
    fn synchronise(_: String, _: Option<String>) -> Result<Next, Stop> {
        let (order, mut cursor) = (config::get("order").unwrap(), None);
        let removal = |id: &str| format!(r#"{{"kind": "removal", "id": "{id}"}}"#);
        match parse(order.trim_matches('"').as_bytes()).unwrap() {
            ("items", amount) => (0..amount).for_each(|id| page::add_item(&removal(&id.to_string()))),
            ("page", amount) => {
                for (id, size) in pieces(amount) {
                    let item = removal(&id);
                    page::add_item(&(" ".repeat(size.saturating_sub(item.len())) + &item));
                }
            }
            ("id", amount) => page::add_item(&removal(&"x".repeat(amount))),
            ("cursor", amount) => cursor = Some("x".repeat(amount)),
            (thing, _) => panic!("there is no such thing as {thing}"),
        }
        Ok(Next { cursor, has_more: false, delay: None })
    }

    fn discover(_: Option<String>) -> Result<Next, Stop> {
        Err(Stop::Unsupported)
    }

    fn backfill(_: String, _: Option<String>, _: Option<String>, _: Option<String>) -> Result<Next, Stop> {
        Err(Stop::Unsupported)
    }

    fn fetch(_: String) -> Result<String, Stop> {
        Err(Stop::Unsupported)
    }

    fn dispose(_: String) -> Result<(), Stop> {
        Err(Stop::Unsupported)
    }

    fn notify(_: Body, _: Vec<(String, String)>) -> Result<Option<Vec<String>>, Stop> {
        Err(Stop::Unsupported)
    }
}
