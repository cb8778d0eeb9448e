//! A refresh token is used once, and its successor is never lost.

use futures_util::future::join_all;
use rustix::process::Signal;

use super::*;
use crate::support::{
    Db, Site,
    postgres::{self, Postgres},
};

/// Has a job begin a refresh that the provider carries out, but does not answer yet.
async fn begin_held_refresh(server: &Server, provider: &Provider) -> String {
    connect(server, "acme", json!({})).await;
    import(server, "acme", &provider.issue("ada")).await;
    provider.is_holding.send_replace(true);
    let id = call(server, "acme", 1).await;
    eventually("the token is spent", async || (provider.books().refreshes == 1).then_some(())).await;
    id
}

async fn begin_stopping(server: &Server) {
    server.signal(Signal::TERM);
    let is_ready =
        async || Reply::if_any(server.request(Method::GET, "/readyz")).await.is_ok_and(|it| it.status == 200);
    eventually("the node is stopping", async || (!is_ready().await).then_some(())).await;
}

/// Checks that the stored refresh token is the provider's newest.
async fn assert_renewable(server: &Server, provider: &Provider) {
    provider.books().expired.insert("ada".into());
    assert_eq!(user_of(server, &call(server, "acme", 2).await).await, "ada");
    let books = provider.books();
    assert_eq!((books.refreshes, books.reuses), (2, 0));
}

#[tokio::test]
async fn racing_nodes_use_each_refresh_token_once() {
    if !postgres::is_installed() {
        return;
    }
    let (provider, url) = (Provider::start().await, postgres::shared().new_database());
    let start = async || Site::on(Some(url.clone())).await.start(&["--shutdown-grace", "5m"]).await;
    let first = start().await;
    deploy(&first, &provider, "").await;
    let renewing = begin_held_refresh(&first, &provider).await;

    // A node that is stopping claims no job, so the next one wants the token on another node.
    begin_stopping(&first).await;
    let nodes = [start().await, start().await];
    let waiting = call(&nodes[0], "acme", 1).await;
    nodes[0].until_count("probe", "running", 2).await;
    let answer = provider.consent(&link(&nodes[0], "acme", "").await, "ada");
    provider.is_holding.send_replace(false);
    assert_eq!([user_of(&nodes[0], &renewing).await, user_of(&nodes[0], &waiting).await], ["ada", "ada"]);

    for round in 2..=4 {
        provider.books().expired.insert("ada".into());
        for id in join_all((0..20).map(|index| call(&nodes[index % 2], "acme", 4))).await {
            assert_eq!(user_of(&nodes[1], &id).await, "ada");
        }
        let books = provider.books();
        assert_eq!((books.refreshes, books.reuses), (round, 0));
    }

    let mut statuses = join_all(nodes.iter().map(async |node| callback(node, &answer).await.0)).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 400]);
}

#[tokio::test]
async fn the_successor_is_stored_though_the_job_is_cancelled_and_the_node_is_stopping() {
    let (server, provider) = (Server::start(Db::Sqlite).await, Provider::start().await);
    deploy(&server, &provider, "").await;
    let id = begin_held_refresh(&server, &provider).await;
    assert!(server.post(&format!("/v1/jobs/{id}/cancel"), &json!({})).await.status < 300);
    assert_eq!(server.ended(&id).await["state"], "cancelled");

    let site = server.site.clone();
    begin_stopping(&server).await;
    provider.is_holding.send_replace(false);
    // Waits for the exit, with a signal that changes nothing.
    assert!(server.stop(Signal::CONT).await.success());
    assert_renewable(&site.start(&[]).await, &provider).await;
}

#[tokio::test]
async fn the_successor_is_stored_once_the_database_is_back() {
    if !postgres::is_installed() {
        return;
    }
    let database = Postgres::start("");
    let (server, provider) = (Site::on(Some(database.new_database())).await.start(&[]).await, Provider::start().await);
    deploy(&server, &provider, "").await;
    let id = begin_held_refresh(&server, &provider).await;
    database.crash();
    provider.is_holding.send_replace(false);
    eventually("storing has failed", async || server.log().contains("cannot store a consent").then_some(())).await;
    assert!(provider.mock.requests().iter().all(|request| request.uri().path() == "/token"));

    database.resume();
    let is_done = async || {
        let reply = server.send(Method::GET, &format!("/v1/jobs/{id}")).await;
        (reply.status == 200 && reply.json(200)["state"] == "done").then_some(())
    };
    eventually("the job is done", is_done).await;
    assert_eq!(provider.books().refreshes, 1);
    assert_eq!(provider.books().reuses, 0);
}

#[tokio::test]
async fn a_consent_given_during_a_renewal_stands() {
    let (server, provider) = (Server::start(Db::Sqlite).await, Provider::start().await);
    deploy(&server, &provider, "").await;
    let id = begin_held_refresh(&server, &provider).await;
    import(&server, "acme", &provider.issue("bob")).await;
    provider.is_holding.send_replace(false);
    assert_eq!(user_of(&server, &id).await, "bob");
}
