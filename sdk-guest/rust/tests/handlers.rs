//! Handlers as their authors write and test them.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context as _;
use serde::Deserialize;
use serde_json::json;
use wharfie_sdk::{Body, Context, Error, Level, Options, Outcome, Result, task, testing::TestWorker};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Order {
    lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    count: u32,
}

#[task(queue = "orders")]
fn total(order: Order) -> Result<u32> {
    Ok(order.lines.iter().map(|line| line.count).sum())
}

mod elsewhere {
    use super::*;

    #[task(queue = "raw")]
    #[task(queue = "raw-too")]
    fn mirror(body: Body) -> Result<Body> {
        Ok(body)
    }

    #[task(queue = "contested")]
    fn claim() {}
}

#[task(queue = "contested")]
fn claim() {}

#[task(queue = "unit")]
fn unit(_: &Context, (): ()) {}

#[task(queue = "optional")]
fn optional(number: Option<u8>) -> Result<bool> {
    Ok(number.is_some())
}

#[task(queue = "map")]
fn map(entries: BTreeMap<String, u8>) -> Result<usize> {
    Ok(entries.len())
}

#[task(queue = "anyhow")]
fn read_number(ctx: &Context, key: String) -> anyhow::Result<u8> {
    let text: String = ctx.state().get(&key)?.unwrap_or_default();
    text.parse().context("bad number")
}

#[task(queue = "parts")]
fn parts(ctx: &Context) -> Result<Outcome<u8>> {
    ctx.state().add("runs", 1)?;
    match ctx.job().checkpoint()?.unwrap_or(0) {
        2 => Ok(Outcome::Done(2)),
        part => Outcome::again(SECOND, &(part + 1)),
    }
}

fn text(bytes: &str) -> Body {
    Body::new("text/plain", bytes)
}

fn fatal(queue: &str, payload: &str) -> String {
    match TestWorker::new().run(queue, text(payload)) {
        Err(Error::Fatal(cause)) => cause,
        other => panic!("not fatal: {other:?}"),
    }
}

#[test]
fn each_queue_reaches_its_own_handler() {
    let mut worker = TestWorker::new();
    assert_eq!(worker.result("orders", json!({"lines": [{"count": 2}, {"count": 3}]})), Ok(5));
    let image = Body::new("image/png", [0xff, 0]);
    for queue in ["raw", "raw-too"] {
        assert_eq!(worker.run(queue, image.clone()), Ok(Outcome::Done(image.clone())));
    }
}

#[test]
fn a_queue_with_no_handler_or_two_is_fatal() {
    assert!(fatal("stray", "").contains("no handler for queue \"stray\""));
    assert!(fatal("contested", "").contains("`handlers::claim` and `handlers::elsewhere::claim`"));
}

#[test]
fn a_payload_that_does_not_parse_is_fatal_and_says_where() {
    assert!(fatal("orders", r#"{"lines": [{"count": 1}, {"count": "2"}]}"#).contains("at `lines[1].count`"));
    assert!(fatal("orders", r#"{"lines": []} x"#).contains("not JSON: trailing characters"));
    let empty = fatal("orders", "");
    assert!(empty.contains("is empty") && empty.contains("missing field `lines`"), "{empty}");
}

#[test]
fn a_payload_saved_on_windows_reads_the_same() {
    assert_eq!(TestWorker::new().result("orders", text("\u{feff}{\"lines\": []}\r\n")), Ok(0));
}

#[test]
fn an_empty_payload_suits_types_that_need_nothing() {
    let mut worker = TestWorker::new();
    assert_eq!(worker.result("optional", text("")), Ok(false));
    assert_eq!(worker.result("map", text("\n")), Ok(0));
    for ignored in ["", "{}", "not JSON"] {
        assert_eq!(worker.result("unit", text(ignored)), Ok(json!(null)));
    }
}

#[test]
fn ordinary_errors_retry_with_their_sources() {
    let chain = "bad number: cannot parse integer from empty string";
    assert_eq!(TestWorker::new().run("anyhow", "absent"), Err(Error::retry(chain)));
    assert_eq!(Error::from(String::from("text")), Error::retry("text"));
    assert_eq!(Error::from(Box::<dyn std::error::Error>::from("boxed")), Error::retry("boxed"));
}

#[test]
fn a_lasting_refusal_stays_fatal_through_anyhow() {
    assert!(fatal("anyhow", "\"\"").starts_with("reading state key \"\" failed: the key is empty"));
}

#[test]
fn again_commits_and_hands_on_its_checkpoint() {
    let mut worker = TestWorker::new();
    assert_eq!(worker.run("parts", ()), Outcome::again(SECOND, &1));
    assert_eq!(worker.run("parts", ()), Outcome::again(SECOND, &2));
    assert_eq!(worker.result("parts", ()), Ok(2));
    assert_eq!(worker.state("runs"), Some(3));
}

#[test]
fn only_success_commits_but_every_attempt_logs() {
    let mut worker = TestWorker::new();
    let options = Options::new().delay(SECOND).header("a", "b").key("k").unique("u").tag("t");
    let failures = [Error::retry("r"), Error::fatal("f"), Error::abandon("a"), Error::snooze(SECOND)];
    for ending in failures.map(Err).into_iter().chain([Ok(())]) {
        assert!(worker.state_keys().is_empty() && worker.enqueued().is_empty());
        let answer = worker.call(|ctx| {
            ctx.state().add("count", 1)?;
            ctx.enqueue_with("next", 7, &options)?;
            ctx.warn("tried");
            ending.clone()
        });
        assert_eq!(answer, ending);
    }
    assert_eq!(worker.state("count"), Some(1));
    let [job] = worker.enqueued() else { panic!("expected one job") };
    assert_eq!((&*job.queue, job.payload.json(), &job.options), ("next", Ok(7), &options));
    assert_eq!(worker.log(), vec![(Level::Warn, "tried".to_owned()); 5]);
}

#[test]
fn a_handler_sees_its_key_and_tags_and_a_test_sees_its_progress() {
    let mut worker = TestWorker::new();
    worker.job.key = Some("ada".into());
    worker.job.tags = ["vip", "eu"].map(String::from).into();
    let seen: Result<_> = worker.call(|ctx| {
        ctx.report_progress(0.5, format_args!("page {}", 3));
        Ok((ctx.job().key(), ctx.job().tags()))
    });
    assert_eq!(seen, Ok((Some("ada".into()), vec!["eu".into(), "vip".into()])));
    assert_eq!(worker.progress(), [(0.5, "page 3".to_owned())]);
}

#[test]
fn a_listing_spans_pages_while_its_keys_are_deleted() {
    let mut worker = TestWorker::new();
    (0..2_500).for_each(|number| worker.set_state(&format!("a/{number}"), &number));
    worker.set_state("b", &0);
    worker.call(|ctx| ctx.state().keys("a/").try_for_each(|key| ctx.state().delete(&key?))).unwrap();
    assert_eq!(worker.state_keys(), ["b"]);
}

#[test]
fn adding_keeps_a_keys_expiry() {
    let mut worker = TestWorker::new();
    worker.call(|ctx| ctx.state().set_expiring("a", &1, 2 * SECOND)).unwrap();
    worker.advance(SECOND);
    worker.call(|ctx| ctx.state().add("a", 1)).unwrap();
    assert_eq!(worker.state("a"), Some(2));
    worker.advance(SECOND);
    assert_eq!(worker.state_bytes("a"), None);
}
