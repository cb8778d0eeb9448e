//! Polling for tasks, and updating them.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use serde_json::value::RawValue;

use super::{Client, Result};
use crate::conductor::shapes::{Task, TaskResult};

/// Which tasks to poll for, and as whom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Poll {
    /// Their type.
    pub task_type: String,
    /// Their domain.
    pub domain: Option<String>,
    /// Who polls.
    pub worker_id: String,
}

impl Client {
    /// Takes up to `count` tasks, waiting at most `wait` for them. Each is left as the JSON of a
    /// [`Task`], so that one that cannot be read does not lose the others.
    pub async fn poll(&self, poll: &Poll, count: usize, wait: Duration) -> Result<Vec<Box<RawValue>>> {
        let (count, wait) = (count.to_string(), wait.as_millis().to_string());
        let query = [
            ("workerid", Some(&*poll.worker_id)),
            ("domain", poll.domain.as_deref()),
            ("count", Some(&*count)),
            ("timeout", Some(&*wait)),
        ];
        let body = self.call(Method::GET, &["tasks", "poll", "batch", &poll.task_type], &query, Bytes::new()).await?;
        // A server may leave an empty array out.
        if body.is_empty() { Ok(Vec::new()) } else { self.read(&body) }
    }

    /// Ends a task, hands it back, or extends its lease.
    pub async fn update_task(&self, result: &TaskResult) -> Result<()> {
        let body = self.send(Method::POST, &["tasks"], result).await?;
        // A proxy's sign-in page is a success too.
        if body.is_empty() || String::from_utf8_lossy(&body).contains(&result.task_id) {
            return Ok(());
        }
        Err(self.nonsense(&body, "expected the task's id"))
    }

    /// One task.
    pub async fn task(&self, id: &str) -> Result<Task> {
        self.get(&["tasks", id], &[]).await
    }
}
