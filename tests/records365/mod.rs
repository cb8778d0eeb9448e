//! The Records365 bridge, against a stand-in for the service.

mod endurance;
mod polling;
mod pushes;
mod settings;
mod stand_in;
mod submissions;

use std::{fs, path::PathBuf};

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::stand_in::{
    Fault, StandIn, Sum,
    authority::{AUDIENCE, CLIENT_ID, CLIENT_SECRET},
};
use crate::support::{Db, Reply, Server, Site, assert_mentions, eventually};

const DELIVERIES: &str = "records365.deliveries";
const TENANT: &str = "aaaaaaaa-0000-0000-0000-000000000000";
const OTHER_TENANT: &str = "bbbbbbbb-0000-0000-0000-000000000000";
const CONNECTOR: &str = "cccccccc-0000-0000-0000-000000000000";
const OTHER_CONNECTOR: &str = "dddddddd-0000-0000-0000-000000000000";
const CONNECTOR_TYPE: &str = "eeeeeeee-0000-0000-0000-000000000000";
const SERVE: [&str; 4] = ["--config", "settings.toml", "--mount", "files=files:rw"];

/// A site whose registration "default" is with the stand-in, and has `more` settings.
async fn site_with_stand_in(db: Db, more: &str) -> (Site, StandIn) {
    let (site, stand_in) = (Site::new(db).await.with_guest("folder").await, StandIn::start().await);
    stand_in.add_connector(CONNECTOR, TENANT);
    stand_in.add_connector(OTHER_CONNECTOR, OTHER_TENANT);
    fs::create_dir(files(&site)).unwrap();
    fs::write(site.home().join("client-secret"), format!("{CLIENT_SECRET}\r\n")).unwrap();
    fs::write(site.home().join("settings.toml"), registration("default", &stand_in.url) + more).unwrap();
    (site, stand_in)
}

fn registration(name: &str, url: &str) -> String {
    format!(
        "[records365.registrations.{name}]\nurl = '{url}'\nauthority = '{url}'\nclient_id = '{CLIENT_ID}'\n\
         client_secret_file = 'client-secret'\naudience = '{AUDIENCE}'\ndefault_wait = '300ms'\n"
    )
}

fn files(site: &Site) -> PathBuf {
    site.home().join("files")
}

async fn start(site: &Site) -> Server {
    let server = site.start(&SERVE).await;
    let queue = format!("/v1/queues/{DELIVERIES}");
    eventually("the bridge's queue is declared", async || (status_of(&server, &queue).await == 200).then_some(()))
        .await;
    server
}

async fn status_of(server: &Server, path: &str) -> u16 {
    server.send(Method::GET, path).await.status
}

/// Deploys `guests/folder` to serve [`CONNECTOR_TYPE`], with `more` sections.
async fn deploy_folder(server: &Server, more: &str) {
    let sections = format!(
        "[config]\nroot = '/files'\n[folders]\nfiles = 'write'\n[bridges.records365]\nconnector_type = '{CONNECTOR_TYPE}'\n\
         [connector]\nretry_delay = '50ms'\n{more}"
    );
    server.deploy("folder", "folder", &sections).await;
}

async fn put_connection(server: &Server, name: &str, body: Value) -> Reply {
    server.put(&format!("/v1/connections/{name}"), &body).await
}

async fn connect(server: &Server, name: &str, worker: &str, (connector, tenant): (&str, &str), options: Value) {
    let destination = json!({"records365": {"connector": connector, "tenant": tenant}});
    let reply =
        put_connection(server, name, json!({"worker": worker, "destination": destination, "options": options})).await;
    assert!(reply.status < 300, "{reply:?}");
}

/// Where the API has the connection that the bridge makes for [`CONNECTOR`].
fn own_connection() -> String {
    format!("/v1/connections/records365-{CONNECTOR}")
}

/// Of [`CONNECTOR`], as it was on the `day` of a month.
fn configuration(day: u8, status: &str) -> Value {
    json!({"id": CONNECTOR, "tenantId": TENANT, "connectorTypeId": CONNECTOR_TYPE, "displayName": "Files",
        "hasSubmittedData": false, "status": status, "modifiedDate": on(day), "filters": null})
}

fn on(day: u8) -> String {
    format!("2020-01-{day:02}T00:00:00Z")
}

/// For [`CONNECTOR`], with `fields` over the usual ones.
fn notification(kind: &str, day: u8, fields: Value) -> Value {
    let mut all = json!({"id": format!("{kind}-{day}"), "notificationType": kind, "timestamp": on(day),
        "tenantId": TENANT, "connectorId": CONNECTOR});
    all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    all
}

/// Has Records365 ask for the end of a record that it has.
fn destruction(stand_in: &StandIn, day: u8, record: &str) -> Value {
    let item: Value = stand_in.with(CONNECTOR, |connector| connector.items[record].parse().unwrap());
    notification("ItemDestroyed", day, json!({ "item": item }))
}

fn sum_of(bytes: impl AsRef<[u8]>) -> Sum {
    Sha256::digest(bytes).into()
}
