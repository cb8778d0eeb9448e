//! Setting ceilings, and what they mean for deploys and for workers that are deployed already.

use std::os::unix::fs::MetadataExt;

use super::*;

#[tokio::test]
async fn ceilings_are_checked_field_by_field_and_kept_exactly() {
    let server = Site::bare(None).start(&[]).await;
    let path = "/v1/namespaces/acme";
    let made = server.send(Method::PUT, path).await.json(201);
    assert_eq!((&made["status"], &made["ceilings"]["memory"]), (&json!("active"), &json!("256 MiB")));
    for (ceilings, parts) in [
        (json!({"memory": "8 GiB"}), ["`memory`", "4 GiB"]),
        (json!({"memory": 5}), ["`memory`", "128 MiB"]),
        (json!({"timeout": "0s"}), ["`timeout`", "0s"]),
        (json!({"concurrency": 0}), ["`concurrency`", "suspend"]),
        (json!({"worker": 1}), ["`worker`", "`workers`"]),
        (json!({"bridges": ["camunda"]}), ["`bridges`", "camunda:acme-*"]),
        (json!({"bridges": ["dropzone:*"]}), ["`bridges`", "amqp, camunda, conductor"]),
    ] {
        server.put(path, &ceilings).await.assert_problem(400, &parts);
        change(&server, "acme", ceilings).await.assert_problem(400, &parts);
    }
    assert_eq!(server.get(path).await, made);

    change(&server, "acme", json!({"storage": "1234567 B", "bridges": ["camunda:acme-*"]})).await.json(200);
    let changed = change(&server, "acme", json!({"workers": 3})).await.json(200);
    assert_eq!((&changed["ceilings"]["storage"], &changed["ceilings"]["workers"]), (&json!("1234567 B"), &json!(3)));
    let rival = server.put("/v1/namespaces/rival", &json!({"bridges": ["camunda:acme-mail"]})).await;
    rival.assert_problem(409, &["overlaps", "\"acme\""]);
    assert_eq!(server.put(path, &json!({})).await.json(200), made);

    change(&server, "rival", json!({})).await.assert_problem(404, &["no namespace"]);
    for (method, rest) in [(Method::PUT, ""), (Method::DELETE, ""), (Method::POST, "/suspend")] {
        server.send(method, &format!("/v1/namespaces/default{rest}")).await.assert_problem(409, &["operator's own"]);
    }
    let page = server.get("/v1/namespaces?limit=1").await;
    assert_eq!(page, json!({"namespaces": [made], "next": "acme"}));
}

#[tokio::test]
async fn a_manifest_past_a_ceiling_is_refused_with_both_numbers_and_leaves_nothing_behind() {
    let server = Site::bare(None).start(&[]).await;
    let acme = server.namespace("acme", json!({"memory": "64 MiB", "timeout": "10m", "workers": 1})).await;
    let schedules = String::from_iter((0..21).map(|n| format!("[schedules.s{n}]\nevery = '1h'\n")));
    for (sections, parts) in [
        ("[limits]\nmemory = '65 MiB'", ["65 MiB", "64 MiB"]),
        ("[limits]\ntimeout = '11m'", ["11m", "10m"]),
        ("[folders]\ndocs = 'read'", ["\"docs\"", "`folders`"]),
        ("[bridges.camunda.jobs.mail]", ["camunda:mail", "`bridges`"]),
        ("[bridges.amqp.subscriptions.orders]", ["amqp:default/orders", "`bridges`"]),
        ("[bridges.amqp.queues.out]\nexchange = ''\nrouting_key = 'bills'", ["amqp:default/bills", "`bridges`"]),
        ("[bridges.dropzone]\ndrop_into = ['zone']", ["\"dropzone\"", "\"default\""]),
        (&schedules, ["21 schedules", "20"]),
    ] {
        acme.upload("one", tiny("one", ""), sections).await.assert_problem(403, &parts);
    }
    acme.upload("one", tiny("one", ""), &"#".repeat(64 << 10)).await.assert_problem(413, &["64 KiB"]);
    let dry_run = |name: &str| {
        Reply::to(acme.request(Method::PUT, &format!("/v1/workers/{name}?dry_run=true")).body(tiny("dry", "")))
    };
    assert!(dry_run("one").await.status < 300);
    assert_eq!(compiled(&server.site), 0);

    // With no limit of its own it gets the lower of the default and the ceiling.
    let limits = acme.upload("one", tiny("one", ""), "").await.json(201)["limits"].take();
    assert_eq!((&limits["memory"], &limits["timeout"]), (&json!("64 MiB"), &json!("5m")));
    acme.upload("two", tiny("two", ""), "").await.assert_problem(403, &["2 workers", "ceiling of 1"]);
    dry_run("two").await.assert_problem(403, &["2 workers", "ceiling of 1"]);

    acme.upload("one", tiny("one", ""), "[limits]\nmemory = '48 MiB'").await.json(201);
    acme.upload("one", tiny("one", ""), "[limits]\nmemory = '16 MiB'").await.json(201);
    change(&server, "acme", json!({"memory": "32 MiB", "workers": 0})).await.json(200);
    acme.send(Method::POST, "/v1/workers/one/rollback?to=2").await.assert_problem(403, &["48 MiB", "32 MiB"]);
    assert_eq!(acme.send(Method::POST, "/v1/workers/one/rollback?to=1").await.json(200)["limits"]["memory"], "32 MiB");

    let connection = json!({"worker": "one", "destination": {"records365": {}}});
    acme.put("/v1/connections/c", &connection).await.assert_problem(403, &["operator's credentials"]);
    for sections in
        ["[queues.'dropzone.zone-0']", "[allow]\nqueues = ['dropzone.zone-0']", "[queues.'dropzone.outbox']"]
    {
        server.upload("thief", tiny("thief", ""), sections).await.assert_problem(400, &["dropzone.", "a bridge's own"]);
    }
}

#[tokio::test]
async fn a_lowered_ceiling_applies_to_a_deployed_worker_until_it_is_raised_again() {
    let site = Site::new(Db::Sqlite).await;
    std::fs::create_dir(site.home().join("docs")).unwrap();
    let server = site.start(&["--mount", "docs=docs"]).await;
    let acme = server.namespace("acme", json!({"folders": ["docs"]})).await;
    acme.deploy("probe", "probe", "[folders]\ndocs = 'read'\n[hooks.web]\nverify = 'none'\nreply = true").await;
    let hungry = json!({"steps": [{"allocate_mib": 24}]});
    assert_eq!(acme.run("probe", &hungry).await["state"], "done");

    change(&server, "acme", json!({"memory": "16 MiB"})).await.json(200);
    assert_mentions(&acme.run("probe", &hungry).await["error"], &["16 MiB"]);

    change(&server, "acme", json!({"memory": "1 GiB", "folders": []})).await.json(200);
    let id = acme.enqueue("probe", "", &hungry).await;
    assert_eq!(acme.post("/hooks/probe/web", &json!({})).await.status, 503);
    assert_mentions(&acme.job(&id).await["waiting_for"]["detail"], &["\"docs\"", "`folders`"]);
    change(&server, "acme", json!({"folders": ["docs"]})).await.json(200);
    assert_eq!(acme.ended(&id).await["state"], "done");
    assert_eq!(acme.get("/v1/workers/probe").await["limits"]["memory"], "256 MiB");
}

#[tokio::test]
async fn dropped_queues_make_room_for_new_ones_once_they_are_empty() {
    let server = Site::bare(None).start(&[]).await;
    let acme = server.namespace("acme", json!({})).await;
    let queues = String::from_iter((0..1000).map(|n| format!("[queues.q{n}]\n")));
    acme.upload("many", tiny("many", ""), &queues).await.json(201);
    acme.put("/v1/queues/extra", &json!({})).await.assert_problem(403, &["1001 queues", "1000"]);
    let kept = acme.enqueue("q7", "?delay=1h", &json!({})).await;
    assert_eq!(acme.delete("/v1/workers/many?force=true").await.status, 204);
    acme.declare("extra").await;
    assert_eq!(acme.send(Method::GET, "/v1/queues/q8").await.status, 404);
    assert_eq!(acme.job(&kept).await["state"], "cancelled");
}

#[tokio::test]
async fn a_component_that_only_another_namespace_has_is_compiled_as_if_it_were_new() {
    let server = Site::bare(None).start(&[]).await;
    let (acme, rival) = (server.namespace("acme", json!({})).await, server.namespace("rival", json!({})).await);
    let file = || std::fs::read_dir(server.site.cache()).unwrap().next().unwrap().unwrap().metadata().unwrap().ino();
    acme.upload("one", tiny("same", ""), "").await.json(201);
    let first = file();
    acme.upload("two", tiny("same", ""), "").await.json(201);
    assert_eq!(file(), first);
    rival.upload("one", tiny("same", ""), "").await.json(201);
    assert_ne!(file(), first);
}
