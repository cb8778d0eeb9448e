//! Enqueueing jobs through the API, and waiting for what becomes of them.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Api, eventually, pause_since};

impl Api {
    /// Enqueues a job and gives its id. `query` is empty or starts with `?`.
    pub async fn enqueue(&self, queue: &str, query: &str, payload: &Value) -> String {
        self.post(&format!("/v1/queues/{queue}/jobs{query}"), payload).await.json(202)["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Enqueues a batch and gives its ids.
    pub async fn enqueue_all(&self, queue: &str, payloads: impl IntoIterator<Item = Value>) -> Vec<String> {
        let members = payloads.into_iter().map(|payload| json!({ "payload": payload })).collect();
        serde_json::from_value(
            self.post(&format!("/v1/queues/{queue}/jobs/batch"), &members).await.json(202)["ids"].take(),
        )
        .unwrap()
    }

    /// Enqueues a job and gives it once it has ended.
    pub async fn run(&self, queue: &str, payload: &Value) -> Value {
        self.post(&format!("/v1/queues/{queue}/jobs?wait=2m"), payload).await.json(200)
    }

    pub async fn job(&self, id: &str) -> Value {
        self.get(&format!("/v1/jobs/{id}")).await
    }

    /// A job, once it has ended.
    pub async fn ended(&self, id: &str) -> Value {
        let job = self.get(&format!("/v1/jobs/{id}?wait=2m")).await;
        assert!(job["finished_at"].is_string(), "{job}");
        job
    }

    /// A job, once it is in `state`.
    pub async fn until_state(&self, id: &str, state: &str) -> Value {
        eventually(&format!("{id} is {state}"), async || Some(self.job(id).await).filter(|job| job["state"] == state))
            .await
    }

    /// Every job that a listing with `query` gives, page after page.
    pub async fn all_jobs(&self, query: &str) -> Vec<Value> {
        let (mut jobs, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("/v1/jobs?limit=1000&{query}{cursor}")).await;
            jobs.append(page["jobs"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { return jobs };
            cursor = format!("&cursor={next}");
        }
    }

    pub async fn count(&self, queue: &str, state: &str) -> u64 {
        self.get(&format!("/v1/queues/{queue}")).await["counts"][state].as_u64().unwrap()
    }

    pub async fn until_count(&self, queue: &str, state: &str, wanted: u64) {
        let what = format!("{queue} has {wanted} {state}");
        eventually(&what, async || (self.count(queue, state).await == wanted).then_some(())).await;
    }

    /// Waits until a queue has no unfinished job, and gives its counts.
    pub async fn drained(&self, queue: &str) -> Value {
        let is_drained = |counts: &Value| {
            ["scheduled", "blocked", "ready", "running", "waiting"].iter().all(|state| counts[state] == 0)
        };
        let (what, began, mut finished) = (format!("{queue} is drained"), Instant::now(), None);
        // The time limit starts again whenever a job has ended.
        loop {
            let counts = eventually(&what, async || {
                let counts = self.get(&format!("/v1/queues/{queue}")).await["counts"].take();
                let now = ["done", "dead", "cancelled", "expired"].map(|state| counts[state].as_u64());
                (finished.replace(now) != Some(now) || is_drained(&counts)).then_some(counts)
            });
            let counts = counts.await;
            if is_drained(&counts) {
                return counts;
            }
            pause_since(began).await;
        }
    }
}
