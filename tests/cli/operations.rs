//! The commands that steer jobs, queues, workers and schedules.

use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Ran, start, with_outside_queue};
use crate::support::{Db, Port, Server, Site, assert_mentions, eventually};

async fn id_of(server: &Server, line: &str) -> String {
    server.cli(line).await.text().trim_end().to_owned()
}

async fn assert_shows(server: &Server, line: &str, parts: &[&str]) {
    assert_mentions(&json!(server.cli(line).await.rows().join("\n")), parts);
}

#[tokio::test]
async fn a_duplicate_prints_the_first_id_and_says_so() {
    let server = with_outside_queue().await;
    let id = id_of(&server, "enqueue out 1 --unique u --idempotency-key k").await;
    for (flags, cause) in [
        ("1 --unique u --idempotency-key k", "same --idempotency-key"),
        ("2 --unique u", "is unfinished"),
        ("3 --unique u --replace", "now has this payload"),
    ] {
        let ran = server.cli(&format!("enqueue out {flags}")).await;
        assert_mentions(&json!(ran.stderr), &["duplicate", cause]);
        assert_eq!(ran.text().trim_end(), id);
    }
    assert_eq!(server.job(&id).await["payload"], 3);
}

#[tokio::test]
async fn unfinished_jobs_show_their_labels_progress_and_what_they_wait_for() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let steps = json!({"steps": [{"progress": {"fraction": 0.25, "message": "resizing"}}, "sleep_forever"]});
    let head = id_of(&server, &format!("enqueue probe {steps} --key acme")).await;
    let next = id_of(&server, "enqueue probe {} --key acme --tag a --tag b").await;
    eventually("there is progress", async || server.job(&head).await["progress"].is_object().then_some(())).await;

    assert_shows(&server, "jobs list", &["KEY TAGS PROGRESS WAITS FOR", "25%", &format!("a,b - key, behind {head}")])
        .await;
    assert_shows(&server, &format!("jobs show {head}"), &["Progress 25% resizing"]).await;
    assert_shows(&server, &format!("jobs show {next}"), &["Waits for key:", &head, "Key acme", "Tags a, b"]).await;
    assert_eq!(server.cli(&format!("jobs cancel {head}")).await.text(), format!("Cancelled {head}\n"));
    assert_eq!(server.ended(&next).await["state"], "done");
}

#[tokio::test]
async fn a_wait_names_the_pause_and_outlasts_a_restart() {
    let (site, port) = (Site::new(Db::Sqlite).await, Port::reserve());
    let server = site.start_on(&port).await;
    server.deploy("probe", "probe", "").await;
    assert_eq!(server.cli("queues pause probe").await.text(), "Paused probe\n");
    let mut waiter = start(&server, r#"enqueue probe {"steps":[{"echo":7}]} --wait"#);
    let mut remarks = BufReader::new(waiter.stderr.take().unwrap()).lines();
    assert_mentions(&json!(remarks.next_line().await.unwrap()), &["Waiting for job_", "paused"]);

    server.stop(Signal::KILL).await;
    assert_mentions(&json!(remarks.next_line().await.unwrap()), &["Lost the server"]);
    let server = site.start_on(&port).await;
    assert_shows(&server, "queues list", &["paused"]).await;
    server.cli("queues resume probe").await.text();
    assert_eq!(Ran::from(waiter.wait_with_output().await.unwrap()).text(), "[7]\n");
}

#[tokio::test]
async fn bulk_changes_need_a_choice_and_a_yes() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    for tag in ["a", "b", "c"] {
        server.cli(&format!("enqueue probe {{}} --delay 1h --tag {tag}")).await.text();
    }
    for line in [
        "jobs cancel --tag a",
        "jobs retry --all",
        "jobs delete --all",
        "queues purge probe",
        "workers delete probe --force",
    ] {
        server.cli(line).await.assert_fails(2, &["--yes"]);
    }
    server.cli("jobs cancel --yes").await.assert_fails(2, &["--all"]);
    server.cli("jobs cancel --yes --tag=").await.assert_fails(2, &["--tag"]);
    server.cli("workers delete probe").await.assert_fails(1, &["unfinished"]);
    assert_eq!(server.count("probe", "scheduled").await, 3);

    assert_eq!(server.cli("jobs cancel --tag a --yes").await.text(), "Cancelled 1 job\n");
    assert_eq!(server.cli("queues purge probe --tag b --yes").await.text(), "Removed 1 job from probe\n");
    assert_eq!(server.cli("workers delete probe --force --yes").await.text(), "Deleted probe\n");
    assert_eq!(server.all_jobs("state=cancelled").await.len(), 2);
}

#[tokio::test]
async fn dead_letters_are_found_retried_and_deleted() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let mut ids = Vec::new();
    for error in ["timeout", "refused", "refused"] {
        ids.push(server.run("probe", &json!({"then": {"fatal": error}})).await["id"].as_str().unwrap().to_owned());
    }
    assert_eq!(server.cli("jobs list --error refus --since 1h").await.rows().len(), 3);
    assert_eq!(server.cli("jobs list --until 1h --json").await.json(), json!([]));
    assert_eq!(server.cli("jobs retry --error timeout --yes --json").await.json(), json!({"count": 1}));
    assert_eq!(server.ended(&ids[0]).await["attempts"].as_array().unwrap().len(), 2);

    let ran = server.cli(&format!("jobs delete {0} {0} {1}", ids[0], ids[1])).await;
    assert_eq!((ran.status, ran.stdout), (1, format!("Deleted {}\nDeleted {}\n", ids[0], ids[1])));
    assert_mentions(&json!(ran.stderr), &["1 of the 3"]);
    server.cli(&format!("jobs delete {} --tag a", ids[2])).await.assert_fails(2, &["--tag"]);
    assert_eq!(server.cli("jobs delete --all --yes").await.text(), "Deleted 1 job\n");
}

#[tokio::test]
async fn a_queue_is_created_limited_and_deleted() {
    let server = with_outside_queue().await;
    let set = "queues set mail --create --rate 5/s --key-rate 1/min --hold-key --on-dead out --retention 2h";
    server.cli(set).await.text();
    let shown = ["Rate 5/s (override)", "Key rate 1/min", "Hold key true", "On dead out", "Retention 2h"];
    assert_shows(&server, "queues set mail --concurrency 3", &shown).await;
    assert_shows(&server, "queues list", &["3 at a time, 5/s, 1/min per key"]).await;
    server.cli("queues set mail --rate fast").await.assert_fails(2, &["50/s"]);
    assert_eq!(server.cli("queues delete mail").await.text(), "Deleted mail\n");
    server.cli("enqueue mail").await.assert_fails(1, &["mail"]);
}

#[tokio::test]
async fn schedules_are_listed_and_run_on_demand() {
    let manifest = "[queues.probe]\n[schedules.yearly]\ncron = '0 9 1 7 *'\ntimezone = 'Europe/Paris'\nqueue = 'probe'";
    let server = Server::with_probe(Db::Sqlite, manifest).await;
    assert_shows(&server, "schedules list", &["NEXT LAST SKIPPED", "yearly probe 0 9 1 7 * Europe/Paris 2", "- 0"])
        .await;
    let id = id_of(&server, "schedules run probe yearly").await;
    assert_eq!(server.ended(&id).await["headers"]["schedule"], "yearly");
    server.cli("schedules run probe daily").await.assert_fails(1, &["daily"]);
}
