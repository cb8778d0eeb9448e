//! What a tenant can make the node reach. Every server that is named here is one on loopback that its test starts.

mod http;
mod sql;

use serde_json::{Value, json};

use crate::support::{Api, Db, Reply, Server, Site, assert_mentions, guests, upstream::MockUpstream};

/// Ceilings under which the tests' servers can be reached.
fn loopback() -> Value {
    json!({"private_addresses": ["127.0.0.1"]})
}

async fn upload(tenant: &Api, sections: &str) -> Reply {
    tenant.upload("probe", guests::component("probe"), sections).await
}

#[tokio::test]
async fn the_node_s_secrets_and_servers_belong_to_the_default_namespace_alone() {
    let (site, conductor) = (Site::new(Db::Sqlite).await, MockUpstream::start(async |_| "").await);
    let folder = site.home().join("secrets");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("MOUNTED"), "the operator's").unwrap();
    let mut command = site.serve_command();
    command.env("WHARFIE_SECRET_GIVEN", "the operator's").arg("--secrets-dir").arg(&folder);
    let server = site.start_with(command.args(["--conductor-url", &conductor.url])).await;
    let acme = server.namespace("acme", loopback()).await;
    let (reads, calls) = ("[allow]\nsecrets = ['GIVEN', 'MOUNTED']", "[upstreams.c]\nserver = 'conductor/default'");
    server.deploy("probe", "probe", &format!("{reads}\n{calls}")).await;

    assert_eq!(acme.get("/v1/secrets").await["secrets"], json!([]));
    upload(&acme, reads).await.assert_problem(409, &["\"GIVEN\", \"MOUNTED\"", "not set"]);
    upload(&acme, calls).await.assert_problem(400, &["for the default namespace"]);
    for name in ["GIVEN", "MOUNTED"] {
        acme.set_secret(name, "its own").await;
    }
    acme.deploy("probe", "probe", reads).await;
    let steps = json!([{"secret": "GIVEN"}, {"secret": "MOUNTED"}]);
    assert_eq!(acme.probe(steps.clone()).await, json!(["its own", "its own"]));
    assert_eq!(server.probe(steps).await, json!(["the operator's", "the operator's"]));
}
