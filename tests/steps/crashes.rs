//! A node that is killed in mid-flow.

use rustix::process::Signal;
use serde_json::json;

use super::{deploy, number, put, result, site, until_at_gate};
use crate::support::{Db, eventually};

on_both_stores!(killed_between_any_two_steps_a_flow_commits_everything_once);

async fn killed_between_any_two_steps_a_flow_commits_everything_once(db: Db) {
    const STEPS: usize = 3;
    let site = site(db).await;
    let server = site.start(&[]).await;
    deploy(&server, "").await;

    // One flow stops in each gap, so that a single kill falls between any two steps.
    let mut ids = Vec::new();
    for gap in 0..=STEPS {
        let mut script = Vec::new();
        for place in 0..=STEPS {
            script.extend([json!({"add": format!("{gap}-before-{place}")}), json!({"enqueue": "effects"})]);
            script.extend((place == gap).then(|| json!({"gate": "restarted"})));
            let body = json!([{"increment": format!("{gap}-in-{place}")}, {"enqueue": "effects"}]);
            script.extend((place < STEPS).then(|| json!({"step": [format!("step-{place}"), body]})));
        }
        ids.push(server.enqueue("flows", "", &script.into()).await);
    }
    for (gap, id) in ids.iter().enumerate() {
        until_at_gate(&server, id, "restarted").await;
        if let Some(last) = gap.checked_sub(1) {
            let has_committed = async || (number(&server, &format!("{gap}-in-{last}")).await == 1).then_some(());
            eventually("a finished step commits while its run goes on", has_committed).await;
        }
        assert_eq!(number(&server, &format!("{gap}-before-{gap}")).await, 0);
    }
    server.stop(Signal::KILL).await;

    let server = site.start(&[]).await;
    put(&server, "restarted", 1).await;
    for (gap, id) in ids.iter().enumerate() {
        for step in result(&server, id).await.as_array().unwrap().iter().filter(|output| output.is_array()) {
            assert_eq!(step[0], 1);
            assert_eq!(server.job(step[1].as_str().unwrap()).await["queue"], "effects");
        }
        for place in 0..=STEPS {
            assert_eq!(number(&server, &format!("{gap}-before-{place}")).await, 1);
            assert_eq!(number(&server, &format!("{gap}-in-{place}")).await, i64::from(place < STEPS));
        }
    }
    assert_eq!(server.drained("effects").await["done"], ids.len() * (2 * STEPS + 1));
}
