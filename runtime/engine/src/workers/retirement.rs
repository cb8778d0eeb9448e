//! Deleting a worker that is no longer wanted, as long as nothing is lost with it.

use wharfie_model::name::{Name, Scope};

use crate::{Error, Result, Workers};

impl Workers {
    /// Like [`Self::delete`], but refuses while the worker has anything that deploying it again would not bring back.
    pub async fn retire(&self, namespace: &Name, name: &Name) -> Result<()> {
        let known = self.definitions.current(namespace).await?;
        let worker = known.worker(name)?;
        let queues = Vec::from_iter(worker.manifest.queues.keys().filter_map(|queue| known.queues.get(queue)));
        let counts = self.store.counts(&Vec::from_iter(queues.iter().map(|queue| queue.id()))).await?;
        let mut counts = counts.into_values().flatten();
        let scope = Scope { namespace: namespace.clone(), worker: name.clone(), connection: None };
        // Jobs come first: once they have ended, what they wrote is in the state.
        let held = if counts.any(|(state, count)| !state.is_finished() && count > 0) {
            "unfinished jobs"
        } else if !self.store.state_keys(&scope, "", None, 1).await?.keys.is_empty() {
            "state"
        } else if known.connections.values().any(|connection| connection.definition.worker == *name) {
            "connections"
        } else if !worker.definition.config.is_empty()
            || !worker.definition.upstream_urls.is_empty()
            || queues.iter().any(|queue| queue.definition.overrides.is_some() || queue.definition.is_paused)
        {
            "an operator's settings"
        } else {
            return self.delete(namespace, name, false).await;
        };
        Err(Error::Conflict(format!("it has {held}")))
    }
}
