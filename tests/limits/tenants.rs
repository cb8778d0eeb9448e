//! The fixed limits of a tenant's namespace. Each trial has a namespace of its own.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::{
    definitions::{connect, deploy, manifest_of, put},
    rig::{Rig, verdict},
    trial::{Trial, Verdict, refused},
};
use crate::support::guests;

const MIB: usize = 1 << 20;

pub fn trials() -> Vec<Trial> {
    vec![
        refused("A tenant's manifest", "the manifest", async |rig, n| manifest_of(&rig.tenant("long").await, n).await),
        refused("Hooks in it", "hooks", async |rig, n| repeating(rig, "hooks", "[hooks.hN]\nverify = 'none'", n).await),
        refused("Schedules in it", "schedules", async |rig, n| {
            repeating(rig, "schedules", "[schedules.sN]\nevery = '1d'", n).await
        }),
        refused("Things of bridges in it", "bridges", async |rig, n| {
            repeating(rig, "tasks", "[bridges.conductor.tasks.tasks_N]", n).await
        }),
        refused("Queues", "queues", async |rig, n| repeating(rig, "queues", "[queues.qN]", n).await),
        refused("Versions of one worker", "versions", async |rig, n| {
            // A version is not removed while an attempt on it could still be running.
            let tenant = rig.namespace("versions", json!({"timeout": "1d"})).await;
            let one_at_a_time = tokio::sync::Mutex::new(());
            let make = async |number| {
                let _turn = one_at_a_time.lock().await;
                deploy(&tenant, format!("limits.timeout = '1d' # {number}")).await
            };
            rig.up_to(n, make).await
        })
        .costly(),
        refused("Secrets", "secrets", async |rig, n| {
            let tenant = rig.tenant("secrets").await;
            rig.up_to(n, async |number| put(&tenant, &format!("/v1/secrets/S{number}"), "value".into()).await).await
        })
        .costly(),
        refused("Connections", "connections", async |rig, n| {
            let tenant = rig.tenant("connections").await;
            deploy(&tenant, String::new()).await.unwrap();
            rig.up_to(n, async |number| connect(&tenant, &format!("c{number}"), 0).await).await
        })
        .costly(),
        refused("All definitions together", "connections and settings", async |rig, n| {
            let tenant = rig.tenant(&format!("all-{n}")).await;
            deploy(&tenant, String::new()).await.unwrap();
            for start in (0..n).step_by(MIB / 2) {
                connect(&tenant, &format!("c{start}"), (n - start).min(MIB / 2)).await?;
            }
            Ok(())
        })
        .within(16 << 10)
        .costly(),
        // The others arrive while the first is compiled.
        refused("Deploys under way on one node", "deploys", async |rig, n| {
            let (tenant, component) = (rig.tenant(&format!("deploys-{n}")).await, guests::component("probe"));
            let deploys = (0..n).map(|_| tenant.send_body(Method::PUT, "/v1/workers/probe", component.clone()));
            join_all(deploys).await.iter().try_for_each(verdict)
        })
        .costly(),
    ]
}

/// Checks a manifest that has `section` so many `times`, each with its number for the `N`.
async fn repeating(rig: &Rig, tenant: &str, section: &str, times: usize) -> Verdict {
    let sections = String::from_iter((0..times).map(|number| section.replace('N', &number.to_string()) + "\n"));
    let (tenant, component) = (rig.tenant(tenant).await, guests::tiny("tiny", &sections));
    verdict(&tenant.send_body(Method::PUT, "/v1/workers/tiny?dry_run=true", component).await)
}
