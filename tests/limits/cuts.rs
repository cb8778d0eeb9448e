//! What is kept only in part.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    rig::{Rig, taken},
    trial::{Trial, cut},
};
use crate::support::{Api, eventually, guests::tiny, text};

pub fn trials() -> Vec<Trial> {
    vec![
        // `brink` logs whole lines of 1 KiB, and each costs a little more.
        cut("An attempt's log", async |rig, n| {
            let job = ended(rig, "log", n.next_multiple_of(1024), "").await;
            let lines = job["attempts"][0]["logs"].as_array().unwrap().iter().map(|line| text(&line["message"]));
            lines.filter(|line| line.starts_with('x')).map(|line| line.len()).sum()
        })
        .within(4 << 10),
        cut("An error", async |rig, n| text(&ended(rig, "error", n, "").await["error"]).len()),
        cut("A progress message", async |rig, n| {
            let id = rig.give("progress", n, "").await;
            let shown = async || rig.job(&id).await["progress"]["message"].as_str().map(str::len);
            let length = eventually("its progress shows", shown).await;
            rig.send(Method::POST, &format!("/v1/jobs/{id}/cancel")).await.json(200);
            length
        }),
        cut("Attempts in a job's history", async |rig, n| {
            let job = ended(rig, "attempts", n, "?attempts=1000").await;
            assert_eq!(job["attempt_count"], n);
            job["attempts"].as_array().unwrap().len()
        }),
        cut("A payload or result in a listing", async |rig, n| {
            taken(rig.bytes(&format!("/v1/queues/sink/jobs?tag=size-{n}"), n)).await.unwrap();
            rig.all_jobs(&format!("tag=size-{n}")).await[0]["payload"].as_str().map_or(0, str::len)
        }),
        cut("Dead letters that are grouped by error", async |rig, n| {
            examined(&rig.tenant(&format!("dead-{n}")).await, 1, n).await
        })
        .costly(),
        cut("Queues whose dead letters are grouped", async |rig, n| {
            examined(&rig.tenant(&format!("queues-{n}")).await, n, 1).await
        })
        .costly(),
    ]
}

async fn ended(rig: &Rig, thing: &str, amount: usize, query: &str) -> Value {
    rig.ended(&rig.give(thing, amount, query).await).await
}

/// How many dead letters are grouped, of so many in `each` of so many `queues`.
async fn examined(tenant: &Api, queues: usize, each: usize) -> usize {
    let names = Vec::from_iter((0..queues).map(|number| format!("q{number}")));
    let sections = String::from_iter(names.iter().map(|name| format!("[queues.{name}]\nretry.attempts = 1\n")));
    tenant.upload("failing", tiny("failing", ""), &sections).await.json(201);
    for name in &names {
        tenant.enqueue_all(name, vec![json!(1); each]).await;
        tenant.drained(name).await;
    }
    serde_json::from_value(tenant.get("/v1/jobs/errors").await["examined"].take()).unwrap()
}
