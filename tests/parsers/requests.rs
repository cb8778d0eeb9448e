//! The parsers that only a request reaches: batches, cursors, tokens, signatures and the bridges' protocols.

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqwest::header::HeaderValue;
use serde_json::json;

use super::damage::damaged;
use crate::support::{Reply, Server, Site, TOKEN, guests::tiny};

const ZONES_TOKEN: &str = "access-token-0123456789abcdef";

/// Each has the status that it gets undamaged, a method, a target, and perhaps a header and a body, on lines of their own.
/// The part between `«` and `»` is damaged.
const REQUESTS: &str = r#"
202 POST /v1/queues/q/jobs/batch
body: «[{"payload": {"a": 1}, "delay": "1h", "priority": 2, "tags": ["t"], "headers": {"h": "3"}}, {"payload": 4, "ttl": "5s"}]»

202 POST /v1/queues/q/jobs/batch
body: «{"payload": 1, "at": "2030-01-31T09:00:00Z", "attempts": 2, "unique": "u", "replace": true}»

202 POST /v1/queues/q/jobs?delay=«1h 30m»

202 POST /v1/queues/q/jobs
traceparent: «00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01»

200 PUT /v1/queues/policy
body: «{"concurrency": 1, "rate": "3/10s", "retention": "7d", "retry": {"attempts": 2, "delay": "1s"}, "lease": {"total": "1h"}}»

201 PUT /v1/namespaces/acme
body: «{"memory": "64 MiB", "timeout": "1m", "workers": 2, "backlog": 3, "storage": "1 GiB", "enqueue_rate": "1/s", "concurrency": 4}»

200 GET /v1/jobs?cursor=«1_0_5_6»

200 GET /v1/jobs?tag=t&cursor=«0_0_0_-6»

200 GET /v1/logs?cursor=«17»

200 GET /v1/workers/tiny/state?cursor=«a2V5»

200 GET /v1/usage?by=day&from=«2020-01-31T09:00:00Z»

404 GET /v1/jobs/«job_01d7f3a2c4000400»

206 GET /v1/blobs/BLOB
range: «bytes=1-2»

401 POST /hooks/tiny/stripe
stripe-signature: «t=1700000000,v1=00ff,v0=12»

401 POST /hooks/tiny/standard
webhook-id: 1
webhook-signature: v1,AAAA v1a,BBBB
webhook-timestamp: «1700000000»

401 POST /hooks/tiny/slack
x-slack-signature: v0=00ff
x-slack-request-timestamp: «1700000000»

401 POST /hooks/tiny/github
x-hub-signature-256: «sha256=00ff»

401 POST /hooks/tiny/twilio
content-type: application/x-www-form-urlencoded
x-twilio-signature: AAAA
body: «b=%20+1&a=2&a=3»

200 POST /hooks/tiny/graph
body: «{"value": [{"clientState": "c2VjcmV0", "id": 1}]}»

200 POST /hooks/tiny/open
content-type: application/cloudevents+json
body: «{"specversion": "1.0", "source": "a", "id": "1", "data": {"b": [2]}}»

200 POST /conductor/api/metadata/taskdefs
body: «[{"name": "t", "retryCount": 1, "retryDelaySeconds": 2, "timeoutSeconds": 30, "responseTimeoutSeconds": 4, "rateLimitPerFrequency": 5, "rateLimitFrequencyInSeconds": 6}]»

404 POST /conductor/api/tasks
body: «{"taskId": "job_0000000000000001-0", "status": "IN_PROGRESS", "callbackAfterSeconds": 1, "logs": [{"log": "a", "createdTime": 2}]}»

404 GET /conductor/api/metadata/taskdefs/«a.x20b:1»

201 POST /dropzone/api/payload/dropoff/z?expiresOn=«1/31/2999 9:00:00 AM»
content-type: text/plain
body: a

201 POST /dropzone/api/reference/set/z/k?expiresOn=«2999-01-31T09:00:00.5+01:00»
content-type: text/plain
body: a

201 POST /dropzone/api/metrics/limited
content-type: application/json
body: «{"maxPayloadCount": 1, "maxPayloadSize": 2, "maxReferencesCount": 3, "maxReferenceSize": 4}»
"#;

/// The status of the answer to `request` with `part` in the marked place, unless HTTP cannot carry that.
async fn status_of(server: &Server, request: &str, part: &[u8]) -> Option<u16> {
    let fill = |text: &str, part: &[u8]| match text.split_once('«') {
        Some((before, rest)) => [before.as_bytes(), part, rest.split_once('»').unwrap().1.as_bytes()].concat(),
        None => text.into(),
    };
    let mut lines = request.lines();
    let (method, target) = lines.next().unwrap().split_once(' ').unwrap();
    let target =
        String::from_utf8(fill(target, percent_encode(part, NON_ALPHANUMERIC).to_string().as_bytes())).unwrap();
    let mut request = server.request(method.parse().unwrap(), &target).header("x-authorization", TOKEN);
    request = request.header("AccessToken", ZONES_TOKEN).header("AdminToken", format!("{ZONES_TOKEN}-admin"));
    for (name, value) in lines.map(|line| line.split_once(": ").unwrap()) {
        request = match name {
            "body" => request.body(fill(value, part)),
            _ => request.header(name, HeaderValue::from_bytes(&fill(value, part)).ok()?),
        };
    }
    Some(Reply::if_any(request).await.map_or(500, |reply| reply.status))
}

#[tokio::test]
async fn no_damaged_request_is_the_servers_fault_or_spoils_what_it_stores() {
    let site = Site::bare(None);
    let mut command = site.serve_command();
    command.env("WHARFIE_DROPZONE_ACCESS_TOKEN", ZONES_TOKEN);
    command.env("WHARFIE_DROPZONE_ADMIN_TOKEN", format!("{ZONES_TOKEN}-admin"));
    let server = site.start_with(&mut command).await;
    server.declare("q").await;
    server.set_secret("S", "c2VjcmV0").await;
    let hook = |name, more| format!("hooks.{name}.verify = {{ scheme = '{name}', secret = 'S'{more} }}\n");
    let timed = ["stripe", "standard", "slack"].map(|name| hook(name, ", tolerance = '9999w'"));
    let hooks = [timed, ["github", "twilio", "graph"].map(|name| hook(name, ""))].concat().concat();
    server.upload("tiny", tiny("tiny", ""), &(hooks + "hooks.open.verify = 'none'")).await.json(201);
    let blob = server.post("/v1/blobs", &json!("bytes")).await.json(201);

    let mut faults = Vec::new();
    for case in REQUESTS.trim().replace("BLOB", blob["id"].as_str().unwrap()).split("\n\n") {
        let ((status, request), example) = (case.split_once(' ').unwrap(), case.split(['«', '»']).nth(1).unwrap());
        let undamaged = status_of(&server, request, example.as_bytes()).await;
        faults.extend((undamaged != status.parse().ok()).then(|| format!("{undamaged:?} for {case}")));
        for part in damaged(example.as_bytes(), 30) {
            // Conductor's routes that are not served answer 501.
            let fault = status_of(&server, request, &part).await.filter(|status| *status >= 500 && *status != 501);
            faults.extend(fault.map(|status| format!("{status} for {request} with {}", part.escape_ascii())));
        }
    }
    assert!(faults.is_empty() && !server.log().contains("panicked"), "{faults:#?}");

    server.stop(rustix::process::Signal::TERM).await;
    let server = site.start_with(&mut command).await;
    assert!(server.all_jobs("queue=q").await.len() > 10);
    server.get("/v1/namespaces/acme").await;
}
