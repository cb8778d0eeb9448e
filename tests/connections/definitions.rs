//! Making and changing connections, and what they ask of deploys.

use super::*;

const SCHEMA: &str = "[config]\nregion = 'eu'\nverbose = false\n\
    [connections]\nsecrets = ['TOKEN']\n\
    [connections.schema]\ntype = 'object'\nadditionalProperties = false\nrequired = ['account', 'region']\n\
    properties = { account = { type = 'integer' }, region = { enum = ['eu', 'us'] } }\n";

#[tokio::test]
async fn a_bad_connection_is_refused_with_its_field_and_changes_nothing() {
    let server = Server::with_probe(Db::Sqlite, SCHEMA).await;
    let good = put(&server, "acme", json!({"config": {"account": 1}})).await.json(200);
    assert_eq!((&good["status"], &good["missing_secrets"]), (&json!("enabled"), &json!(["TOKEN"])));
    for (body, parts) in [
        (json!({"config": {"account": null}}), ["account", "required"]),
        (json!({"config": {"account": "one"}}), ["/account", "integer"]),
        (json!({"config": {"colour": "red"}}), ["colour", "schema"]),
        (json!({"secrets": {"TOKN": "x"}}), ["TOKN", "did you mean \"TOKEN\""]),
        (json!({"secrets": {"TOKEN": ""}}), ["secrets.TOKEN", "empty"]),
        (json!({"secrets": {"TOKEN": 12345678}}), ["secrets.TOKEN", "type"]),
        (json!({"upstreams": {"api": "https://example.com"}}), ["no upstream", "api"]),
        (json!({"destination": {"queue": "prob"}}), ["no queue", "did you mean \"probe\""]),
        (json!({"destination": {"archive": {}}}), ["archive", "queue"]),
        (json!({"options": {"max_retries": "many"}}), ["options.max_retries", "invalid type"]),
        (json!({"confg": {}}), ["confg", "config"]),
    ] {
        send(&server, Method::PATCH, "acme", body).await.assert_problem(400, &parts);
    }
    send(&server, Method::PUT, "new", json!({})).await.assert_problem(400, &["`worker` is missing"]);
    send(&server, Method::PUT, "new", json!({"worker": "prob"})).await.assert_problem(404, &["\"probe\""]);
    send(&server, Method::PATCH, "acm", json!({})).await.assert_problem(404, &["did you mean \"acme\""]);
    send(&server, Method::PUT, "acme", json!({"worker": "other"})).await.assert_problem(409, &["cannot change"]);
    put(&server, "big", json!({"config": {"x": "x".repeat(1 << 20)}})).await.assert_problem(413, &["1 MiB"]);
    assert_eq!(server.get("/v1/connections").await["connections"], json!([good]));
}

#[tokio::test]
async fn a_patch_merges_and_a_put_replaces_all_but_secrets_and_the_switch() {
    let server = Server::with_probe(Db::Sqlite, SCHEMA).await;
    let first = json!({"config": {"account": 1, "region": "us"}, "secrets": {"TOKEN": "hunter2hunter2"}});
    put(&server, "acme", first).await.json(200);
    let change = json!({"config": {"account": 2}, "enabled": false, "destination": {"queue": "probe"}});
    let patched = send(&server, Method::PATCH, "acme", change).await.json(200);
    assert_eq!(patched["config"], json!({"account": 2, "region": "us"}));
    assert!(!patched.to_string().contains("hunter2"));

    let replaced = put(&server, "acme", json!({"config": {"account": 3}})).await.json(200);
    assert_eq!((&replaced["config"], &replaced["destination"]), (&json!({"account": 3}), &Value::Null));
    assert_eq!((&replaced["secrets"], &replaced["status"]), (&json!(["TOKEN"]), &json!("disabled")));
    let without = send(&server, Method::PATCH, "acme", json!({"secrets": {"TOKEN": null}})).await.json(200);
    assert_eq!(without["secrets"], json!([]));

    put(&server, "zeta", json!({"config": {"account": 4}})).await.json(200);
    assert_eq!(names(&server.get("/v1/connections?status=enabled").await), ["zeta"]);
    let page = server.get("/v1/connections?worker=probe&limit=1").await;
    assert_eq!((names(&page), &page["next"]), (vec!["acme"], &json!("acme")));
    assert_eq!(names(&server.get("/v1/connections?cursor=acme").await), ["zeta"]);
}

#[tokio::test]
async fn a_worker_cannot_change_or_go_from_under_its_connections() {
    let server = Server::with_probe(Db::Sqlite, SCHEMA).await;
    put(&server, "acme", json!({"config": {"account": 1}})).await.json(200);
    let stricter =
        SCHEMA.replace("'region']", "'region', 'verbose', 'plan']").replace("additionalProperties = false\n", "");
    server.upload("probe", guests::component("probe"), &stricter).await.assert_problem(409, &["\"acme\"", "plan"]);
    let unfit = server.put("/v1/workers/probe/config/region", &json!("mars")).await;
    unfit.assert_problem(409, &["\"acme\"", "/region"]);
    server.deploy("probe", "probe", &stricter.replace("[config]", "[config]\nplan = 'free'")).await;
    send(&server, Method::PATCH, "acme", json!({"config": {"plan": "gold"}})).await.json(200);
    server.post("/v1/workers/probe/rollback", &json!({})).await.assert_problem(409, &["\"acme\"", "plan"]);
    let broken = server.upload("probe", guests::component("probe"), "[connections.schema]\ntype = 'objet'\n").await;
    broken.assert_problem(400, &["JSON Schema", "wharfie.toml:2"]);

    let remove = async |query: &str| server.delete(&format!("/v1/workers/probe{query}")).await;
    remove("").await.assert_problem(409, &["\"acme\"", "force"]);
    assert_eq!(remove("?force=true").await.status, 204);
    assert_eq!(server.get("/v1/connections").await["connections"], json!([]));
    server.deploy("probe", "probe", "").await;
    create(&server, &["acme"]).await;
}
