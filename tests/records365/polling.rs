//! Notifications that the bridge fetches and acknowledges.

use super::*;

fn poll() -> String {
    format!("poll = {{ every = '50ms', tenant = '{TENANT}' }}\n")
}

/// The result and the message that `told` is acknowledged with.
async fn acknowledgement(stand_in: &StandIn, told: &Value) -> (Value, Value) {
    let find = |connector: &mut stand_in::Connector| {
        let found = connector.acknowledgements.iter().find(|one| one["notificationId"] == told["id"])?;
        Some((found["processingResult"].clone(), found["connectorStatusMessage"].clone()))
    };
    eventually(&format!("{} is acknowledged", told["id"]), async || stand_in.with(CONNECTOR, find)).await
}

fn post(stand_in: &StandIn, told: &[&Value]) {
    stand_in.with(CONNECTOR, |connector| connector.notifications.extend(told.iter().copied().cloned()));
}

async fn a_listed_connector_is_polled_and_a_disposal_is_acknowledged_only_when_it_has_happened(db: Db) {
    let (site, stand_in) = site_with_stand_in(db, &poll()).await;
    let [doomed, changed] = ["doomed.txt", "changed.txt"].map(|name| files(&site).join(name));
    [&doomed, &changed].into_iter().for_each(|file| fs::write(file, "text").unwrap());
    let unserved =
        json!({"id": OTHER_CONNECTOR, "tenantId": OTHER_TENANT, "connectorTypeId": "other", "status": "Enabled"});
    stand_in.books().configurations = vec![unserved, configuration(1, "Enabled")];
    let server = start(&site).await;
    let second_node = if db == Db::Postgres { Some(start(&site).await) } else { None };
    deploy_folder(&server, "retry_on_failure = false").await;
    stand_in.until(CONNECTOR, "the files have arrived", |connector| connector.binaries.len() == 2).await;
    // A listing is no snapshot, and can miss a job that changes its state this often.
    let listed = async || Some(server.all_jobs("queue=records365.polls").await).filter(|jobs| !jobs.is_empty());
    let polls = eventually("the poll is listed", listed).await;
    assert!(polls.iter().all(|poll| poll["id"] == polls[0]["id"]), "{polls:?}");

    let disabled = notification("ConnectorConfigUpdated", 2, json!({"connectorConfig": configuration(2, "Disabled")}));
    let (destroyed, unknown) = (destruction(&stand_in, 3, "doomed.txt"), notification("Rumour", 4, json!({})));
    post(&stand_in, &[&disabled]);
    assert_eq!(acknowledgement(&stand_in, &disabled).await.0, "OK");
    // A node hears of the change as it is asked, so neither starts the disposal.
    for node in second_node.iter().chain([&server]) {
        assert_eq!(node.get("/v1/connections").await["connections"][0]["enabled"], false);
    }
    post(&stand_in, &[&unknown, &destroyed]);
    let (result, message) = acknowledgement(&stand_in, &unknown).await;
    assert_eq!(result, "NotificationError");
    assert_mentions(&message, &["\"Rumour\""]);
    let calls = stand_in.with(CONNECTOR, |connector| connector.calls);
    stand_in.until(CONNECTOR, "it is polled twice more", |connector| connector.calls > calls + 2).await;
    assert_eq!(stand_in.with(CONNECTOR, |connector| connector.notifications.clone()), std::slice::from_ref(&destroyed));
    assert!(doomed.exists());

    stand_in.with(CONNECTOR, |it| it.script.insert("Notifications", [Fault::Status(500), Fault::DropBefore].into()));
    post(
        &stand_in,
        &[&notification("ConnectorConfigUpdated", 5, json!({"connectorConfig": configuration(5, "Enabled")}))],
    );
    assert_eq!(acknowledgement(&stand_in, &destroyed).await.0, "OK");
    assert!(!doomed.exists());
    assert_eq!(server.all_jobs("queue=folder.dispose").await.len(), 1);

    let refused = destruction(&stand_in, 6, "changed.txt");
    fs::write(&changed, "text that Records365 has not decided on").unwrap();
    post(&stand_in, &[&refused]);
    let (result, message) = acknowledgement(&stand_in, &refused).await;
    assert_eq!((result, changed.exists()), (json!("NotificationError"), true));
    assert_mentions(&message, &["not destroyed"]);

    let deleted = notification("ConnectorConfigDeleted", 7, json!({}));
    post(&stand_in, &[&deleted]);
    assert_eq!(acknowledgement(&stand_in, &deleted).await.0, "OK");
    assert_eq!(server.get("/v1/connections").await["connections"], json!([]));
}

on_both_stores!(a_listed_connector_is_polled_and_a_disposal_is_acknowledged_only_when_it_has_happened);
