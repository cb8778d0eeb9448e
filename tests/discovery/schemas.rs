//! Input schemas.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Db, Server, Site, TOKEN, assert_mentions, guests};

const SCHEMA: &str = "[input_schemas.probe]\nrequired = ['to']\n\
                      properties = { to = { type = 'string' }, copies = { maximum = 3 }, token = { maxLength = 4 } }\n";

#[tokio::test]
async fn a_bad_input_dies_with_all_its_violations_before_the_guest_starts() {
    let server = Server::with_probe(Db::Sqlite, SCHEMA).await;
    let steps = json!([{"log": "started"}]);
    assert_eq!(server.run("probe", &json!({"to": "Ada", "steps": steps})).await["state"], "done");

    for padding in [0, 100_000] {
        let input = json!({"copies": 9, "token": "hunter2", "steps": steps, "padding": "x".repeat(padding)});
        let job = server.run("probe", &input).await;
        assert_eq!((&job["state"], job["attempts"].as_array().unwrap().len()), (&json!("dead"), 1));
        assert_mentions(&job["error"], &["\"to\" is a required", "/copies", "/token"]);
        let attempts = job["attempts"].to_string();
        assert!(!attempts.contains("hunter2") && !attempts.contains("\"started\""), "{attempts}");
    }
    let text = server.send_body(Method::POST, "/v1/queues/probe/jobs?wait=2m", "to=Ada").await.json(200);
    assert_mentions(&text["error"], &["must be JSON"]);

    for (sections, cause) in [
        ("[input_schemas.probe]\ntype = 'text'", "no JSON Schema"),
        ("[input_schemas]\nprobe = '{\"type\": '", "not JSON"),
        ("[input_schemas.probe]\n'$ref' = 'other.json'", "no other document"),
        ("[input_schemas.prob]", "use the declared queue \"probe\""),
    ] {
        server.upload("probe", guests::component("probe"), sections).await.assert_problem(400, &[cause]);
    }
    // A schema that refers to itself still decides.
    server.deploy("probe", "probe", "[input_schemas]\nprobe = '{\"$ref\": \"#\", \"required\": [\"cc\"]}'").await;
    assert_mentions(&server.run("probe", &json!({})).await["error"], &["does not fit its schema"]);
}

#[tokio::test]
async fn a_conductor_task_with_bad_input_is_not_retried() {
    let conductor = Server::start(Db::Sqlite).await;
    conductor.declare("work").await;
    let site = Site::new(Db::Sqlite).await;
    let mut command = site.serve_command();
    command.env("WHARFIE_CONDUCTOR_URL", format!("{}/conductor", conductor.url));
    let node =
        site.start_with(command.env("WHARFIE_CONDUCTOR_KEY", "app").env("WHARFIE_CONDUCTOR_SECRET", TOKEN)).await;
    let task = conductor.enqueue("work", "", &json!({"to": 1})).await;
    node.deploy("probe", "probe", &format!("{SCHEMA}[bridges.conductor.tasks.work]")).await;

    let task = conductor.ended(&task).await;
    assert_eq!(
        Vec::from_iter(task["attempts"].as_array().unwrap().iter().map(|it| &it["outcome"])),
        [&Value::from("fatal")]
    );
    assert_mentions(&task["error"], &["/to"]);
}
