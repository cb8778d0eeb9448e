//! Brokers in the settings, and the manifest's section.

use std::fs;

use super::*;
use crate::support::{Port, guests};

#[tokio::test]
async fn a_named_broker_is_reached_over_tls_only_if_it_is_trusted_and_no_password_shows() {
    let Some(broker) = rabbitmq::shared().await else { return };
    let (client, site, (url, certificate)) = (Client::of(broker).await, Site::new(Db::Sqlite).await, broker.tls());
    client.declare("private", "#", table([])).await;
    client.publish("private", [numbered(1)]).await;
    let wrong = broker.url().replace(rabbitmq::PASSWORD, "wrong-horse");
    let settings = format!("[amqp.brokers.safe]\nurl = '{url}'\n[amqp.brokers.wrong]\nurl = '{wrong}'");
    fs::write(site.home().join("settings.toml"), settings).unwrap();

    let server =
        site.start_with(site.serve_command().args(["--config", "settings.toml"]).env("WHARFIE_LOG", "debug")).await;
    let manifest = "[bridges.amqp]\nbroker = 'safe'\n[bridges.amqp.subscriptions.private]\n\
                    [bridges.amqp.queues.events]\nbroker = 'wrong'\nexchange = 'private'";
    server.deploy("probe", "probe", manifest).await;
    until_troubled(&server, "probe: from private", "certificate").await;
    until_troubled(&server, "probe: publishing events", "ACCESS_REFUSED").await;
    assert!(!format!("{}{}", server.get("/v1/bridges").await, server.log()).contains("horse"));
    server.stop(Signal::TERM).await;

    let server = site.start(&["--config", "settings.toml", "--extra-ca", certificate.to_str().unwrap()]).await;
    server.until_count("probe", "done", 1).await;
}

#[tokio::test]
async fn a_broker_that_is_written_wrongly_stops_the_start_without_showing_its_password() {
    let site = Site::bare(None);
    for (settings, cause) in [
        ("[amqp.brokers.main]\nurl = 'http://me:horse@127.0.0.1'", "broker \"main\""),
        ("[amqp.brokers.main]\nurl = 'amqp://me:horse#1@127.0.0.1'", "percent-encoded"),
        ("[amqp.brokers]\nmain = 'amqp://me:horse@127.0.0.1'", "one key, `url`"),
    ] {
        fs::write(site.home().join("settings.toml"), settings).unwrap();
        let output = site.serve_command().args(["--config", "settings.toml"]).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause) && !said.contains("horse"), "{said}");
    }
}

#[tokio::test]
async fn a_wrong_section_is_refused_at_deploy() {
    let (site, nobody) = (Site::new(Db::Sqlite).await, Port::reserve());
    let server = site.start(&["--amqp-url", &format!("amqp://{}", nobody.address)]).await;
    server.deploy("first", "hello", "[bridges.amqp.subscriptions.taken]").await;
    for (section, parts) in [
        ("[bridges.amqp]", ["no subscription and no queue", "[bridges.amqp.queues.NAME]"]),
        ("[bridges.amqp.subscriptions.taken]", ["worker \"first\" already subscribes", "bind a queue for each"]),
        ("[bridges.amqp.subscriptions.a]\nbroker = 'other'", ["no broker \"other\"", "one of: default"]),
        ("[bridges.amqp.subscriptions.a]\nprefetch = 0", ["out of range", "1 to 65535"]),
        ("[bridges.amqp.subscriptions.a]\nqueue = 'nope'", ["feeds queue \"nope\"", "not declared"]),
        ("[bridges.amqp.subscriptions.a]\nkey = { pointer = 'id' }", ["not a JSON pointer", "slash"]),
        ("[bridges.amqp.queues.a]\nexchange = ''", ["default exchange", "`routing_key`"]),
        ("[bridges.amqp.queues.a]\nexchange = 'a'\nrouting_kye = 'a'", ["unknown field", "`routing_key`?"]),
    ] {
        server.upload("second", guests::component("hello"), section).await.assert_problem(400, &parts);
    }
}
