//! OpenTelemetry traces, sent to a mock collector on loopback that decodes them.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value},
    trace::v1::status::StatusCode,
};
use prost::Message;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Db, Reply, Server, Site, eventually, postgres, upstream::MockUpstream};

const CALLERS_SPAN: &str = "00000000000000a1";

#[derive(Clone, Debug)]
struct Span {
    trace: String,
    id: String,
    parent: String,
    name: String,
    has_failed: bool,
    /// With those of its resource.
    attributes: BTreeMap<String, Value>,
}

fn trace(number: u8) -> String {
    format!("{number:032x}")
}

fn traceparent(number: u8) -> String {
    format!("00-{}-{CALLERS_SPAN}-01", trace(number))
}

fn received(collector: &MockUpstream) -> Vec<Span> {
    let attribute = |pair: &KeyValue| match pair.value.clone().unwrap().value.unwrap() {
        any_value::Value::StringValue(text) => (pair.key.clone(), json!(text)),
        any_value::Value::IntValue(number) => (pair.key.clone(), json!(number)),
        other => panic!("{other:?}"),
    };
    let mut spans = Vec::new();
    for request in collector.requests() {
        assert_eq!(request.uri(), "/v1/traces");
        assert_eq!(request.headers()["content-type"], "application/x-protobuf");
        for group in ExportTraceServiceRequest::decode(&request.body()[..]).unwrap().resource_spans {
            let resource = group.resource.unwrap().attributes;
            spans.extend(group.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                trace: hex::encode(&span.trace_id),
                id: hex::encode(&span.span_id),
                parent: hex::encode(&span.parent_span_id),
                has_failed: span.status.is_some_and(|status| status.code == StatusCode::Error as i32),
                attributes: resource.iter().chain(&span.attributes).map(attribute).collect(),
                name: span.name,
            }));
        }
    }
    spans
}

/// The spans under `parent` in one trace, like `a[b, c!]`, where `!` marks a failure.
fn tree(spans: &[Span], trace: &str, parent: &str) -> String {
    let children = spans.iter().filter(|span| span.trace == trace && span.parent == parent).map(|span| {
        let below =
            Some(tree(spans, trace, &span.id)).filter(|below| !below.is_empty()).map(|below| format!("[{below}]"));
        format!("{}{}{}", span.name, if span.has_failed { "!" } else { "" }, below.unwrap_or_default())
    });
    let mut children = Vec::from_iter(children);
    children.sort();
    children.join(", ")
}

async fn start(collector: &MockUpstream, variables: &[(&str, &str)]) -> Server {
    let site = Site::new(Db::Sqlite).await;
    let mut command = site.serve_command();
    site.start_with(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).envs(variables.iter().copied())).await
}

async fn post(server: &Server, path: &str, traceparent: &str, body: &Value) -> Reply {
    let request = server.request(Method::POST, path).header("traceparent", traceparent);
    Reply::to(request.header("tracestate", "vendor=1").json(body)).await
}

#[tokio::test]
async fn a_trace_goes_from_each_way_in_through_attempts_children_and_calls() {
    let (collector, api) = (MockUpstream::start(async |_| "").await, MockUpstream::start(async |_| "private").await);
    let server =
        start(&collector, &[("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k"), ("OTEL_BSP_SCHEDULE_DELAY", "600000")]).await;
    server.set_secret("KEY", "private-key").await;
    let sections = format!(
        "[queues.probe]\nretry = {{ delay = '1ms' }}\n\
         [upstreams.api]\nurl = '{}'\nquery = {{ key = '{{{{secrets.KEY}}}}' }}\n\
         [hooks.in]\nverify = 'none'\nqueue = 'probe'\n[hooks.ask]\nverify = 'none'\nreply = true",
        api.url
    );
    server.deploy("probe", "probe", &sections).await;
    server.declare("outside").await;
    let call = json!({"http": {"url": "http://api.upstream/private?q=private"}});
    let child = json!({"enqueue": {"queue": "probe", "payload": {"then": {"fatal": "private"}}}});

    let jobs = "/v1/queues/probe/jobs";
    post(&server, jobs, &traceparent(1), &json!({"steps": [{"fail_before_attempt": 2}, call, child]})).await.json(202);
    let members =
        json!([{"payload": {}}, {"payload": {}}, {"payload": {}, "headers": {"traceparent": traceparent(3)}}]);
    post(&server, &format!("{jobs}/batch"), &traceparent(2), &members).await.json(202);
    post(&server, "/hooks/probe/in?token=private", &traceparent(4), &json!({})).await.json(200);
    post(&server, "/hooks/probe/ask", &traceparent(5), &json!({"steps": [child]})).await.json(200);
    post(&server, jobs, &traceparent(6).replace("-01", "-00"), &json!({"steps": [child]})).await.json(202);
    let misled = post(&server, jobs, &traceparent(7)[1..], &json!({})).await.json(202);
    post(&server, "/v1/queues/outside/jobs", &traceparent(8), &json!({})).await.json(202);
    let leases = server.send(Method::POST, "/v1/queues/outside/leases").await.json(200);
    server.drained("probe").await;
    // What is still in the queue is sent as the node stops.
    server.stop(Signal::TERM).await;

    let spans = received(&collector);
    let trees = [1, 2, 3, 4, 5, 6, 7].map(|number| tree(&spans, &trace(number), CALLERS_SPAN));
    let expected = [
        "send probe[process probe!, process probe[GET api, process probe!]]",
        "send probe[process probe, process probe]",
        "process probe",
        "send probe[process probe]",
        "reply probe[process probe!]",
        "",
        "",
    ];
    assert_eq!(trees, expected);
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    let header = |span: &Span| format!("00-{}-{}-01", span.trace, span.id);
    let (sent, get) = (&api.requests()[0], named("GET api"));
    assert_eq!([&sent.headers()["traceparent"], &sent.headers()["tracestate"]], [&*header(get), "vendor=1"]);
    assert_eq!(get.attributes["http.response.status_code"], 200);
    assert_eq!(get.attributes["service.name"], "wharfie");
    assert_eq!(leases["leases"][0]["job"]["headers"]["traceparent"], header(named("send outside")));

    let its_run = spans.iter().find(|span| span.attributes.get("messaging.message.id") == Some(&misled["id"])).unwrap();
    assert_eq!(tree(&spans, &its_run.trace, ""), "send probe[process probe]");
    for request in collector.requests() {
        assert_eq!(request.headers()["x-key"], "k");
        assert!(!String::from_utf8_lossy(request.body()).contains("private"));
    }
}

#[tokio::test]
async fn each_sql_statement_has_a_span_without_its_text() {
    let Some(url) = postgres::is_installed().then(|| postgres::shared().new_database()) else { return };
    let collector = MockUpstream::start(async |_| "").await;
    let server = start(&collector, &[("OTEL_SERVICE_NAME", "jobs")]).await;
    server.deploy("probe", "probe", &format!("[upstreams.db]\npostgres = '{url}'")).await;
    let steps = json!([
        {"try": {"sql": {"upstream": "db", "statement": "SELECT private"}}},
        {"transaction": {"upstream": "db", "statements": ["SELECT 'private'"], "end": "commit"}},
    ]);
    post(&server, "/v1/queues/probe/jobs?wait=2m", &traceparent(1), &json!({"steps": steps})).await.json(200);
    server.stop(Signal::TERM).await;

    let spans = received(&collector);
    assert_eq!(
        tree(&spans, &trace(1), CALLERS_SPAN),
        "send probe[process probe[begin db, commit db, query db, query db!]]"
    );
    let failed = &spans.iter().find(|span| span.has_failed).unwrap().attributes;
    assert_eq!([&failed["error.type"], &failed["service.name"]], ["42703", "jobs"]);
    assert!(!format!("{spans:?}").contains("private"));
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_job_and_what_does_not_fit_is_dropped() {
    let gate = tokio::sync::watch::Sender::new(false);
    let waiting = gate.subscribe();
    let collector = MockUpstream::start(move |_| {
        let mut gate = waiting.clone();
        async move { _ = gate.wait_for(|is_open| *is_open).await }
    })
    .await;
    let limits = [
        ("OTEL_BSP_MAX_QUEUE_SIZE", "16"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
    ];
    let server = start(&collector, &limits).await;
    server.deploy("probe", "probe", "").await;
    server.probe(json!([])).await;
    eventually("an export hangs", async || collector.requests().pop()).await;
    server.enqueue_all("probe", vec![json!({}); 200]).await;
    assert_eq!(server.drained("probe").await["done"], 201);

    gate.send_replace(true);
    eventually("the rest is sent", async || (collector.requests().len() > 1).then_some(())).await;
    server.stop(Signal::TERM).await;
    assert!(received(&collector).len() < 100, "{} spans", received(&collector).len());
}

#[tokio::test]
async fn when_traces_are_off_or_cannot_be_sent_as_asked_no_header_is_touched() {
    let (collector, api) = (MockUpstream::start(async |_| "").await, MockUpstream::start(async |_| "").await);
    for (variable, is_logged) in
        [(("OTEL_TRACES_EXPORTER", "none"), false), (("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), true)]
    {
        let server = start(&collector, &[variable]).await;
        server.deploy("probe", "probe", &format!("[upstreams.api]\nurl = '{}'", api.url)).await;
        let steps = json!({"steps": [{"http": {"url": api.url}}]});
        let job = post(&server, "/v1/queues/probe/jobs?wait=2m", &traceparent(1), &steps).await.json(200);
        assert_eq!(job["headers"], json!({}));
        assert!(!api.requests().pop().unwrap().headers().contains_key("traceparent"));
        assert_eq!(server.log().contains("http/protobuf"), is_logged);
        server.stop(Signal::TERM).await;
    }
    assert_eq!(collector.connections(), 0);
}
