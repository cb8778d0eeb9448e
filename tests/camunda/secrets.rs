//! `{{secrets.NAME}}` in a job's variables.

use std::fs;

use super::*;
use crate::support::upstream::MockUpstream;

/// What must not be found anywhere.
const CORE: &str = "hunter2-hunter2";

#[tokio::test]
async fn a_listed_secret_reaches_the_handler_and_nothing_else() {
    let (cluster, api) = (Cluster::start().await, MockUpstream::start(async |_| "").await);
    let (node, value) = (cluster.node(&Site::new(Db::Sqlite).await).await, format!("{CORE}\"{{{{secrets.OTHER}}}}"));
    node.set_secret("KEY", &value).await;
    node.set_secret("OTHER", "another-value").await;
    let sections = format!(
        "[allow]\nsecrets = ['KEY', 'OTHER']\n[upstreams.api]\nurl = '{}'\n\
         {WORK}secrets = {{ steps = ['KEY'], 'then.fatal' = ['KEY'] }}",
        api.url
    );
    node.deploy("probe", "probe", &sections).await;
    let (place, hidden) = ("<{{ secrets.KEY }}>", |length: usize| format!("<{}>", "*".repeat(length)));
    let in_json = hidden(value.len() + 1);

    let call = json!({"http": {"url": api.url, "headers": {"x-key": place}}});
    let steps = json!([{"echo": place}, {"echo": "{{name}} secrets.KEY"}, {"log": place}, call]);
    let story = cluster.run(json!({"resultVariable": "out"}), json!({"steps": steps})).await;
    let out = &story[0][1]["variables"]["out"];
    assert_eq!(json!([out[0], out[1]]), json!([in_json, "{{name}} secrets.KEY"]), "{story}");
    assert_eq!(api.requests()[0].headers()["x-key"], format!("<{value}>"));

    let described = json!({"describe_failure": {"code": "E", "details": [place]}});
    let story = cluster.run(json!({}), json!({"steps": [described], "then": {"fatal": place}})).await;
    assert_incident(&story, &[&hidden(value.len())]);
    assert_eq!(story[0][1]["variables"]["error"]["variables"], json!([in_json]));

    let unlisted = json!({"steps": [{"echo": "{{secrets.OTHER}}"}]});
    assert_incident(&cluster.run(json!({}), unlisted).await, &["\"steps.echo\"", "\"OTHER\""]);
    assert_incident(&cluster.run(json!({}), json!({"then": {"retry": place}})).await, &["\"then.retry\"", "\"KEY\""]);

    // A job of the queue's own is no way to a secret.
    assert_eq!(node.run("probe", &json!({"steps": [{"echo": place}]})).await["result"], json!([place]));

    let checked = format!("{sections}\n[input_schemas.probe]\nproperties.steps.items.properties.echo.enum = ['x']");
    node.deploy("probe", "probe", &checked).await;
    assert_incident(&cluster.run(json!({}), json!({"steps": [{"echo": place}]})).await, &["schema", "/steps/0/echo"]);

    let files = fs::read_dir(node.site.data()).unwrap().filter_map(|file| fs::read(file.unwrap().path()).ok());
    let stored = String::from_iter(files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    assert!(stored.contains(place));
    for text in [stored, node.log(), json!(cluster.sent("")).to_string(), node.get("/v1/bridges").await.to_string()] {
        assert!(!text.contains(CORE));
    }
}
