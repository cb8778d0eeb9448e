//! Config values and upstream URLs that an operator sets.

use reqwest::Method;
use serde_json::{Value, json};

use super::VALUE;
use crate::support::{Db, Server, upstream::MockUpstream};

#[tokio::test]
async fn a_config_value_changes_while_running_and_survives_deploys() {
    let server = Server::with_probe(Db::Sqlite, "[config]\nlabel = \"old\"\nmost = 1").await;
    let label_is = async |value: Value| assert_eq!(server.probe(json!([{"config": "label"}])).await[0], value);
    let path = "/v1/workers/probe/config/label";
    label_is(json!("old")).await;
    let changed = server.send_body(Method::PUT, path, "\u{feff}\"new\"\r\n").await.json(200);
    assert_eq!(changed["config"][0], json!({"key": "label", "value": "new", "declared": "old", "override": "new"}));
    label_is(json!("new")).await;

    server
        .send_body(Method::PUT, "/v1/workers/probe/config/lable", "1")
        .await
        .assert_problem(404, &["did you mean \"label\""]);
    server
        .send_body(Method::PUT, "/v1/workers/probe/config/most", "\"5\"")
        .await
        .assert_problem(400, &["a number", "a string"]);
    server.send_body(Method::PUT, path, "bare").await.assert_problem(400, &["not JSON"]);

    for (sections, seen) in [("", json!(null)), ("label = 7", json!(7)), ("label = \"next\"", json!("new"))] {
        server.deploy("probe", "probe", &format!("[config]\n{sections}")).await;
        label_is(seen).await;
    }
    server.post("/v1/workers/probe/rollback?to=1", &json!({})).await.json(200);
    assert_eq!(server.get("/v1/workers/probe/config").await, changed);
    server.delete(path).await.json(200);
    label_is(json!("old")).await;
}

#[tokio::test]
async fn an_upstream_goes_where_the_operator_points_it_and_is_listed_without_credentials() {
    let (declared, chosen) =
        (MockUpstream::start(async |_| "declared").await, MockUpstream::start(async |_| "chosen").await);
    let database = "postgres://me:written-out@127.0.0.1/db";
    let sections = format!("[upstreams.api]\nurl = \"{}\"\n[upstreams.db]\npostgres = \"{database}\"\n", declared.url);
    let server = Server::with_probe(Db::Sqlite, &sections).await;
    let call = json!({"http": {"url": "http://api.upstream/"}});
    let path = "/v1/workers/probe/upstreams/api";
    let point =
        async |path: &str, url: &str| server.send_body(Method::PUT, path, json!({ "url": url }).to_string()).await;

    point("/v1/workers/probe/upstreams/apu", &chosen.url).await.assert_problem(404, &["did you mean \"api\""]);
    point(path, database).await.assert_problem(400, &["http"]);
    point(path, "{{secrets.URL}}").await.assert_problem(409, &["wharfie secrets set URL"]);
    server.set_secret("URL", &format!("{}/{VALUE}", chosen.url)).await;
    assert_eq!(
        point(path, "{{secrets.URL}}").await.json(200)["upstreams"],
        json!([
            {"name": "api", "kind": "http", "url": "{{secrets.URL}}", "declared": declared.url, "override": "{{secrets.URL}}"},
            {
                "name": "db", "kind": "postgres", "override": null,
                "url": "postgres://me:***@127.0.0.1/db", "declared": "postgres://me:***@127.0.0.1/db",
            },
        ])
    );
    server.deploy("probe", "probe", &format!("{sections}# Another version.")).await;
    assert_eq!(server.probe(json!([call])).await[0]["body"], "chosen");
    server.delete("/v1/secrets/URL").await.assert_problem(409, &["worker \"probe\""]);

    server.delete(path).await.json(200);
    assert_eq!(server.probe(json!([call])).await[0]["body"], "declared");
}
