//! Driving the guest `probe`, whose payload lists the steps that it performs.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, Reply, eventually};

impl Api {
    /// Has `probe` perform `steps`, and gives their outputs.
    pub async fn probe(&self, steps: Value) -> Value {
        let mut job = self.run("probe", &json!({ "steps": steps })).await;
        assert_eq!(job["state"], "done", "{job}");
        job["result"].take()
    }

    /// The host's words on a step of `probe` that must fail.
    pub async fn probe_failure(&self, step: Value) -> Value {
        let mut output = self.probe(json!([{"try": step}])).await[0].take();
        assert!(output["error"].is_string(), "{step} gave {output}");
        output["error"].take()
    }

    /// Enqueues a job that has `probe` perform `steps`, and gives its id once its guest is running.
    pub async fn under_way(&self, steps: Value) -> String {
        let mut steps: Vec<Value> = serde_json::from_value(steps).unwrap();
        steps.insert(0, json!({"progress": {"fraction": 0, "message": ""}}));
        let id = self.enqueue("probe", "", &json!({ "steps": steps })).await;
        let has_run = |job: &Value| job["progress"].is_object() || job["finished_at"].is_string();
        eventually("the guest is running", async || Some(self.job(&id).await).filter(has_run)).await;
        id
    }

    /// Lets the jobs of `probe` that await the key `gate` go on.
    pub async fn open_gate(&self, gate: &str) {
        let request = self.request(Method::PUT, &format!("/v1/workers/probe/state/{gate}")).body("1");
        assert_eq!(Reply::to(request).await.status, 204);
    }
}
