//! Clients that keep enqueueing to the `counter` example, and the check that nothing was lost.

use std::{cell::RefCell, collections::HashSet, time::Duration};

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Reply, Server, eventually};

const COUNTERS: usize = 16;

/// The ids of the jobs that have been accepted so far.
#[derive(Default)]
pub struct Accepted(RefCell<Vec<String>>);

impl Accepted {
    pub fn so_far(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    pub async fn until_more(&self, more: usize) {
        let wanted = self.0.borrow().len() + more;
        eventually("more jobs are accepted", async || (self.0.borrow().len() >= wanted).then_some(())).await;
    }
}

/// Enqueues from four clients for each server until `during` ends, and gives the ids that were
/// accepted. Each client waits a little for its jobs, which bounds the backlog.
pub async fn count_up(servers: &[&Server], during: impl AsyncFnOnce(&Accepted)) -> Vec<String> {
    let accepted = Accepted::default();
    let client = async |client: usize| {
        let (server, sends_batches) = (servers[client / 4], client.is_multiple_of(4));
        for turn in client.. {
            let payload = |offset: usize| json!({"counter": format!("c{}", (turn + offset) % COUNTERS)});
            let request = if sends_batches {
                let members = Value::from_iter((0..20).map(|offset| json!({"payload": payload(offset)})));
                server.request(Method::POST, "/v1/queues/counter/jobs/batch").json(&members)
            } else {
                server.request(Method::POST, "/v1/queues/counter/jobs?wait=100ms").json(&payload(0))
            };
            match Reply::if_any(request).await {
                Ok(reply) if reply.status < 300 => {
                    let body = reply.json(reply.status);
                    let ids = body["ids"].as_array().cloned().unwrap_or_else(|| vec![body["id"].clone()]);
                    accepted.0.borrow_mut().extend(ids.iter().map(|id| id.as_str().unwrap().to_owned()));
                    if sends_batches {
                        let last = format!("/v1/jobs/{}?wait=2s", ids[ids.len() - 1].as_str().unwrap());
                        _ = Reply::if_any(server.request(Method::GET, &last)).await;
                    }
                }
                Ok(reply) => reply.assert_problem(503, &["database"]),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    tokio::select! {
        () = during(&accepted) => {}
        _ = join_all((0..4 * servers.len()).map(client)) => {}
    }
    accepted.0.into_inner()
}

/// Asserts that every accepted job is done, and that each counter counted each of its jobs once.
/// A job whose answer was lost may exist too, and then counts like any other.
pub async fn assert_exact(server: &Server, accepted: &[String]) {
    let counts = server.drained("counter").await;
    let jobs = server.all_jobs("queue=counter").await;
    assert_eq!(counts["done"], jobs.len(), "{counts}");
    let done: HashSet<&str> =
        jobs.iter().filter(|job| job["state"] == "done").map(|job| job["id"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(accepted.iter().filter(|id| !done.contains(id.as_str()))), Vec::<&String>::new());
    assert!(accepted.len() >= 100, "only {} jobs were accepted", accepted.len());

    for counter in (0..COUNTERS).map(|number| format!("c{number}")) {
        let own = jobs.iter().filter(|job| job["payload"]["counter"] == counter);
        let mut values = Vec::from_iter(own.map(|job| job["result"]["value"].as_u64().unwrap()));
        values.sort_unstable();
        assert_eq!(server.state("counter", &counter).await, Some(json!(values.len())));
        assert!(values.iter().copied().eq(1..=values.len() as u64), "{counter}: {values:?}");
    }
}
