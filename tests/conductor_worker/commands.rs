//! `wharfie conductor`, against a mock of the metadata and workflow routes.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::http::StatusCode;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::signed_in;
use crate::support::{Port, assert_mentions, upstream::MockUpstream, wharfie};

struct Desk {
    mock: MockUpstream,
    home: TempDir,
}

impl Desk {
    /// Its server takes the first token that it issues for expired.
    async fn new() -> Self {
        let issued = Arc::new(AtomicUsize::new(0));
        let mock = MockUpstream::start(move |request| {
            let task = json!({"referenceTaskName": "charge", "taskType": "pay", "status": "FAILED", "retryCount": 1});
            let (status, answer) = match (request.method().as_str(), request.uri().path()) {
                (_, "/api/token") => (200, json!({"token": format!("token-{}", issued.fetch_add(1, SeqCst))})),
                _ if request.headers()["x-authorization"] == "token-0" => (403, json!({"error": "EXPIRED_TOKEN"})),
                ("POST", "/api/metadata/workflow") => (409, json!({"message": "order.1 already exists"})),
                ("PUT", "/api/metadata/workflow") => (200, json!({"bulkErrorResults": {}})),
                ("POST", "/api/workflow") => (200, json!("w1")),
                ("GET", "/api/workflow/w1") => (
                    200,
                    json!({"workflowId": "w1", "workflowName": "a\u{1b}[2J", "status": "FAILED", "tasks": [task], "extra": 1}),
                ),
                (_, "/api/workflow/search") => {
                    (200, json!({"totalHits": 9, "results": [{"workflowId": "w1", "status": "FAILED"}]}))
                }
                ("GET", _) => (
                    400,
                    json!({"message": "Validation failed", "validationErrors": [{"path": "id", "message": "is odd"}]}),
                ),
                _ => (200, json!("")),
            };
            let body = answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
            async move { (StatusCode::from_u16(status).unwrap(), body) }
        });
        Self { mock: mock.await, home: TempDir::new().unwrap() }
    }

    /// Gives all that a command printed, which must end with `status`.
    async fn run(&self, status: i32, arguments: &[&str]) -> Value {
        let mut command = wharfie(self.home.path());
        signed_in(&mut command, &self.mock.url, "hush-hush").current_dir(&self.home).arg("conductor").args(arguments);
        let output = command.output().await.unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments:?}: {printed}");
        printed.into()
    }

    /// The last request's line and body.
    fn last(&self) -> (String, Value) {
        let request = self.mock.requests().pop().unwrap();
        (format!("{} {}", request.method(), request.uri()), serde_json::from_slice(request.body()).unwrap_or_default())
    }
}

#[tokio::test]
async fn definitions_are_registered_from_files_as_editors_save_them() {
    let desk = Desk::new().await;
    let save = |name: &str, bytes: &[u8]| fs::write(desk.home.path().join(name), bytes).unwrap();
    save("tasks.json", "\u{feff}[{\"name\": \"pay\",\r\n \"ownerEmail\": \"a@example.com\"}]\r\n".as_bytes());
    save("order.json", br#"{"name": "order", "tasks": [{"name": "pay"}], "timeoutSeconds": 5}"#);
    save("wide.json", b"\xff\xfe{\0}\0");
    save("odd.json", br#"[{"name": "a"}, {"name": "b", "retryCount": "many"}]"#);

    assert_mentions(&desk.run(1, &["register", "tasks.json", "wide.json"]).await, &["wide.json", "UTF-8"]);
    assert_mentions(&desk.run(1, &["register", "odd.json"]).await, &["odd.json", "definition 2", "retryCount"]);
    assert_eq!(desk.mock.requests().len(), 0);
    assert_mentions(&desk.run(0, &["register", "tasks.json"]).await, &["Registered task \"pay\""]);
    assert_eq!(
        desk.last(),
        ("POST /api/metadata/taskdefs".into(), json!([{"name": "pay", "ownerEmail": "a@example.com"}]))
    );
    assert_mentions(&desk.run(1, &["register", "order.json"]).await, &["already exists", "--overwrite"]);
    desk.run(0, &["register", "order.json", "tasks.json", "--overwrite"]).await;
    assert_eq!(desk.last().1, json!([{"name": "order", "tasks": [{"name": "pay"}], "timeoutSeconds": 5}]));
}

#[tokio::test]
async fn workflows_are_started_shown_found_and_steered() {
    let desk = Desk::new().await;
    assert_eq!(desk.run(0, &["start", "order", r#"{"n":1}"#, "--version", "2", "--domain", "eu"]).await, "w1\n");
    assert_eq!(desk.last().1, json!({"name": "order", "version": 2, "input": {"n": 1}, "taskToDomain": {"*": "eu"}}));
    assert_mentions(&desk.run(1, &["start", "order", "[1]"]).await, &["not a JSON object"]);

    let shown = desk.run(0, &["show", "w1"]).await;
    assert_mentions(&shown, &["charge", "FAILED"]);
    assert!(!shown.as_str().unwrap().contains('\u{1b}'));
    assert_mentions(&desk.run(0, &["show", "w1", "--json"]).await, &["\"extra\":1"]);
    assert_mentions(&desk.run(1, &["show", "a/../b?c"]).await, &["400", "Validation failed; id: is odd"]);
    assert_eq!(desk.last().0, "GET /api/workflow/a%2F..%2Fb%3Fc?includeTasks=true");
    assert_mentions(&desk.run(1, &["terminate", ".."]).await, &["no name or id"]);

    assert_mentions(&desk.run(0, &["search", "--name", "order", "--status", "failed"]).await, &["w1", "1 of 9"]);
    assert!(desk.last().0.ends_with("&query=workflowType+%3D+%22order%22+AND+status+IN+%28FAILED%29"));
    for (arguments, line) in [
        (&["pause", "w1"][..], "PUT /api/workflow/w1/pause"),
        (&["resume", "w1"], "PUT /api/workflow/w1/resume"),
        (&["retry", "w1"], "POST /api/workflow/w1/retry"),
        (&["terminate", "w1", "--reason", "a&b"], "DELETE /api/workflow/w1?reason=a%26b"),
    ] {
        desk.run(0, arguments).await;
        assert_eq!(desk.last().0, line);
    }

    let closed = Port::reserve();
    desk.run(3, &["show", "w1", "--conductor-url", &format!("http://{}", closed.address)]).await;
    assert_mentions(&desk.run(2, &["show", "w1", "--server", "other"]).await, &["one of: default"]);
    assert_mentions(&desk.run(2, &["show", "w1", "--url", &desk.mock.url]).await, &["--url is for"]);
    assert!(!desk.run(0, &["--help"]).await.as_str().unwrap().contains("hush-hush"));
}
