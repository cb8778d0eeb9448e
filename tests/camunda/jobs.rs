//! Camunda's jobs, from their activation to their ends.

use super::*;

#[tokio::test]
async fn one_unchanged_guest_serves_a_queue_conductor_and_camunda() {
    let (cluster, conductor, site) =
        (Cluster::start().await, Server::start(Db::Sqlite).await, Site::new(Db::Sqlite).await);
    conductor.declare("greet").await;
    let mut command = site.serve_command();
    command.envs(cluster.environment()).env("WHARFIE_CONDUCTOR_URL", format!("{}/conductor", conductor.url));
    command.env("WHARFIE_CONDUCTOR_KEY", "app").env("WHARFIE_CONDUCTOR_SECRET", crate::support::TOKEN);
    let node = site.start_with(&mut command).await;
    let sections = "[bridges.conductor.tasks.greet]\n\
                    [bridges.camunda.jobs.'io.acme:greet:1']\nworker = 'greeter'\ninput_variables = ['name']\ntimeout = '2m'";
    node.deploy("hello", "hello", sections).await;

    let ada = json!({"name": "Ada"});
    let greeting = node.run("hello", &ada).await["result"].take();
    assert!(greeting.to_string().contains("Ada"), "{greeting}");
    assert_eq!(conductor.run("greet", &ada).await["result"], greeting);
    let key = cluster.add("io.acme:greet:1", json!({"resultVariable": "out"}), json!({"name": "Ada", "other": 1}));
    assert_eq!(cluster.story(&key).await, json!([["completion", {"variables": {"out": greeting}}]]));

    let activation = json!({
        "type": "io.acme:greet:1", "worker": "greeter", "timeout": 120_000, "maxJobsToActivate": 64,
        "requestTimeout": 1000, "fetchVariable": ["name", "wharfieCheckpoint"],
    });
    assert_eq!(cluster.sent("/activation")[0], activation);
    node.until_count("hello", "done", 3).await;
}

#[tokio::test]
async fn a_job_ends_as_its_handler_and_its_expressions_say() {
    let cluster = Cluster::start().await;
    let node = cluster.worker(Db::Sqlite, WORK).await;
    let echo = json!({"steps": [{"echo": {"total": 19.5}}]});
    let described = json!({"describe_failure": {"code": "429", "details": {"why": "quota"}}});
    let failing = json!({"steps": [described], "then": {"retry": "slow down"}});

    assert_eq!(
        cluster.run(json!({"resultVariable": " "}), echo.clone()).await,
        json!([["completion", {"variables": {}}]])
    );
    let mapped = json!({"resultVariable": "all", "resultExpression": "={twice: response[1].total * 2}"});
    assert_eq!(
        cluster.run(mapped, echo.clone()).await[0][1]["variables"],
        json!({"all": [{"total": 19.5}], "twice": 39})
    );

    let error = json!({"type": "retry", "message": "slow down", "code": "429", "variables": {"why": "quota"}});
    let failure = |retries| json!(["failure", {"retries": retries, "errorMessage": "slow down", "retryBackOff": 30_000, "variables": {"error": error}}]);
    assert_eq!(cluster.run(json!({"retryBackoff": "PT30S"}), failing.clone()).await, json!([failure(1), failure(0)]));

    let throw = json!({"errorExpression": r#"=bpmnError("E" + error.code, error.message, error.variables)"#});
    let thrown = json!({"errorCode": "E429", "errorMessage": "slow down", "variables": {"why": "quota"}});
    assert_eq!(cluster.run(throw, failing.clone()).await, json!([["error", thrown]]));
    let ignore = json!({"errorExpression": r#"=if error.code = "429" then ignoreError({found: false}) else null"#});
    assert_eq!(cluster.run(ignore, failing.clone()).await, json!([["completion", {"variables": {"found": false}}]]));

    assert_incident(&cluster.run(json!({}), json!({"then": {"fatal": "never"}})).await, &["never"]);
    assert_incident(&cluster.run(json!({"resultVariable": "refused"}), echo).await, &["not taken", "INVALID_ARGUMENT"]);

    // A fault in the model is found before the handler runs.
    let counted = json!({"steps": [{"add": {"key": "runs", "amount": 1}}]});
    let unknown = json!({"resultExpression": "={a: frobnicate(1)}", "errorExpression": "=ignoreError()"});
    assert_incident(&cluster.run(unknown, counted.clone()).await, &["resultExpression", "frobnicate"]);
    assert_incident(&cluster.run(json!({"retryBackoff": "soon"}), counted).await, &["retryBackoff", "soon"]);
    assert_eq!(node.state("probe", "runs").await, None);

    let counts = json!({"completed": 3, "failed": 1, "incident": 5, "thrown": 1});
    let health = node.until_health("camunda", RESULTS, |health| health["counts"] == counts).await;
    assert_mentions(&health["recent"][0]["detail"], &["job 2251799813685"]);
    node.until_health("camunda", "probe: work", |health| health["counts"]["fetched"] == 10).await;

    let id = node.enqueue("probe", "?attempts=1", &failing).await;
    assert_eq!(node.ended(&id).await["attempts"][0]["failure"], json!({"code": "429", "details": {"why": "quota"}}));
}

#[tokio::test]
async fn a_handler_sees_its_jobs_headers_and_goes_on_from_its_checkpoint_at_no_cost_in_retries() {
    let cluster = Cluster::start().await;
    let _node = cluster.worker(Db::Sqlite, &format!("{WORK}input_variables = ['steps']")).await;
    let headers = json!({"resultVariable": "out", "operation": "send", "camunda-job-key": "forged",
        "wharfie-connection": "forged"});
    let key =
        cluster.add("work", headers, json!({"steps": [{"again_until": {"count": 3, "delay_ms": 60_000}}, "job"]}));
    let story = cluster.story(&key).await;
    for round in [&story[0][1], &story[1][1]] {
        assert!(round["retries"] == 2 && round["retryBackOff"].as_u64().is_some_and(|wait| wait <= 60_000), "{story}");
    }
    let out = &story[2][1]["variables"]["out"];
    let seen =
        ["operation", "camunda-job-key", "camunda-process-id", "resultVariable"].map(|name| &out[1]["headers"][name]);
    assert_eq!(json!([out[0], seen]), json!([3, ["send", key, "order", null]]));
    assert_eq!(out[1]["headers"].get("wharfie-connection"), None);
}

#[tokio::test]
async fn only_free_slots_are_filled_and_running_jobs_are_extended() {
    let cluster = Cluster::start().await;
    let gated = || json!({"steps": [{"await_key": "gate"}]});
    let keys = [(); 3].map(|()| cluster.add("work", json!({"jobTimeout": "PT7M"}), gated()));
    let node = cluster
        .worker(Db::Sqlite, &format!("{WORK}concurrency = 2\ntimeout = '1s'\n[bridges.camunda.jobs.other]"))
        .await;

    assert_eq!(cluster.until_sent(&keys[1], 2).await[1], json!({"changeset": {"timeout": 420_000}}));
    assert_eq!(cluster.story(&cluster.add("other", json!({}), json!({}))).await[0][0], "completion");
    assert_eq!(keys.each_ref().map(|key| cluster.activations(key)), [1, 1, 0]);
    assert_eq!(cluster.sent("/activation").iter().filter(|request| request["type"] == "work").count(), 1);

    node.open_gate("gate").await;
    for key in &keys {
        assert_eq!(cluster.story(key).await[0][0], "completion");
    }
}

#[tokio::test]
async fn a_tenant_takes_its_granted_job_types_and_can_start_no_process() {
    let cluster = Cluster::start().await;
    let node = cluster.node(&Site::new(Db::Sqlite).await).await;
    let acme = node.namespace("acme", json!({"bridges": ["camunda:work"]})).await;
    let starting = "[bridges.camunda.queues.start]\nprocess = 'work'";
    let refused = acme.upload("hello", crate::support::guests::component("hello"), starting).await;
    refused.assert_problem(400, &["only the default namespace's workers"]);
    acme.deploy("hello", "hello", WORK).await;
    assert_eq!(cluster.run(json!({}), json!({"name": "Ada"})).await[0][0], "completion");
    assert_eq!(acme.count("hello", "done").await, 1);
}
