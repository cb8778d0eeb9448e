//! Polling for tasks, and updating them.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Client, Result};
use crate::conductor::shapes::{Task, TaskLog, TaskResult};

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
        self.list(&["tasks", "poll", "batch", &poll.task_type], &query).await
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

    /// What a task has logged.
    pub async fn task_logs(&self, id: &str) -> Result<Vec<TaskLog>> {
        self.list(&["tasks", id, "log"], &[]).await
    }

    /// How many tasks of a type wait to be polled.
    pub async fn queue_size(&self, task_type: &str, domain: Option<&str>) -> Result<u64> {
        self.get(&["tasks", "queue", "size"], &[("taskType", Some(task_type)), ("domain", domain)]).await
    }

    /// An array, which a server may leave out if it is empty.
    async fn list<T: DeserializeOwned>(&self, path: &[&str], query: super::Query<'_>) -> Result<Vec<T>> {
        let body = self.call(Method::GET, path, query, Bytes::new()).await?;
        if body.is_empty() { Ok(Vec::new()) } else { self.read(&body) }
    }
}
