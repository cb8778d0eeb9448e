//! Schedules, on the real clock. A job's `tick` header says which tick it stands for.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;
use wharfie_model::schedule::MISSED_AFTER;

use crate::support::{Db, Server, Site, eventually, guests, postgres, time};

on_both_stores!(
    the_next_times_are_shown_in_the_schedules_zone,
    running_now_makes_a_job_and_moves_no_tick,
    each_tick_makes_one_job_across_crashes,
    a_tick_during_a_run_is_skipped_or_waits_or_runs_beside_it,
    ticks_missed_while_down_run_all_or_once_or_not_at_all,
    a_redeploy_keeps_an_unchanged_rhythm_and_stops_a_removed_schedule,
    a_wrong_cron_line_zone_duration_or_rate_is_refused_with_its_line,
);

const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// One schedule of each kind, which owe a job for every second.
const EVERY_SECOND: &str = "[schedules.cron]\ncron = '* * * * * *'\nmissed = 'all'\noverlap = 'allow'\n\
                            [schedules.interval]\nevery = '1s'\nmissed = 'all'\noverlap = 'wait'";

async fn shown(server: &Server, name: &str) -> Value {
    let page = server.get("/v1/schedules?worker=probe").await;
    page["schedules"].as_array().unwrap().iter().find(|schedule| schedule["name"] == name).unwrap().clone()
}

/// A schedule's jobs, by tick.
async fn jobs(server: &Server, name: &str) -> Vec<Value> {
    let mut jobs = server.all_jobs(&format!("tag=schedule:{name}")).await;
    jobs.sort_by_key(|job| time(&job["headers"]["tick"]));
    jobs
}

/// The time from each tick that made a job to the next.
async fn steps(server: &Server, name: &str) -> Vec<SignedDuration> {
    let ticks = Vec::from_iter(jobs(server, name).await.iter().map(|job| time(&job["headers"]["tick"])));
    ticks.windows(2).map(|pair| pair[1].duration_since(pair[0])).collect()
}

/// Waits until a schedule has dealt with a tick that lies at least `later` from now.
async fn until_tick(server: &Server, name: &str, later: SignedDuration) {
    let wanted = Timestamp::now() + later;
    let has_ticked = |tick: &Value| tick.is_string() && time(tick) >= wanted;
    eventually(&format!("{name} ticks"), async || has_ticked(&shown(server, name).await["last_tick"]).then_some(()))
        .await;
}

/// Removes every schedule and lets the jobs end, so that what is read next stands still.
async fn wind_down(server: &Server) {
    server.deploy("probe", "probe", "").await;
    server.drained("probe").await;
}

async fn assert_one_job_a_second(server: &Server) {
    for name in ["cron", "interval"] {
        until_tick(server, name, 2 * SECOND).await;
    }
    wind_down(server).await;
    for name in ["cron", "interval"] {
        let steps = steps(server, name).await;
        assert!(steps.len() >= 4 && steps.iter().all(|step| *step == SECOND), "{name}: {steps:?}");
        // Another node may make one more tick before it hears of the deploy.
        let are_done = async || jobs(server, name).await.iter().all(|job| job["state"] == "done").then_some(());
        eventually("every tick's job is done", are_done).await;
    }
}

async fn the_next_times_are_shown_in_the_schedules_zone(db: Db) {
    let sections = "[schedules.daily]\ncron = '0 9 * * *'\ntimezone = 'Asia/Kathmandu'\n\
                    [schedules.hourly]\nevery = '1h'\nmissed = 'skip'\noverlap = 'wait'";
    let before = Timestamp::now();
    let server = Server::with_probe(db, sections).await;
    let (daily, hourly) = (shown(&server, "daily").await, shown(&server, "hourly").await);
    let fields = |of: &Value| {
        Value::from_iter(["queue", "cron", "timezone", "every", "missed", "overlap"].map(|name| of[name].clone()))
    };
    assert_eq!(fields(&daily), json!(["probe", "0 9 * * *", "Asia/Kathmandu", null, "latest", "skip"]));
    assert_eq!(fields(&hourly), json!(["probe", null, null, "1h", "skip", "wait"]));
    assert!(daily["next_ticks"][0].as_str().unwrap().ends_with("T03:15:00.000000Z"), "{daily}");
    for (schedule, step) in [(&daily, SignedDuration::from_hours(24)), (&hourly, SignedDuration::from_hours(1))] {
        let next = Vec::from_iter(schedule["next_ticks"].as_array().unwrap().iter().map(time));
        assert!(before < next[0] && next[0] <= Timestamp::now() + step, "{schedule}");
        assert_eq!(next, Vec::from_iter((0..5).map(|count| next[0] + count * step)));
    }

    let first = server.get("/v1/schedules?limit=1").await;
    let second = server.get(&format!("/v1/schedules?limit=1&cursor={}", first["next"].as_str().unwrap())).await;
    assert_eq!(first["schedules"][0]["name"], "daily");
    assert_eq!(second, json!({"schedules": [hourly], "next": null}));
}

async fn running_now_makes_a_job_and_moves_no_tick(db: Db) {
    let server = Server::with_probe(db, "[schedules.rare]\nevery = '7d'\npayload = { steps = [{ echo = 7 }] }").await;
    let run = async |name: &str| server.send(Method::POST, &format!("/v1/workers/probe/schedules/{name}/run")).await;
    let before = shown(&server, "rare").await;
    let job = server.ended(run("rare").await.json(202)["id"].as_str().unwrap()).await;
    assert_eq!(
        json!([job["result"], job["tags"], job["headers"]["schedule"]]),
        json!([[7], ["schedule:rare"], "rare"])
    );
    let after = shown(&server, "rare").await;
    assert_eq!(
        json!([after["next_ticks"], after["last_tick"], after["last_job"]]),
        json!([before["next_ticks"], null, job["id"]])
    );
    run("rate").await.assert_problem(404, &["did you mean \"rare\""]);
}

#[tokio::test]
async fn each_tick_makes_one_job_on_three_nodes_even_as_one_dies() {
    if !postgres::is_installed() {
        return;
    }
    let url = postgres::shared().new_database();
    let mut nodes = join_all((0..3).map(async |_| Site::on(Some(url.clone())).await.start(&[]).await)).await;
    nodes[0].deploy("probe", "probe", EVERY_SECOND).await;
    until_tick(&nodes[1], "cron", 4 * SECOND).await;
    nodes.remove(0).stop(Signal::KILL).await;
    assert_one_job_a_second(&nodes[1]).await;
}

async fn each_tick_makes_one_job_across_crashes(db: Db) {
    let mut server = Server::with_probe(db, EVERY_SECOND).await;
    let site = server.site.clone();
    // The first crash comes right on a tick, and the last downtime holds a whole one.
    for downtime in [0, 400, 1500] {
        until_tick(&server, "cron", SignedDuration::ZERO).await;
        server.stop(Signal::KILL).await;
        sleep(Duration::from_millis(downtime)).await;
        server = site.start(&[]).await;
    }
    assert_one_job_a_second(&server).await;
}

async fn a_tick_during_a_run_is_skipped_or_waits_or_runs_beside_it(db: Db) {
    let sections = ["skip", "wait", "allow"].map(|overlap| {
        let payload = "{ steps = [{ await_key = 'go' }] }";
        format!("[schedules.{overlap}]\nevery = '1s'\nmissed = 'all'\noverlap = '{overlap}'\npayload = {payload}\n")
    });
    let server = Server::with_probe(db, &sections.concat()).await;
    let in_state = async |name, state| server.all_jobs(&format!("tag=schedule:{name}&state={state}")).await.len();
    eventually("each has met an overlap twice", async || {
        let skipped = shown(&server, "skip").await["skipped"].as_u64().unwrap();
        (skipped >= 2 && in_state("wait", "blocked").await >= 2 && in_state("allow", "running").await >= 3)
            .then_some(())
    })
    .await;
    assert_eq!(jobs(&server, "skip").await.len(), 1);
    assert!(shown(&server, "skip").await["last_skipped"].is_string());
    assert!(jobs(&server, "wait").await[1..].iter().all(|job| job["state"] == "blocked"));

    server.open_gate("go").await;
    eventually("skipping ends with the run", async || (jobs(&server, "skip").await.len() > 1).then_some(())).await;
    wind_down(&server).await;
    assert!(steps(&server, "skip").await[0] >= 3 * SECOND);
    for name in ["wait", "allow"] {
        assert!(steps(&server, name).await.iter().all(|step| *step == SECOND), "{name}");
    }
    assert!(jobs(&server, "wait").await.iter().map(|job| time(&job["finished_at"])).is_sorted());
}

async fn ticks_missed_while_down_run_all_or_once_or_not_at_all(db: Db) {
    let names = ["all", "latest", "skip"];
    let sections =
        names.map(|missed| format!("[schedules.{missed}]\nevery = '1s'\nmissed = '{missed}'\noverlap = 'allow'\n"));
    let server = Server::with_probe(db, &sections.concat()).await;
    let site = server.site.clone();
    join_all(names.map(|name| until_tick(&server, name, SignedDuration::ZERO))).await;
    server.stop(Signal::TERM).await;
    sleep(MISSED_AFTER + Duration::from_secs(2)).await;

    let server = site.start(&[]).await;
    join_all(names.map(|name| until_tick(&server, name, SignedDuration::ZERO))).await;
    wind_down(&server).await;
    let gaps = async |name| Vec::from_iter(steps(&server, name).await.into_iter().filter(|step| *step != SECOND));
    let (all, latest, skip) = (gaps("all").await, gaps("latest").await, gaps("skip").await);
    assert!(all.is_empty() && steps(&server, "all").await.len() >= 12, "{all:?}");
    assert!(matches!(latest[..], [gap] if gap >= 12 * SECOND), "{latest:?}");
    // A tick that is less than ten seconds late was not missed, so `skip` runs those.
    assert!(matches!(skip[..], [gap] if gap >= 2 * SECOND && gap < latest[0]), "{skip:?}");
}

async fn a_redeploy_keeps_an_unchanged_rhythm_and_stops_a_removed_schedule(db: Db) {
    let kept = "[schedules.kept]\nevery = '1s'\nmissed = 'all'\noverlap = 'allow'\n[schedules.rare]\nevery = '1h'\n";
    let server = Server::with_probe(db, &format!("{kept}[schedules.removed]\nevery = '1s'")).await;
    until_tick(&server, "removed", SignedDuration::ZERO).await;
    let next = shown(&server, "rare").await["next_ticks"].take();

    server.deploy("probe", "probe", kept).await;
    let removed_at = Timestamp::now();
    assert_eq!(shown(&server, "rare").await["next_ticks"], next);
    assert_eq!(server.get("/v1/schedules").await["schedules"].as_array().unwrap().len(), 2);
    until_tick(&server, "kept", 2 * SECOND).await;
    wind_down(&server).await;
    let steps = steps(&server, "kept").await;
    assert!(steps.len() >= 2 && steps.iter().all(|step| *step == SECOND), "{steps:?}");
    assert!(time(&jobs(&server, "removed").await.last().unwrap()["headers"]["tick"]) < removed_at + SECOND);
}

async fn a_wrong_cron_line_zone_duration_or_rate_is_refused_with_its_line(db: Db) {
    let server = Server::start(db).await;
    for (sections, line, cause) in [
        ("[schedules.s]\ncron = '61 * * * *'", 3, "not a cron line"),
        ("[schedules.s]\ncron = '0 0 30 2 *'", 3, "no date matches"),
        ("[schedules.s]\ncron = '0 9 * * *'\ntimezone = 'Europe/Pariss'", 4, "\"Europe/Paris\""),
        ("[schedules.s]\n\nevery = 'often'", 4, "not a length of time"),
        ("[schedules.s]\nevery = '500ms'", 3, "1s"),
        ("[schedules.s]\nevery = '1h'\nmissed = 'some'", 4, "`latest`"),
        ("[queues.probe]\nrate = '50'", 3, "not a rate"),
        ("[queues.probe]\nrate = '50/s'\nkey_rate = '0/s'", 4, "not a rate"),
    ] {
        let reply = server.upload("probe", guests::component("probe"), sections).await;
        reply.assert_problem(400, &[&format!("wharfie.toml:{line}:"), cause]);
    }
    assert_eq!(server.get("/v1/workers").await["workers"], json!([]));
}
