//! Tags, the filters that find jobs, and progress.

use super::*;
use crate::support::{Db, assert_mentions};

on_both_stores!(
    tags_find_jobs_in_every_state_and_reach_the_guest,
    filters_combine,
    a_tag_is_matched_whole_and_as_text,
    progress_shows_while_a_job_runs_and_is_bounded,
    a_failure_clears_progress,
);

async fn tags_find_jobs_in_every_state_and_reach_the_guest(db: Db) {
    let server = Server::with_probe(db, "").await;
    let child = json!({"enqueue": {"queue": "probe", "payload": {}, "tags": ["ada"], "delay_ms": 3_600_000}});
    let done = server.enqueue("probe", "?tag=vip&tag=ada&tag=vip", &steps(json!(["job", child]))).await;
    let dead = server.enqueue("probe", "?tag=ada", &fatal("no")).await;
    let running = server.enqueue("probe", "?tag=ada", &held_at("never")).await;
    server.enqueue("probe", "?tag=bob", &json!({})).await;
    let job = server.ended(&done).await;
    assert_eq!((&job["tags"], &job["result"][0]["tags"]), (&json!(["ada", "vip"]), &json!(["ada", "vip"])));
    server.ended(&dead).await;
    server.until_state(&running, "running").await;

    let scheduled = job["result"][1].as_str().unwrap().to_owned();
    assert_eq!(listed(&server, "tag=ada").await.len(), 4);
    for (state, id) in [("done", done), ("dead", dead), ("running", running), ("scheduled", scheduled)] {
        assert_eq!(listed(&server, &format!("tag=ada&state={state}")).await, [id]);
    }
}

async fn filters_combine(db: Db) {
    let server = Server::with_probe(db, "").await;
    server.deploy("other", "probe", "").await;
    let mut jobs = Vec::new();
    for (queue, error) in [("probe", "100% full"), ("probe", "timed out"), ("other", "timed out")] {
        jobs.push(server.ended(&server.enqueue(queue, "?tag=t", &fatal(error)).await).await);
    }
    let second = jobs[1]["created_at"].as_str().unwrap();
    let just_before = time(&jobs[1]["created_at"]) - jiff::SignedDuration::from_micros(1);
    for (query, wanted) in [
        ("error=timed".to_owned(), &[1, 2][..]),
        ("error=%25".to_owned(), &[0]),
        ("error=timed&queue=probe&tag=t".to_owned(), &[1]),
        ("worker=other&state=dead".to_owned(), &[2]),
        (format!("since={second}"), &[1, 2]),
        (format!("until={just_before}&tag=t"), &[0]),
        ("tag=t&state=done".to_owned(), &[]),
    ] {
        assert_eq!(listed(&server, &query).await, Vec::from_iter(wanted.iter().map(|at| id_of(&jobs[*at]))), "{query}");
    }
}

async fn a_tag_is_matched_whole_and_as_text(db: Db) {
    let server = Server::with_probe(db, "").await;
    let tags = ["a", "ab", "A", "a%", "a'\"\\,é"];
    let members = (0..2_500).map(|number| json!({"payload": {}, "tags": [tags[number % 5]], "delay": "1h"}));
    let ids = batch(&server, members.chain(vec![json!({"payload": {}, "tag": "many"}); 2_100])).await;
    for (first, tag) in ["a", "ab", "A", "a%25", "a%27%22%5C%2C%C3%A9"].iter().enumerate() {
        let wanted = Vec::from_iter(ids[..2_500].iter().skip(first).step_by(5).cloned());
        assert!(listed(&server, &format!("tag={tag}")).await == wanted, "{tag}");
    }
    server.until_count("probe", "done", 2_100).await;
    assert!(listed(&server, "tag=many").await == ids[2_500..]);
}

async fn progress_shows_while_a_job_runs_and_is_bounded(db: Db) {
    let server = Server::with_probe(db, "").await;
    let payload = steps(json!([
        {"progress": {"fraction": 0.25, "message": "nul \0 é"}},
        {"await_key": "first"},
        {"progress": {"fraction": 7, "message": "é".repeat(5_000)}},
        {"await_key": "second"},
    ]));
    let id = server.enqueue("probe", "", &payload).await;
    for (gate, fraction, message) in [("first", 0.25, "nul \0 é".to_owned()), ("second", 1.0, "é".repeat(510) + "…")]
    {
        let shown = async || Some(server.job(&id).await["progress"].take()).filter(|it| it["fraction"] == fraction);
        assert_eq!(eventually("the progress shows", shown).await["message"], message);
        server.open_gate(gate).await;
    }
    assert_eq!(outcomes(&server.ended(&id).await), ["done"]);
}

async fn a_failure_clears_progress(db: Db) {
    let server = Server::with_probe(db, "[queues.probe]\nretry = { delay = '1h' }").await;
    let steps = json!([{"progress": {"fraction": 0.5, "message": ""}}, {"await_key": "go"}]);
    let id = server.enqueue("probe", "", &json!({"steps": steps, "then": {"retry": "no"}})).await;
    eventually("the progress shows", async || server.job(&id).await["progress"].is_object().then_some(())).await;
    server.open_gate("go").await;
    assert_eq!(server.until_state(&id, "scheduled").await["progress"], Value::Null);
}

#[tokio::test]
async fn a_bad_label_from_a_guest_is_refused_with_its_cause() {
    let server = Server::with_probe(Db::Sqlite, "").await;
    let tags = Value::from_iter((0..1_000).map(|number| number.to_string()));
    for (option, value, cause) in [
        ("key", json!(""), "`key`"),
        ("unique", json!("x".repeat(513)), "limit of 512"),
        ("tags", json!(["a\nb"]), "control character"),
        ("tags", tags, "32 tags"),
    ] {
        let job =
            server.run("probe", &steps(json!([{"enqueue": {"queue": "probe", "payload": {}, option: value}}]))).await;
        assert_eq!(outcomes(&job), ["fatal"]);
        assert_mentions(&job["error"], &[cause]);
    }
    server.probe(json!([{"enqueue": {"queue": "probe", "payload": {}, "tags": vec!["same"; 100]}}])).await;
}
