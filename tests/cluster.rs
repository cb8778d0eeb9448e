//! Several nodes on one PostgreSQL, any of which may die, and a database that comes and goes.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use tokio::time::sleep;

use crate::support::{
    Port, Server, Site, assert_mentions, eventually, load,
    postgres::{self, PASSWORD, Postgres, psql},
};

/// Ends a test where PostgreSQL is not installed.
macro_rules! need_postgres {
    () => {
        if !postgres::is_installed() {
            return;
        }
    };
}

/// Starts one node for each list of arguments, all at once.
async fn nodes<const N: usize>(url: &str, arguments: [&[&str]; N]) -> [Server; N] {
    let starts = arguments.map(async |arguments| Site::on(Some(url.to_owned())).await.start(arguments).await);
    join_all(starts).await.try_into().ok().unwrap()
}

async fn start_error(url: &str) -> Value {
    let output = Site::bare(Some(url.to_owned())).serve_command().output().await.unwrap();
    assert!(!output.status.success());
    json!(String::from_utf8_lossy(&output.stderr))
}

async fn readiness(node: &Server) -> u16 {
    node.send(Method::GET, "/readyz").await.status
}

#[tokio::test]
async fn nodes_share_definitions_and_each_runs_only_what_it_is_told_to() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [api, greeter] = nodes(&url, [&["--api-only"], &["--only-workers", "hello"]]).await;
    api.deploy("hello", "hello", "").await;
    api.deploy("probe", "probe", "").await;
    let unconsumed = greeter.enqueue("probe", "", &json!({})).await;
    assert_eq!(api.run("hello", &json!({"name": "Ada"})).await["result"]["greeting"], "Hello, Ada!");
    assert_eq!(api.job(&unconsumed).await["state"], "ready");

    let listed = api.get("/v1/nodes").await["nodes"].take();
    let mut roles =
        Vec::from_iter(listed.as_array().unwrap().iter().map(|node| json!([node["workers"], node["up"]]).to_string()));
    roles.sort();
    assert_eq!(roles, [r#"[["hello"],true]"#, "[[],true]"]);

    // A node with an empty cache compiles what another node was given.
    let _newcomer = Site::bare(Some(url)).start(&["--only-workers", "probe"]).await;
    assert_eq!(api.ended(&unconsumed).await["state"], "done");
}

#[tokio::test]
async fn a_deploy_and_a_rollback_on_one_node_reach_the_node_that_runs_the_jobs() {
    need_postgres!();
    let [api, runner] = nodes(&postgres::shared().new_database(), [&["--api-only"], &[]]).await;
    let until_running = async |version: u32| {
        let runs_it =
            async || (api.run("w", &json!({"name": "Ada"})).await["attempts"][0]["version"] == version).then_some(());
        eventually("the other node runs the version", runs_it).await;
    };
    api.deploy("w", "hello", "").await;
    until_running(1).await;
    api.deploy("w", "probe", "").await;
    until_running(2).await;
    api.post("/v1/workers/w/rollback", &Value::Null).await.json(200);
    until_running(1).await;

    let deploys =
        [(&api, "a"), (&runner, "b"), (&api, "c"), (&runner, "d")].map(|(node, name)| node.deploy(name, "hello", ""));
    join_all(deploys).await;
    assert_eq!(runner.get("/v1/workers").await["workers"].as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn one_counter_shared_by_three_nodes_is_exact_and_seldom_runs_twice() {
    need_postgres!();
    let nodes = nodes(&postgres::shared().new_database(), [&[], &[], &[]]).await;
    nodes[0].deploy("counter", "counter", "").await;
    nodes[0].enqueue_all("counter", vec![json!({"counter": "a"}); 450]).await;
    assert_eq!(nodes[1].drained("counter").await["done"], 450);
    assert_eq!(nodes[2].state("counter", "a").await, Some(json!(450)));
    let attempts: u64 =
        nodes[0].all_jobs("queue=counter").await.iter().map(|job| job["attempt_count"].as_u64().unwrap()).sum();
    // Each stall of a second lets all that wait run once in vain. Without turns, every job would many times.
    assert!(attempts < 2_000, "{attempts} attempts");
}

#[tokio::test]
async fn no_job_is_lost_or_counted_twice_while_nodes_die_and_freeze_and_the_database_crashes() {
    need_postgres!();
    let database = std::sync::Arc::new(Postgres::start(""));
    let (url, port) = (database.new_database(), Port::reserve());
    let killed = Site::on(Some(url.clone())).await.start_on(&port).await;
    let [frozen, steady] = nodes(&url, [&[], &[]]).await;
    steady.deploy("counter", "counter", "").await;
    let faults = async |accepted: &load::Accepted| {
        accepted.until_more(200).await;
        killed.signal(Signal::KILL);
        accepted.until_more(100).await;
        frozen.freeze();
        // Its leases lapse, and its sessions are ended.
        sleep(Duration::from_secs(12)).await;
        frozen.signal(Signal::CONT);
        for _ in 0..2 {
            accepted.until_more(100).await;
            let database = database.clone();
            tokio::task::spawn_blocking(move || (database.crash(), database.resume())).await.unwrap();
        }
        // A connection from before the crash is checked only once it has been idle for a second.
        tokio::join!(accepted.until_more(100), sleep(Duration::from_secs(1)));
    };
    let accepted = load::count_up(&[&killed, &frozen, &steady], faults).await;
    load::assert_exact(&steady, &accepted).await;
    load::assert_exact(&frozen, &accepted).await;
}

#[tokio::test]
async fn a_frozen_nodes_job_runs_elsewhere_and_its_late_commit_is_refused() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [api, frozen] = nodes(&url, [&["--api-only"], &[]]).await;
    frozen.deploy("probe", "probe", "").await;
    api.open_gate("go").await;

    // The node freezes at the worst moment: inside the commit of its outcome, with the job's row locked.
    let mut obstacle = PgConnection::connect(&url).await.unwrap();
    sqlx::raw_sql("BEGIN; LOCK TABLE finished IN SHARE MODE").execute(&mut obstacle).await.unwrap();
    let script = json!({"steps": [{"await_key": "go"}, {"add": {"key": "runs", "amount": 1}}]});
    let id = api.enqueue("probe", "", &script).await;
    let held_up = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE NOT granted \
                   AND relation = 'finished'::regclass AND datname = current_database() AND application_name LIKE 'wharfie%'";
    eventually("the commit is held up", async || (psql(&url, held_up) != "0").then_some(())).await;
    frozen.freeze();
    obstacle.close().await.unwrap();

    // The next attempt waits at the gate, so that only its lease tells it from the frozen one.
    assert_eq!(api.delete("/v1/workers/probe/state/go").await.status, 204);
    let [_other] = nodes(&url, [&[]]).await;
    let runs_again = |job: &Value| job["attempts"][0]["outcome"] == "interrupted" && job["state"] == "running";
    let job = eventually("the job runs elsewhere", async || Some(api.job(&id).await).filter(runs_again)).await;
    let time = |field: &str| job["attempts"][0][field].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert!(time("finished_at") >= time("started_at") + SignedDuration::from_secs(10), "the lease was honoured");

    frozen.signal(Signal::CONT);
    eventually("the late commit is refused", async || frozen.log().contains("no longer this node's").then_some(()))
        .await;
    assert_eq!(api.state("probe", "runs").await, None);
    api.open_gate("go").await;
    let job = api.ended(&id).await;
    assert_eq!((&job["state"], &job["attempt_count"]), (&json!("done"), &json!(2)));
    assert_eq!(api.state("probe", "runs").await, Some(json!(1)));
}

#[tokio::test]
async fn a_job_that_runs_longer_than_a_lease_is_left_alone() {
    need_postgres!();
    let [node, _other] = nodes(&postgres::shared().new_database(), [&[], &[]]).await;
    node.deploy("probe", "probe", "").await;
    let job = node.run("probe", &json!({"steps": [{"sleep_ms": 14_000}]})).await;
    assert_eq!((&job["state"], &job["attempt_count"]), (&json!("done"), &json!(1)));
}

#[tokio::test]
async fn while_the_database_is_away_the_node_says_so_and_then_recovers() {
    need_postgres!();
    let database = Postgres::start("");
    let [node] = nodes(&database.new_database(), [&[]]).await;
    node.deploy("probe", "probe", "").await;
    let running = node.enqueue("probe", "", &json!({"steps": [{"sleep_ms": 1500}]})).await;
    node.probe(json!([])).await;

    database.crash();
    for reply in [node.post("/v1/queues/probe/jobs", &json!({})).await, node.send(Method::GET, "/v1/queues").await] {
        reply.assert_problem(503, &["database"]);
        assert!(reply.headers.contains_key("retry-after"));
    }
    assert_eq!(readiness(&node).await, 503);
    assert_eq!(node.send(Method::GET, "/healthz").await.status, 200);

    database.resume();
    eventually("the node is ready", async || (readiness(&node).await == 200).then_some(())).await;
    node.probe(json!([])).await;
    assert_eq!(node.ended(&running).await["state"], "done");
    assert!(!node.log().contains(PASSWORD));
}

#[tokio::test]
async fn a_database_that_cannot_be_used_is_a_clear_error_without_the_password() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let port = Port::reserve();
    let closed_port = port.address.port();
    let cases = [
        (url.replace(PASSWORD, "hunter2"), "password authentication failed"),
        (format!("postgres://wharfie:hunter2@127.0.0.1:{closed_port}/jobs"), "refused"),
        (format!("postgres://wharfie:12/hunter2@127.0.0.1:{closed_port}/jobs"), "percent-encode"),
        (format!("{url}_missing"), "does not exist"),
    ];
    for (url, cause) in cases {
        let error = start_error(&url).await;
        assert_mentions(&error, &[cause]);
        assert!(!error.to_string().contains("hunter2") && !error.to_string().contains(PASSWORD), "{error}");
    }
}

#[tokio::test]
async fn tls_is_used_and_the_servers_certificate_is_checked() {
    need_postgres!();
    let folder = tempfile::tempdir().unwrap();

    let database = Postgres::start("");
    let url = database.new_database();
    assert_mentions(&start_error(&format!("{url}?sslmode=require")).await, &["TLS"]);

    database.offer_tls(folder.path());
    assert_mentions(&start_error(&format!("{url}?sslmode=verify-full")).await, &["certificate"]);

    let trusting = format!("{url}?sslmode=verify-full&sslrootcert={}", folder.path().join("server.crt").display());
    let [node] = nodes(&trusting, [&[]]).await;
    node.deploy("probe", "probe", "").await;
    node.probe(json!([])).await;
    let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'wharfie%'";
    assert_eq!(psql(&url, sql), "t");
}

#[tokio::test]
async fn a_result_that_the_database_refuses_fails_its_own_job_alone() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [node] = nodes(&url, [&[]]).await;
    node.deploy("probe", "probe", "").await;
    psql(&url, "ALTER TABLE finished ADD CONSTRAINT no_poison CHECK (position('poison'::bytea IN result) = 0)");
    let words = (0..200).map(|index| if index == 77 { "poison" } else { "water" });
    let ids = node.enqueue_all("probe", words.map(|word| json!({"steps": [{"echo": word}]}))).await;
    let counts = node.drained("probe").await;
    assert_eq!((&counts["done"], &counts["dead"]), (&json!(199), &json!(1)));
    assert_mentions(&node.job(&ids[77]).await["error"], &["the database refused", "the server's log"]);
    assert!(node.log().contains("no_poison"), "{}", node.log());
}

/// A queue's tables are often analysed while empty, and the plans made then must do when they are full.
#[tokio::test]
async fn no_query_scans_a_table_that_was_empty_when_it_was_last_analysed() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [node] = nodes(&url, [&[]]).await;
    node.deploy("probe", "probe", "").await;
    let fill = async |options: Value| {
        let mut member = options;
        (member["payload"], member["tags"]) = (json!({"then": {"fatal": "no"}}), json!(["many"]));
        node.post("/v1/queues/probe/jobs/batch", &Value::from_iter(vec![member; 4_000])).await.json(202);
    };
    fill(json!({"delay": "1h"})).await;
    node.post("/v1/queues/probe/purge", &Value::Null).await.json(200);
    for table in ["jobs", "pending", "finished", "attempts", "tags", "state"] {
        psql(&url, &format!("ALTER TABLE {table} SET (autovacuum_enabled = false)"));
    }
    psql(&url, "VACUUM ANALYZE");
    fill(json!({})).await;
    node.drained("probe").await;
    fill(json!({"delay": "1h"})).await;
    let site = node.site.clone();
    // A session reports what it has read when it ends.
    let rows_read = async |node: Server| {
        node.stop(Signal::TERM).await;
        let sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'wharfie%'";
        eventually("the node's sessions have ended", async || (psql(&url, sessions) == "0").then_some(())).await;
        let sql = "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)";
        psql(&url, sql).parse::<u64>().unwrap()
    };
    // The first claim steps over the dead rows of the filling, and marks them for those after it.
    node.probe(json!([])).await;
    let before = rows_read(node).await;

    let node = site.start(&[]).await;
    let script = json!({"steps": [{"increment": "n"}, {"log": "hi"}]});
    let id = node.enqueue("probe", "?key=k&unique=u&tag=one", &script).await;
    node.ended(&id).await;
    for listing in ["jobs?", "jobs?state=dead&", "jobs?tag=one&", "jobs?tag=many&state=scheduled&", "logs?"] {
        node.get(&format!("/v1/{listing}limit=5")).await;
    }
    assert_eq!(node.delete(&format!("/v1/jobs/{id}")).await.status, 204);
    let read = rows_read(node).await - before;
    assert!(read < 3_000, "{read} rows were read");
}

#[tokio::test]
async fn a_worker_that_is_deleted_while_its_manifest_is_read_is_simply_gone() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [node] = nodes(&url, [&["--api-only"]]).await;
    node.deploy("probe", "probe", "").await;
    let mut other = PgConnection::connect(&url).await.unwrap();
    sqlx::raw_sql("BEGIN; LOCK artifacts").execute(&mut other).await.unwrap();
    let until_held_up = async |reads: usize| {
        let waiting = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database \
                       WHERE datname = current_database() AND NOT granted";
        let is_so = || psql(&url, waiting).trim().parse::<usize>().unwrap() >= reads;
        eventually("reads wait for the files", async || is_so().then_some(())).await;
    };

    // One request is about a worker that the node knows. During the other, it hears of a new one.
    let known = node.send(Method::GET, "/v1/workers/probe");
    let (known, all) = tokio::join!(known, async {
        until_held_up(1).await;
        psql(
            &url,
            "UPDATE installation SET revision = revision + 1; \
             INSERT INTO documents SELECT kind, namespace, 'new', (SELECT revision FROM installation), body \
             FROM documents WHERE kind = 0",
        );
        let deletion = async {
            until_held_up(2).await;
            let both = "UPDATE installation SET revision = revision + 1; DELETE FROM artifacts; \
                        UPDATE documents SET body = NULL, revision = (SELECT revision FROM installation) WHERE kind = 0; \
                        COMMIT";
            sqlx::raw_sql(both).execute(&mut other).await.unwrap();
        };
        tokio::join!(node.send(Method::GET, "/v1/workers"), deletion).0
    });
    known.assert_problem(404, &["deleted"]);
    assert_eq!(all.json(200)["workers"], json!([]));
}

#[tokio::test]
async fn a_cancel_whose_job_cannot_be_read_back_says_that_it_was_made() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [node] = nodes(&url, [&[]]).await;
    node.deploy("probe", "probe", "[queues.probe]\nretry = { delay = '1h' }").await;
    let id = node.enqueue("probe", "", &json!({"then": {"retry": "later"}})).await;
    eventually("it has failed once", async || (node.job(&id).await["attempt_count"] == 1).then_some(())).await;

    // Only the read of a job's history needs this column.
    psql(&url, "ALTER TABLE attempts RENAME record TO hidden");
    node.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await.assert_problem(503, &["was carried out"]);
    psql(&url, "ALTER TABLE attempts RENAME hidden TO record");
    assert_eq!(node.job(&id).await["state"], "cancelled");
}

#[tokio::test]
async fn a_schedule_run_whose_job_cannot_be_read_back_invites_no_second_one() {
    need_postgres!();
    let url = postgres::shared().new_database();
    let [node] = nodes(&url, [&[]]).await;
    node.deploy("probe", "probe", "[schedules.leap]\ncron = '0 0 29 2 *'").await;
    node.send(Method::POST, "/v1/queues/probe/pause").await.json(200);

    // Reading a job needs this table, and adding one does not.
    psql(&url, "ALTER TABLE attempts RENAME TO hidden");
    let reply = node.send(Method::POST, "/v1/workers/probe/schedules/leap/run").await;
    psql(&url, "ALTER TABLE hidden RENAME TO attempts");
    reply.assert_problem(503, &["was carried out", "job_"]);
    assert_eq!(node.all_jobs("queue=probe").await.len(), 1);
}
