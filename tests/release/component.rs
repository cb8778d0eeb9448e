//! An earlier release's component, on a new server.

use reqwest::Method;
use serde_json::json;

use super::*;
use crate::support::{assert_mentions, eventually, postgres, text, upstream::MockUpstream};

pub const PASSWORD: &str = "swordfish";

const MANIFEST: &str = r#"
[allow]
secrets = ["PASSWORD"]
queues = ["outside"]
[config]
colour = "blue"
[connector]
poll_delay = "9999w"
max_poll_delay = "9999w"
[hooks.web]
verify = "none"
reply = true
"#;

/// An empty site, whose cache has the component of `release`.
pub async fn site(release: &Path, db: Db) -> Site {
    let name = format!("witness-{}", release.file_name().unwrap().display());
    Site::bare(db.new_database()).with_component(&name, &fs::read(release.join(COMPONENT)).unwrap()).await
}

pub async fn deploy(server: &Server, witness: &[u8], sections: &str) {
    server.set_secret("PASSWORD", PASSWORD).await;
    server.declare("outside").await;
    server.upload("witness", witness.to_vec(), &format!("{MANIFEST}{sections}")).await.json(201);
}

/// Makes the connection `library`, whose items stay in the queue `items`.
pub async fn connect(server: &Server) {
    server.declare("items").await;
    let connection = json!({"worker": "witness", "destination": {"queue": "items"}});
    server.put("/v1/connections/library", &connection).await.json(200);
}

/// The kind and record of each item, sorted, once there are at least so `many`.
pub async fn items(server: &Server, many: usize) -> Vec<String> {
    let jobs = async || Some(server.all_jobs("queue=items").await).filter(|jobs| jobs.len() >= many);
    let mut items = Vec::from_iter(eventually("the items have come", jobs).await.iter().map(|job| {
        let item = &job["payload"];
        format!("{} {}", text(&item["kind"]), text(item.get("record").unwrap_or(&item["id"])))
    }));
    items.sort();
    items
}

/// Fails the child that `flow` has for an outside worker, and asserts how the flow ends.
pub async fn finish_flow(server: &Server, flow: &str) {
    let leases = server.send(Method::POST, "/v1/queues/outside/leases?wait=2m").await.json(200);
    let fail = format!("/v1/leases/{}/fail", text(&leases["leases"][0]["token"]));
    assert!(server.post(&fail, &json!({"error": "no", "fatal": true})).await.status < 300);
    let told = "Some(Ok([49]))\nSome(Err(\"no\"))\n(1, 1)\n[Ok(\"child\"), Err(\"dead\")]\nSome([55])";
    assert_eq!(server.ended(flow).await["result"], told);
}

/// The name under which a core module imports or exports each function of a contract, by its interface.
fn functions(contract: &str) -> Vec<(&str, String)> {
    let (mut functions, mut interface, mut resource) = (Vec::new(), "", None);
    for line in contract.lines() {
        let words = Vec::from_iter(line.split([' ', ':', '(']).filter(|word| !word.is_empty()));
        match (&words[..], resource) {
            (["interface", name, ..], _) => interface = name,
            (["resource", name, "{"], _) => resource = Some(*name),
            (["}"], _) => resource = None,
            (["constructor", ..], Some(of)) => functions.push((interface, format!("[constructor]{of}"))),
            ([name, "static", "func", ..], Some(of)) => functions.push((interface, format!("[static]{of}.{name}"))),
            ([name, "func", ..], Some(of)) => functions.push((interface, format!("[method]{of}.{name}"))),
            ([name, "func", ..], None) => functions.push((interface, name.to_string())),
            _ => {}
        }
    }
    functions
}

#[test]
fn each_releases_component_uses_the_whole_of_its_contract() {
    for release in releases() {
        let contract = fs::read_to_string(release.join(CONTRACT)).unwrap();
        let (_, version) = contract.split_once("package wharfie:worker@").unwrap();
        let (version, component) = (version.split(';').next().unwrap(), fs::read(release.join(COMPONENT)).unwrap());
        let has = |text: String| memchr::memmem::find(&component, text.as_bytes()).is_some();
        let functions = functions(&contract);
        assert!(functions.len() > 50, "{functions:?}");
        for (interface, name) in functions {
            let [imported, exported] =
                [char::from(name.len() as u8), '#'].map(|mark| format!("/{interface}@{version}{mark}{name}"));
            assert!(has(imported) || has(exported), "{interface} {name}");
        }
    }
}

#[tokio::test]
async fn an_earlier_releases_component_gets_the_same_from_every_function() {
    if !postgres::is_installed() {
        return;
    }
    let api = MockUpstream::start(async |_| "").await;
    for release in releases() {
        let server = site(&release, Db::Sqlite).await.start(&[]).await;
        server.set_secret("DATABASE", &postgres::shared().new_database()).await;
        let upstreams =
            format!("[upstreams.db]\npostgres = '{{{{secrets.DATABASE}}}}'\n[upstreams.api]\nurl = '{}'", api.url);
        deploy(&server, &fs::read(release.join(COMPONENT)).unwrap(), &format!("[queues.witness]\n{upstreams}")).await;
        assert_imports(&server).await;
        assert_outcomes(&server).await;
        assert_source(&server).await;
        assert_eq!(server.send(Method::GET, "/hooks/witness/web/a?b").await.bytes, "/a?b");
    }
}

async fn assert_imports(server: &Server) {
    for (order, told) in [
        ("job", r#"true|"application/json"|[]|Some("k")|["t"]|(1, 12)|false"#),
        ("state", r#"Some(Ok("1"))|["a/kept", "a/runs"]|true"#),
        ("jobs", "true|true|true"),
        ("settings", r#"Some("\"blue\"")|"{\"colour\":\"blue\"}"|"swordfish""#),
        ("blobs", r#"3|"text/plain"|[98, 99]"#),
        (
            "sql",
            r#"[[Value::Integer(2), Value::Text("a"), Value::Null, Value::Boolean(true)]]|"half"|true|Some("22012")"#,
        ),
        ("wasi", "true|true|{1}|None|false"),
        ("call", "200 true true"),
        ("again", "half way"),
    ] {
        let job = server.ended(&server.enqueue("witness", "?key=k&tag=t", &json!(order)).await).await;
        assert_eq!(job["result"], told.replace('|', "\n"), "{job}");
    }
    let made = &server.all_jobs("tag=made").await[0];
    let options = json!([made["state"], made["priority"], made["key"], made["unique"], made["headers"]["from"]]);
    assert_eq!(options, json!(["scheduled", -7, "own", "only", "witness"]));

    let flow = server.enqueue("witness", "", &json!("flow")).await;
    server.post(&format!("/v1/jobs/{flow}/signals/go"), &json!(7)).await.json(202);
    finish_flow(server, &flow).await;
}

async fn assert_outcomes(server: &Server) {
    for (order, state, error) in
        [("abandon", "cancelled", "not wanted"), ("retry", "dead", "not yet"), ("fatal", "dead", "never")]
    {
        let job = server.ended(&server.enqueue("witness", "?attempts=1", &json!(order)).await).await;
        assert_eq!((&job["state"], &job["error"]), (&json!(state), &json!(error)));
    }
    server.until_state(&server.enqueue("witness", "", &json!("snooze")).await, "scheduled").await;
}

async fn assert_source(server: &Server) {
    connect(server).await;
    assert_eq!(items(server, 2).await[..2], ["binary r0", "record r0"]);
    assert_mentions(&server.all_jobs("queue=witness.sync&state=dead").await[0]["error"], &["it is torn"]);
    let asked =
        async |action: &str, body| server.post(&format!("/v1/connections/library/{action}"), &body).await.json(202);
    asked("backfill", json!({})).await;
    assert!(items(server, 3).await.contains(&"removal old".into()));
    let disposal = text(&asked("dispose", json!({"id": "r0"})).await["job"]);
    for job in [disposal, server.enqueue("witness.notify", "?connection=library", &json!({})).await] {
        assert_eq!(server.ended(&job).await["state"], "done");
    }
}
