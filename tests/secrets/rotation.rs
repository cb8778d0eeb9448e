//! Changing the key while the server runs, and losing nothing that it protects.

use super::*;
use crate::{
    oauth::{self, Provider},
    support::eventually,
};

const SECTIONS: &str = "[allow]\nsecrets = ['TOKEN']\n[recording]";

/// One of everything that a key protects, and a tenant's secret besides.
struct Protected {
    provider: Provider,
    consent_link: Value,
    recorded_job: String,
    recording: Vec<u8>,
    blob_link: String,
    set_at: Value,
}

async fn recording(server: &Server, job: &str) -> Vec<u8> {
    let reply = server.send(Method::GET, &format!("/v1/jobs/{job}/recording?component=false")).await;
    if reply.status == 200 { reply.bytes.into() } else { Vec::new() }
}

impl Protected {
    async fn by(server: &Server) -> Self {
        let provider = Provider::start().await;
        server.set_secret("TOKEN", VALUE).await;
        server.namespace("acme", json!({})).await.set_secret("TOKEN", "a tenant's").await;
        oauth::deploy(server, &provider, SECTIONS).await;
        oauth::connect(server, "ada", json!({"secrets": {"TOKEN": "ada's own"}})).await;
        oauth::import(server, "ada", &provider.issue("ada")).await;
        oauth::connect(server, "bob", json!({})).await;
        let recorded_job = server.enqueue("probe", "", &json!({"then": {"fatal": "on purpose"}})).await;
        let is_kept = async || Some(recording(server, &recorded_job).await).filter(|bytes| !bytes.is_empty());
        let recording = eventually("the recording is kept", is_kept).await;
        let blob = server.send_body(Method::POST, "/v1/blobs", "bytes").await.json(201);
        let link = server.send(Method::POST, &format!("/v1/blobs/{}/links", blob["id"].as_str().unwrap())).await;
        Self {
            provider,
            consent_link: oauth::link(server, "bob", "").await,
            recorded_job,
            recording,
            blob_link: link.json(201)["path"].as_str().unwrap().to_owned(),
            set_at: server.get("/v1/secrets").await["secrets"][0]["set_at"].take(),
        }
    }

    async fn download(&self, server: &Server) -> u16 {
        Reply::to(server.client.get(format!("{}{}", server.url, self.blob_link))).await.status
    }

    async fn assert_whole(&self, server: &Server) {
        assert_eq!(seen(server, "TOKEN").await, VALUE);
        assert_eq!(server.get("/v1/secrets").await["secrets"][0]["set_at"], self.set_at);
        let acme = server.within("acme");
        acme.deploy("probe", "probe", READS_TOKEN).await;
        assert_eq!(acme.probe(json!([{"secret": "TOKEN"}])).await, json!(["a tenant's"]));
        let own = server.enqueue("probe", "?connection=ada", &json!({"steps": [{"secret": "TOKEN"}]})).await;
        assert_eq!(server.ended(&own).await["result"], json!(["ada's own"]));
        self.provider.books().expired.insert("ada".into());
        assert_eq!(oauth::user_of(server, &oauth::call(server, "ada", 2).await).await, "ada");
        assert_eq!(self.provider.books().reuses, 0);
        assert_eq!(oauth::callback(server, &self.provider.consent(&self.consent_link, "bob")).await.0, 200);
        assert_eq!(recording(server, &self.recorded_job).await, self.recording);
    }
}

fn counts(key: &Value) -> Value {
    json!([key["role"], key["secrets"], key["consents"], key["recordings"]])
}

/// Waits until everything is under the current key, and gives the retired one.
async fn resealed(server: &Server) -> Value {
    let all_moved = [json!(["current", 4, 2, 1]), json!(["retired", 0, 0, 0])];
    eventually("everything is sealed anew", async || {
        let mut keys = server.get("/v1/secrets-keys").await["keys"].take();
        ([counts(&keys[0]), counts(&keys[1])] == all_moved).then(|| keys[1].take())
    })
    .await
}

#[tokio::test]
async fn a_generated_key_is_rotated_through_a_crash_and_a_renewal_and_then_dropped() {
    let site = Site::new(Db::Sqlite).await;
    let server = site.start(&[]).await;
    let (protected, file) = (Protected::by(&server).await, site.data().join("secrets-key"));
    let (old_text, old) = (fs::read_to_string(&file).unwrap(), server.get("/v1/secrets-keys").await["keys"][0].take());
    assert_eq!(counts(&old), json!(["current", 4, 2, 1]));
    let old_path = format!("/v1/secrets-keys/{}", old["id"].as_str().unwrap());
    server.delete(&format!("{old_path}?force=true")).await.assert_problem(409, &["rotate first"]);

    server.send(Method::POST, "/v1/secrets-keys/rotate").await.json(200);
    server.stop(Signal::KILL).await;
    let server = site.start(&[]).await;
    let retired = resealed(&server).await;
    assert!(retired["id"] == old["id"] && retired["needed"] == true && retired["links_until"].is_string(), "{retired}");
    assert_eq!(protected.download(&server).await, 200);
    eventually("only links need it", async || {
        let refusal = server.delete(&old_path).await.json(409);
        refusal["detail"].as_str().unwrap().contains("signed links").then_some(())
    })
    .await;
    assert_eq!(server.delete(&format!("{old_path}?force=true")).await.status, 204);
    assert_eq!(protected.download(&server).await, 403);
    assert!(!fs::read_to_string(&file).unwrap().contains(old_text.trim()));

    // The provider has spent the refresh token, and its successor comes only once the record is sealed anew.
    protected.provider.is_holding.send_replace(true);
    let renewing = oauth::call(&server, "ada", 1).await;
    eventually("the token is spent", async || (protected.provider.books().refreshes == 1).then_some(())).await;
    server.cli("secrets rotate-key").await.assert(0, &["current", "retired"]);
    resealed(&server).await;
    protected.provider.is_holding.send_replace(false);
    assert_eq!(oauth::user_of(&server, &renewing).await, "ada");

    server.stop(Signal::KILL).await;
    let text = fs::read_to_string(&file).unwrap();
    assert_eq!(text.lines().count(), 2);
    fs::write(&file, text.lines().next().unwrap()).unwrap();
    protected.assert_whole(&site.start(&[]).await).await;
}

#[tokio::test]
async fn no_node_seals_with_a_new_key_until_every_node_holds_it() {
    if !postgres::is_installed() {
        return;
    }
    let (site, [old, new]) = (Site::new(Db::Postgres).await, ["a", "b"].map(|digit| digit.repeat(64)));
    let start = async |keys: &str| site.start_with(site.serve_command().env("WHARFIE_SECRETS_KEY", keys)).await;
    let rotate = async |node: &Server| node.send(Method::POST, "/v1/secrets-keys/rotate").await;
    let file = site.home().join("keys");
    fs::write(&file, &old).unwrap();
    let mut command = site.serve_command();
    let by_file = site.start_with(command.env_remove("WHARFIE_SECRETS_KEY").arg("--secrets-key-file").arg(&file)).await;
    rotate(&by_file).await.assert_problem(409, &["holds no new key"]);

    let by_variable = start(&format!("{old},{new}")).await;
    rotate(&by_variable).await.assert_problem(409, &["has not reached node"]);
    let protected = Protected::by(&by_variable).await;
    assert_eq!(counts(&by_file.get("/v1/secrets-keys").await["keys"][0]), json!(["current", 4, 2, 1]));
    assert_eq!(protected.download(&by_file).await, 200);

    fs::write(&file, &new).unwrap();
    eventually("the slip is logged", async || by_file.log().contains("is still needed").then_some(())).await;
    fs::write(&file, format!("{new}\n{old}\n")).unwrap();
    eventually("both hold it", async || (rotate(&by_variable).await.status == 200).then_some(())).await;
    assert_eq!(resealed(&by_file).await["nodes"].as_array().unwrap().len(), 2);
    assert_eq!(protected.download(&by_file).await, 200);

    by_variable.stop(Signal::TERM).await;
    by_file.stop(Signal::TERM).await;
    let stale = site.serve_command().env("WHARFIE_SECRETS_KEY", &old).output().await.unwrap();
    assert_mentions(&json!(String::from_utf8(stale.stderr).unwrap()), &["has another key"]);
    protected.assert_whole(&start(&new).await).await;
}
