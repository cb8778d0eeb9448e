//! Hooks and schedules that run as connections.

use super::*;

#[tokio::test]
async fn a_connections_hook_takes_only_its_own_secret_and_runs_as_it() {
    let verify = "verify = { scheme = 'token', header = 'x-token', secret = 'HOOK' }";
    let manifest =
        format!("[connections]\nsecrets = ['HOOK']\n[hooks.in]\n{verify}\n[hooks.ask]\n{verify}\nreply = true\n");
    let server = Server::with_probe(Db::Sqlite, &manifest).await;
    server.set_secret("HOOK", "token-of-namespace").await;
    for name in ["a", "b"] {
        put(&server, name, json!({"secrets": {"HOOK": format!("token-of-{name}")}})).await.json(200);
    }
    create(&server, &["bare"]).await;
    let call = async |path: &str, owner: &str| {
        let request = server.client.post(format!("{}/hooks/{path}", server.url));
        let request = request.header("x-token", format!("token-of-{owner}")).header("webhook-id", "same");
        Reply::to(request.header("wharfie-connection", "b").json(&json!({"steps": [{"increment": "n"}]}))).await
    };
    for (path, owner) in [("probe@a/in", "b"), ("probe@a/ask", "namespace"), ("probe/in", "a")] {
        assert_eq!(call(path, owner).await.status, 401, "{path}");
    }
    assert_eq!(call("probe@bare/in", "namespace").await.status, 503);
    assert_eq!(call("probe@c/in", "a").await.status, 404);

    let first = call("probe@a/in", "a").await.json(200);
    assert_eq!(call("probe%40a/in", "a").await.json(200), first);
    let job = server.ended(first["id"].as_str().unwrap()).await;
    assert_eq!((&job["connection"], &job["headers"]["wharfie-connection"]), (&json!("a"), &Value::Null));
    assert_eq!(call("probe@a/ask", "a").await.json(200)["outputs"], json!([2]));
    assert_eq!(call("probe@b/ask", "b").await.json(200)["outputs"], json!([1]));

    switch(&server, "b", "disable").await;
    assert_eq!(call("probe@b/ask", "b").await.status, 503);
    assert_ne!(call("probe@b/in", "b").await.json(200), first);
    server.until_count("probe", "waiting", 1).await;
}

#[tokio::test]
async fn a_schedule_ticks_for_each_open_connection_and_each_skips_for_itself() {
    let schedule =
        "[schedules.poll]\nevery = '1s'\nper_connection = true\npayload = { steps = [{ await_key = 'go' }] }\n";
    let server = Server::with_probe(Db::Sqlite, schedule).await;
    put(&server, "off", json!({"enabled": false})).await.json(200);
    create(&server, &["stuck", "quick"]).await;
    server.open_gate("go?connection=quick").await;
    eventually("two ticks have run", async || (server.count("probe", "done").await >= 2).then_some(())).await;
    let mut others = server.all_jobs("tag=schedule:poll").await;
    others.retain(|job| job["connection"] != "quick");
    assert!(others.iter().all(|job| job["connection"] == "stuck"), "{others:?}");
    assert_eq!(others.iter().filter(|job| job["finished_at"].is_null()).count(), 1);

    let run =
        async |query: &str| server.post(&format!("/v1/workers/probe/schedules/poll/run{query}"), &json!({})).await;
    run("").await.assert_problem(400, &["`connection`"]);
    assert_eq!(run("?connection=off").await.json(202)["connection"], "off");
}
