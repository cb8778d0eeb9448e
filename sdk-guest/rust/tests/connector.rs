//! A connector under `TestConnector`.

use std::time::Duration;

use serde_json::json;
use wharfie_sdk::{
    Context, Error,
    connector::{Channel, Connector, Delivered, Entry, Item, Next, Page, Period, Property, Result, Scope, Stop},
    testing::TestConnector,
};

/// Each channel's id says how it misbehaves.
struct Moody;

#[wharfie_sdk::connector]
impl Connector for Moody {
    fn synchronise(ctx: &Context, channel: &Channel, page: &Page) -> Result<Next> {
        ctx.state().add("calls", 1)?;
        page.record(Entry { metadata: vec![Property::new("ratio", f64::NAN)], ..Entry::new("bad", "") });
        page.record(Entry::new("good", ""));
        match &*channel.id {
            "stuck" => Next::more("same"),
            "tired" => Err(Error::snooze(Duration::from_secs(3)).into()),
            "giant" => Next::more(&(0..10_000).map(|number| page.removal(number)).count()),
            _ => Ok(Next::done()),
        }
    }
}

#[test]
fn a_bad_item_leaves_the_rest_of_its_page_and_a_stop_leaves_nothing() {
    let mut moody = TestConnector::<Moody>::new();
    let page = moody.synchronise(&Channel::default()).unwrap();
    assert_eq!((page.items[0].id(), &*page.rejected[0].0), ("good", "bad"));

    let mut stop = |id| moody.synchronise(&Channel::new(id, "")).unwrap_err();
    assert_eq!(stop("tired"), Stop::BackOff(Scope::Channel, Duration::from_secs(3)));
    assert!(matches!(stop("giant"), Stop::Fatal(cause) if cause.contains("limit")));
    assert!(matches!(stop("stuck"), Stop::Fatal(cause) if cause.contains("does not advance")));
    assert_eq!(moody.state("calls"), Some(2));
    assert_eq!(moody.backfill(&Channel::default(), Period::default()), Err(Stop::Unsupported));
}

#[test]
fn a_destination_reads_an_item_with_fields_that_it_does_not_know() {
    let metadata = json!([{"name": "pages", "type": "number", "value": 3}]);
    let payload =
        json!({"connection": "acme", "kind": "record", "id": "a", "title": "A", "metadata": metadata, "new": 1});
    let Delivered { item, .. } = serde_json::from_value(payload).unwrap();
    assert_eq!(item, Item::Record(Entry { metadata: vec![Property::new("pages", 3)], ..Entry::new("a", "A") }));
}

#[test]
fn a_binary_keeps_all_that_the_host_says_of_its_record() {
    let given = json!({"id": "b", "record": "a", "record_version": "1", "record_modified_at": "2030-01-31T09:00:00Z"});
    let binary: wharfie_sdk::connector::Binary = serde_json::from_value(given.clone()).unwrap();
    assert_eq!(json!(binary), given);
}
