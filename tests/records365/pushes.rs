//! Notifications that Records365 pushes.

use reqwest::RequestBuilder;

use super::{
    stand_in::authority::{PRIVATE_KEY, sign},
    *,
};
use crate::support::Port;

const PUSH: &str = "push = { audience = 'api://connector', callers = ['records365'] }\n";

/// A token with `claims` over those of a good one.
fn token(claims: Value, key: &str) -> String {
    let mut all = json!({"iss": format!("https://sts.windows.net/{TENANT}/"), "aud": "api://connector", "tid": TENANT,
        "appid": "records365", "exp": jiff::Timestamp::now().as_second() + 3600});
    all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
    sign(&all, key)
}

fn request(server: &Server, body: &Value) -> RequestBuilder {
    server.client.post(format!("{}/records365/notifications", server.url)).json(body)
}

async fn push(server: &Server, body: &Value) -> Reply {
    Reply::to(request(server, body).bearer_auth(token(json!({}), PRIVATE_KEY))).await
}

/// Pushes it for as long as it is under way, and asserts that it is taken.
async fn tell(server: &Server, body: &Value) {
    let reply = eventually("it has ended", async || Some(push(server, body).await).filter(|it| it.status != 503)).await;
    assert_eq!(reply.status, 200, "{reply:?}");
}

fn change(day: u8, configuration: Value) -> Value {
    notification("ConnectorConfigUpdated", day, json!({ "connectorConfig": configuration }))
}

#[tokio::test]
async fn a_push_needs_a_good_token_of_its_own_tenant_and_registration() {
    let (site, stand_in) = site_with_stand_in(Db::Sqlite, PUSH).await;
    let settings = site.home().join("settings.toml");
    let second = registration("second", &stand_in.url) + "push = { audience = 'api://second', callers = ['*'] }";
    fs::write(&settings, fs::read_to_string(&settings).unwrap() + &second).unwrap();
    let public = Port::reserve();
    let server =
        site.start_with(site.serve_command().args(SERVE).args(["--public-listen", &public.address.to_string()])).await;
    deploy_folder(&server, "").await;

    let (created, good) = (change(1, configuration(1, "Disabled")), |claims| token(claims, PRIVATE_KEY));
    let of_other_tenant = good(json!({"tid": OTHER_TENANT, "iss": format!("{}/{OTHER_TENANT}/v2.0", stand_in.url)}));
    Reply::to(request(&server, &created)).await.assert_problem(401, &["no bearer token"]);
    for (token, status, cause) in [
        (crate::support::TOKEN.to_owned(), 401, "not a JWT"),
        (token(json!({}), &"11".repeat(32)), 401, "signature"),
        (good(json!({"exp": 1})), 401, "expired"),
        (good(json!({"aud": "api://other"})), 401, "audience"),
        (good(json!({"tid": OTHER_TENANT})), 401, "issuer"),
        (good(json!({"appid": "stranger"})), 403, "\"stranger\""),
        (of_other_tenant.clone(), 403, "another tenant"),
    ] {
        Reply::to(request(&server, &created).bearer_auth(token)).await.assert_problem(status, &[cause]);
    }
    assert_eq!(status_of(&server, &own_connection()).await, 404);

    let at_public = format!("http://{}/records365/api/Notifications", public.address);
    assert_eq!(Reply::to(server.client.get(&at_public)).await.status, 401);
    for request in [server.client.get(&at_public), server.client.post(&at_public).json(&created)] {
        assert_eq!(Reply::to(request.bearer_auth(good(json!({})))).await.status, 200);
    }
    let deleted = notification("ConnectorConfigDeleted", 2, json!({"tenantId": null}));
    let of_second = good(json!({"aud": "api://second", "appid": "stranger"}));
    for (token, cause) in [(of_other_tenant, "another tenant"), (of_second.clone(), "another registration")] {
        Reply::to(request(&server, &deleted).bearer_auth(token)).await.assert_problem(403, &[cause]);
    }
    assert_eq!(status_of(&server, &own_connection()).await, 200);

    let mut other = configuration(1, "Disabled");
    (other["id"], other["connectorTypeConfigurationId"]) = ("another".into(), "second".into());
    let other = json!({"NotificationType": "ConnectorConfigCreated", "ConnectorConfig": other});
    assert_eq!(Reply::to(request(&server, &other).bearer_auth(of_second)).await.status, 200);
    let made = server.get("/v1/connections/records365-another").await;
    assert_eq!(made["destination"]["records365"]["registration"], "second");

    push(&server, &notification("Rumour", 3, json!({}))).await.assert_problem(400, &["\"Rumour\""]);
    push(&server, &notification("Ping", 3, json!({"timestamp": "noon"}))).await.assert_problem(400, &["timestamp"]);
}

async fn notifications_manage_a_connection_and_stale_ones_change_nothing(db: Db) {
    let (site, stand_in) = site_with_stand_in(db, PUSH).await;
    for name in ["keep.txt", "destroy.txt", "draft.tmp"] {
        fs::write(files(&site).join(name), name).unwrap();
    }
    let server = start(&site).await;
    let filtered = |day, status, operator: &str| {
        let mut configuration = configuration(day, status);
        let term = json!({"fieldName": "Title", "fieldType": "StringType", "operator": operator, "fieldValue": ".TMP"});
        configuration["filters"] = json!({"excluded": {"boolOperator": "OR", "children": [{"searchTerm": term}]}});
        configuration["properties"] = json!([{"name": "Depth", "type": "Double", "value": day.to_string()},
            {"name": "ConsentAuthorizedOn", "type": "DateTime", "value": on(1)}]);
        change(day, configuration)
    };
    push(&server, &filtered(1, "Disabled", "EndsWith")).await.assert_problem(404, &["no worker", CONNECTOR_TYPE]);
    deploy_folder(&server, "[connections.schema]\nadditionalProperties = false\nproperties.Depth.type = 'integer'")
        .await;
    let shown = async || {
        let connection = server.get(&own_connection()).await;
        json!([connection["enabled"], connection["config"]])
    };
    tell(&server, &filtered(1, "Disabled", "EndsWith")).await;
    assert_eq!(shown().await, json!([false, {"Depth": 1}]));
    for (day, status) in [(3, "Enabled"), (2, "Disabled"), (1, "Disabled"), (3, "Enabled")] {
        tell(&server, &filtered(day, status, "EndsWith")).await;
        assert_eq!(shown().await, json!([true, {"Depth": 3}]));
    }
    tell(&server, &notification("ConnectorConfigDeleted", 2, json!({}))).await;
    stand_in.until(CONNECTOR, "the files have arrived", |connector| connector.binaries.len() >= 2).await;

    let (destroyed, file) = (destruction(&stand_in, 4, "destroy.txt"), files(&site).join("destroy.txt"));
    tell(&server, &destroyed).await;
    assert!(!file.exists());
    tell(&server, &destroyed).await;
    assert_eq!(server.all_jobs("queue=folder.dispose").await.len(), 1);

    stand_in.with(CONNECTOR, |connector| connector.items.remove("keep.txt"));
    let context = json!([{"Context": "all", "StartDate": "2000-01-01T00:00:00", "EndDate": null}]);
    tell(&server, &notification("ContentRegistration", 5, json!({ "context": context }))).await;
    stand_in.until(CONNECTOR, "it is registered again", |connector| connector.items.contains_key("keep.txt")).await;
    server.drained("folder.backfill").await;
    server.drained("folder.fetch").await;
    server.drained(DELIVERIES).await;
    assert!(stand_in.with(CONNECTOR, |connector| !connector.items.contains_key("draft.tmp")));

    push(&server, &filtered(6, "Enabled", "Rhymes")).await.assert_problem(400, &["\"Rhymes\"", "disabled"]);
    assert_eq!(shown().await, json!([false, {"Depth": 3}]));
    let deleted = notification("ConnectorConfigDeleted", 8, json!({}));
    for told in [&deleted, &filtered(7, "Enabled", "EndsWith"), &deleted] {
        tell(&server, told).await;
        assert_eq!(status_of(&server, &own_connection()).await, 404);
    }
}

on_both_stores!(notifications_manage_a_connection_and_stale_ones_change_nothing);

#[tokio::test]
async fn a_secret_is_decrypted_for_its_connection_and_an_older_one_does_not_replace_it() {
    let (site, _stand_in) = site_with_stand_in(Db::Sqlite, PUSH).await;
    let server = start(&site).await;
    server.deploy("probe", "probe", "[connections]\nsecrets = ['API_KEY']\n[allow]\nsecrets = ['API_KEY']").await;
    connect(&server, "by-hand", "probe", (CONNECTOR, TENANT), json!({})).await;
    let secret = |day, field, value| {
        notification("ConnectorSecret", day, json!({"context": [{"Field": field, "Value": value}]}))
    };
    // From `openssl enc -aes-256-cbc`, with the key and the IV that the stand-in's client gives.
    let (newer, older) = ("Q5qB7oJi86GQ27KrqoucRsIADv5Ba6ejBO7wcm7uVqA=", "xtq5ODJd+afeEllFGpDHFw==");
    tell(&server, &secret(2, "ApiKey", newer)).await;
    tell(&server, &secret(1, "ApiKey", older)).await;
    push(&server, &secret(3, "ApiKey", "AAAAAAAAAAAAAAAAAAAAAA==")).await.assert_problem(400, &["not encrypted with"]);
    push(&server, &secret(3, "Password", older)).await.assert_problem(400, &["\"Password\"", "[connections]"]);

    let script = json!({"steps": [{"secret": "API_KEY"}]});
    let job = server.post("/v1/queues/probe/jobs?wait=2m&connection=by-hand", &script).await.json(200);
    assert_eq!(job["result"], json!(["a newer secret, é"]), "{job}");
}
