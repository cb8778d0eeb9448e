//! Reports, disposals and the commands.

use super::*;
use crate::support::Ran;

impl Rig {
    /// Whether `wharfie connections …` succeeds, and what it prints.
    async fn command(&self, arguments: &[&str]) -> (bool, String) {
        let ran = Ran::of(self.server.command().arg("connections").args(arguments)).await;
        (ran.status == 0, ran.stdout + &ran.stderr)
    }
}

#[tokio::test]
async fn a_report_lists_what_would_be_sent_as_safe_csv_and_changes_nothing() {
    let rig = Rig::start(Db::Sqlite).await;
    let formula = json!({"kind": "record", "id": "b", "title": "=SUM(1,2) \"é\""});
    rig.answer("acme discover", json!({"channels": ["x", "y"]}));
    rig.answer(
        "acme sync x",
        json!({"items": [with_binary("a", "1"), record("hidden", "1")], "cursor": "1", "more": true}),
    );
    rig.answer("acme sync x 1", json!({"items": [formula], "cursor": "2"}));
    rig.answer("acme sync y", json!({"items": [record("c", "3")]}));
    rig.connect("acme", json!({"enabled": false, "filters": {"exclude": {"field": "id", "equals": "hidden"}}})).await;

    let (is_ok, csv) = rig.command(&["report", "acme"]).await;
    let rows = Vec::from_iter(csv.split_terminator("\r\n").map(|row| row.trim_end_matches(',')));
    assert!(is_ok && rows[0].starts_with("kind,id,title,channel,version,"), "{csv}");
    let expected =
        ["record,a,a,x,1,,,,,,,,,,1", "record,b,\"'=SUM(1,2) \"\"é\"\"\",x,,,,,,,,,,,0", "record,c,c,y,3,,,,,,,,,,0"];
    assert_eq!(rows[1..], expected);
    assert_eq!(rig.server.all_jobs("").await, Vec::<Value>::new());
    assert_eq!(rig.server.get("/v1/workers/source/state?connection=acme").await["keys"], json!([]));

    rig.answer("acme sync y", json!({"stop": "fatal"}));
    let file = rig.server.site.home().join("report.csv");
    assert!(!rig.command(&["report", "acme", "--output", file.to_str().unwrap()]).await.0);
    assert!(!file.exists(), "half a report is no report");
    rig.answer("acme discover", json!({"stop": "retry"}));
    let reply = rig.server.send(Method::GET, "/v1/connections/acme/report").await;
    reply.assert_problem(409, &["the source is down"]);
}

#[tokio::test]
async fn a_disposal_is_done_only_if_the_record_is_destroyed_or_gone() {
    let rig = Rig::start(Db::Sqlite).await;
    rig.connect("acme", json!({})).await;
    for (id, stop, state) in [("a", None, "done"), ("b", Some("gone"), "done"), ("c", Some("unsupported"), "dead")] {
        rig.answer(&format!("acme dispose {id}"), json!({"stop": stop}));
        assert_eq!(rig.act("acme", "dispose", json!({"id": id})).await["state"], state);
    }
    rig.server.post("/v1/connections/acme/dispose", &json!({"id": ""})).await.assert_problem(400, &["`id`"]);

    for verb in [&["reset", "acme"][..], &["dispose", "acme", "d"]] {
        let (is_ok, printed) = rig.command(verb).await;
        assert!(!is_ok && printed.contains("--yes"), "{printed}");
    }
    let backfill = ["backfill", "acme", "--from", "2030-01-01T00:00:00Z"];
    for verb in [&["sync", "acme"][..], &["reset", "acme", "--yes"], &["dispose", "acme", "d", "--yes"], &backfill] {
        let (is_ok, job) = rig.command(verb).await;
        assert!(is_ok, "{job}");
        assert_eq!(rig.server.ended(job.trim()).await["state"], "done");
    }
    rig.until("acme", "/counts/disposals", 3).await;
    let (_, shown) = rig.command(&["show", "acme"]).await;
    assert_mentions(&json!(shown), &["Health", "disposals 3", "CHANNEL", "default"]);
}

#[tokio::test]
async fn a_worker_takes_every_record_of_many_pages_once() {
    let server = site(Db::Sqlite).await.start(&[]).await;
    server.deploy("source", "scripted", "[config]\nrecords = 2500\n[connector]\nmax_pending = 1000").await;
    server.deploy("sink", "scripted", "[connector]").await;
    let body = json!({"worker": "source", "destination": {"queue": "sink"}});
    server.put("/v1/connections/acme", &body).await.json(200);
    server.until_count("sink", "done", 2500).await;
    assert_eq!(server.get("/v1/connections/acme").await["counts"]["records"], 2500);
}
