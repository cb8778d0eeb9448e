//! Keeps compiled code in step with the versions: on disk for active ones, in memory for busy ones, and
//! nowhere for those that are gone.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::time::sleep;
use wharfie_sandbox::Sandbox;

use crate::{
    catalog::{Catalog, Namespace},
    definitions::Definitions,
    dispatch::Dispatch,
    programs::Programs,
};

/// Also the age below which code is spared, since its deploy may not have committed yet.
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
const DROP_IDLE_EVERY: Duration = Duration::from_secs(300);

pub(super) async fn run(sandbox: &Sandbox, definitions: &Definitions, programs: &Programs, dispatch: &Dispatch) {
    let drop_idle = async {
        loop {
            sleep(DROP_IDLE_EVERY).await;
            programs.drop_idle();
        }
    };
    tokio::join!(
        prune(sandbox, definitions),
        warm(definitions, programs, dispatch),
        discard(definitions, programs),
        drop_idle
    );
}

async fn prune(sandbox: &Sandbox, definitions: &Definitions) {
    loop {
        let kept = definitions.catalog().namespaces.values().flat_map(|known| components(known)).collect();
        if let Err(error) = sandbox.prune(kept, PRUNE_EVERY).await {
            tracing::warn!("cannot remove unused compiled code: {error}");
        }
        sleep(PRUNE_EVERY).await;
    }
}

/// Compiles what was deployed through other nodes.
async fn warm(definitions: &Definitions, programs: &Programs, dispatch: &Dispatch) {
    let (mut catalogs, mut before) = (definitions.subscribe(), Arc::<Catalog>::default());
    loop {
        let catalog = catalogs.borrow_and_update().clone();
        for (namespace, known) in &catalog.namespaces {
            let earlier = before.namespaces.get(namespace);
            if earlier.is_some_and(|earlier| Arc::ptr_eq(earlier, known)) {
                continue;
            }
            for (name, worker) in &known.workers {
                let is_known = earlier.and_then(|it| it.workers.get(name)).is_some_and(|it| Arc::ptr_eq(it, worker));
                if !is_known
                    && dispatch.check_runs(worker).is_ok()
                    && let Err(error) = programs.warm(&worker.version.component).await
                {
                    tracing::error!(%namespace, worker = %name, "cannot compile the worker: {error}");
                }
            }
        }
        before = catalog;
        if catalogs.changed().await.is_err() {
            return;
        }
    }
}

/// A tenant's code goes with its versions, or deploying and deleting would fill the disk.
async fn discard(definitions: &Definitions, programs: &Programs) {
    let mut catalogs = definitions.subscribe();
    let mut before = catalogs.borrow_and_update().clone();
    while catalogs.changed().await.is_ok() {
        let catalog = catalogs.borrow_and_update().clone();
        for (name, earlier) in before.namespaces.iter().chain(&before.leaving) {
            let now = catalog.any(name);
            if earlier.tenant.is_some() && now.is_none_or(|now| !Arc::ptr_eq(now, earlier)) {
                for digest in &components(earlier) - &now.map(|now| components(now)).unwrap_or_default() {
                    programs.discard(&digest).await;
                }
            }
        }
        before = catalog;
    }
}

fn components(known: &Namespace) -> HashSet<String> {
    known.versions().map(|version| version.component.clone()).collect()
}
