//! Removes the compiled code of components that no version has any more.

use std::{collections::HashSet, time::Duration};

use tokio::time::sleep;
use wharfie_sandbox::Sandbox;

use crate::definitions::Definitions;

/// Also the age below which code is spared, since its deploy may not have committed yet.
const EVERY: Duration = Duration::from_secs(3600);

pub(super) async fn prune(sandbox: &Sandbox, definitions: &Definitions) {
    loop {
        let catalog = definitions.subscribe().borrow().clone();
        let workers = catalog.namespaces.values().flat_map(|known| known.workers.values());
        let versions = workers.flat_map(|worker| &worker.definition.versions);
        let kept: HashSet<String> = versions.map(|version| version.component.clone()).collect();
        drop(catalog);
        if let Err(error) = sandbox.prune(kept, EVERY).await {
            tracing::warn!("cannot remove unused compiled code: {error}");
        }
        sleep(EVERY).await;
    }
}
