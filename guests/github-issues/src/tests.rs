use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use serde_json::{Value, json};
use wharfie_sdk::{
    Body, Response,
    connector::{Channel, Notification, Period, Scope, Stop, Timestamp, Wake},
    testing::{TestConnector, TestPage},
};

use crate::GitHubIssues;

type Issues = Rc<RefCell<BTreeMap<u64, Value>>>;

fn time(second: u64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + second as i64).unwrap()
}

fn issue(number: u64, second: u64) -> (u64, Value) {
    (number, json!({"number": number, "title": "Leak", "body": "Drips", "updated_at": time(second)}))
}

fn engine() -> Channel {
    Channel::new("acme/engine", "")
}

fn numbers(page: &TestPage) -> Vec<u64> {
    page.records().iter().map(|record| record.id.strip_prefix("acme/engine#").unwrap().parse().unwrap()).collect()
}

fn answer(body: &Value) -> Response {
    Response::json(body).unwrap()
}

/// Pages by number, as GitHub does. `meanwhile` runs before each request, and gets its number.
fn github(
    issues: impl IntoIterator<Item = (u64, Value)>,
    meanwhile: impl Fn(u64, &mut BTreeMap<u64, Value>) + 'static,
) -> (TestConnector<GitHubIssues>, Issues) {
    let (mut connector, issues, mut calls) =
        (TestConnector::new(), Rc::new(RefCell::new(BTreeMap::from_iter(issues))), 0);
    let shared = issues.clone();
    connector.on_http(move |request| {
        calls += 1;
        meanwhile(calls, &mut shared.borrow_mut());
        let issues = shared.borrow();
        let Some((_, query)) = request.url.split_once('?') else {
            return answer(&issues[&request.url.rsplit('/').next().unwrap().parse().unwrap()]);
        };
        let (query, page) =
            query.split_once("&page=").map_or((query, 1), |(query, page)| (query, page.parse().unwrap()));
        let since = query.split_once("since=").map(|(_, since)| since);
        let mut listed = Vec::from_iter(issues.values().filter(|issue| issue["updated_at"].as_str() >= since));
        listed.sort_by_key(|issue| issue["updated_at"].as_str());
        let response = answer(&json!(listed.chunks(100).nth(page - 1).unwrap_or_default()));
        let link = format!(r#"<https://x/1?page=1>; rel="first", <https://x/1?{query}&page={}>; rel="next""#, page + 1);
        if listed.len() > page * 100 { response.with_header("link", link) } else { response }
    });
    (connector, issues)
}

#[test]
fn no_issue_is_skipped_when_others_change_mid_pass_or_share_a_second() {
    for (per_second, changing_at) in [1, 70, 350].into_iter().flat_map(|crowd| (2..8).map(move |call| (crowd, call))) {
        let (mut connector, _) =
            github((0..400).map(|number| issue(number, number / per_second)), move |call, issues| {
                if call == changing_at {
                    issues.extend([issue(3, 5_000), issue(150, 5_000)]);
                    issues.remove(&4);
                }
            });
        let mut found = numbers(&connector.synchronise(&engine()).unwrap());
        found.retain(|number| ![3, 4, 150].contains(number));
        assert_eq!(found, Vec::from_iter((0..400).filter(|number| ![3, 4, 150].contains(number))));
    }
}

#[test]
fn a_poll_brings_only_what_is_new_even_from_the_same_second_or_late() {
    let (mut connector, issues) = github([issue(1, 0), issue(2, 100), issue(3, 100)], |_, _| {});
    let first = connector.synchronise(&engine()).unwrap();
    assert_eq!(connector.fetch(first.records()[1], "text").unwrap().bytes, b"# Leak\n\nDrips");
    assert_eq!(connector.synchronise(&engine()).unwrap(), TestPage::default());

    issues.borrow_mut().extend([issue(4, 95), issue(5, 100), issue(6, 101), issue(7, 101)]);
    for (number, field, value) in [(2, "body", json!("Pours")), (6, "pull_request", json!({})), (7, "title", json!(7))]
    {
        issues.borrow_mut().get_mut(&number).unwrap()[field] = value;
    }
    let second = connector.synchronise(&engine()).unwrap();
    assert_eq!((numbers(&second), &*second.rejected[0].0), (vec![4, 2, 5], "acme/engine#7"));
    assert_eq!(connector.fetch(first.records()[1], "text"), Err(Stop::Gone));
    assert_eq!(connector.synchronise(&engine()).unwrap(), TestPage::default());
}

#[test]
fn a_backfill_keeps_to_its_period() {
    let (mut connector, _) = github((0..400).map(|number| issue(number, number)), |_, _| {});
    let found = connector.backfill(&engine(), Period { since: Some(time(10)), until: Some(time(250)) }).unwrap();
    assert_eq!(numbers(&found), Vec::from_iter(10..250));
}

#[test]
fn a_rate_limit_pauses_the_connection_and_other_refusals_do_not() {
    let stop = |response: Response| {
        let mut connector = TestConnector::<GitHubIssues>::new();
        connector.on_http(move |_| response.clone());
        connector.next_page(&engine()).unwrap_err()
    };
    let pause = |seconds| Stop::BackOff(Scope::Connection, Duration::from_secs(seconds));
    let spent = Response::new(403).with_header("x-ratelimit-remaining", "0");
    assert_eq!(stop(spent.with_header("x-ratelimit-reset", "99999999999")), pause(3_600));
    assert_eq!(stop(Response::new(429).with_header("retry-after", "7")), pause(7));
    assert_eq!(stop(Response::text("a secondary rate limit").with_status(403)), pause(60));
    assert_eq!(stop(Response::new(404)), Stop::Gone);
    assert!(matches!(stop(Response::new(403)), Stop::Retry(_)));
}

#[test]
fn a_webhook_wakes_the_channel_that_discovery_made() {
    let mut connector = TestConnector::<GitHubIssues>::new();
    connector.set_config("repositories", &["Acme/Engine"]);
    let channel = connector.discover().unwrap().channels.remove(0);
    let body = Body::new("application/json", r#"{"repository": {"full_name": "acme/ENGINE"}}"#);
    let notification = Notification { body, headers: vec![("X-GitHub-Event".into(), "issues".into())] };
    assert_eq!(connector.notify(&notification), Ok(Wake::Channels(vec![channel.id])));
}

#[test]
fn a_version_does_not_depend_on_the_compiler() {
    let issue = json!({"number": 7, "updated_at": "2030-01-01T00:00:00Z", "title": "a"});
    let issue: crate::issue::Issue = serde_json::from_value(issue).unwrap();
    assert_eq!(issue.version(), "2030-01-01T00:00:00Z/3b292817284e587e");
}
