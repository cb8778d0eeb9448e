//! Secrets from the environment, and from a folder.

use std::{fs, os::unix::fs::symlink, path::Path};

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::seen;
use crate::support::{Db, Site, eventually};

/// Swaps in a new `..data`, as Kubernetes does.
fn publish(folder: &Path, generation: &str, files: &[(&str, &str)]) {
    fs::create_dir_all(folder.join(generation)).unwrap();
    for (name, value) in files {
        fs::write(folder.join(generation).join(name), value).unwrap();
        _ = symlink(Path::new("..data").join(name), folder.join(name));
    }
    symlink(generation, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

#[tokio::test]
async fn the_environment_and_a_mounted_folder_win_over_stored_values_and_the_folder_is_followed() {
    let site = Site::new(Db::Sqlite).await;
    let server = site.start(&[]).await;
    server.set_secret("MOUNTED", "stored").await;
    server.stop(Signal::KILL).await;

    let folder = site.home().join("mount");
    publish(&folder, "..1", &[("MOUNTED", "\u{feff}first\r\n"), ("GIVEN", "from the folder"), ("STEADY", "kept")]);
    let mut command = site.serve_command();
    let server =
        site.start_with(command.env("WHARFIE_SECRET_GIVEN", "given\n").arg("--secrets-dir").arg(&folder)).await;
    server.deploy("probe", "probe", "[allow]\nsecrets = [\"MOUNTED\", \"GIVEN\", \"STEADY\"]").await;
    assert_eq!(server.probe(json!([{"secret": "GIVEN"}, {"secret": "MOUNTED"}])).await, json!(["given", "first"]));
    let sources = async || {
        let listing = server.get("/v1/secrets").await;
        json!(Vec::from_iter(listing["secrets"].as_array().unwrap().iter().map(|secret| &secret["source"])))
    };
    assert_eq!(sources().await, json!(["environment", "folder", "folder"]));
    server.send_body(Method::PUT, "/v1/secrets/GIVEN", "x").await.assert_problem(409, &["WHARFIE_SECRET_GIVEN"]);
    server.send_body(Method::PUT, "/v1/secrets/MOUNTED", "x").await.assert_problem(409, &["--secrets-dir"]);
    server.delete("/v1/secrets/STEADY").await.assert_problem(409, &["--secrets-dir"]);

    publish(&folder, "..2", &[("MOUNTED", "second"), ("GIVEN", "from the folder")]);
    eventually("the new value is seen", async || (seen(&server, "MOUNTED").await == "second").then_some(())).await;
    eventually("the broken link is logged", async || server.log().contains("\"STEADY\"").then_some(())).await;
    assert_eq!(seen(&server, "STEADY").await, "kept");

    fs::remove_file(folder.join("MOUNTED")).unwrap();
    eventually("the stored value is back", async || (seen(&server, "MOUNTED").await == "stored").then_some(())).await;
}
