//! What discovery last deployed for each worker, which all nodes share and restarts keep.
//!
//! Comparing a file with this, and not with the active version, is what lets an operator's rollback stand.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wharfie_engine::{Engine, Worker};
use wharfie_model::{
    limits::PAGE_ENTRIES,
    name::{Name, Scope},
    state::Write,
};

use super::{NAME, sources::Content};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub content: Content,
    /// The file or variable that it came from.
    pub source: String,
    /// The folder, unless it came from a variable.
    pub folder: Option<String>,
    /// The node that answers for it. Another takes over only once that one is gone.
    pub node: i64,
}

/// What the store holds at one moment.
pub struct Standing {
    pub placements: BTreeMap<Name, Placement>,
    pub workers: BTreeMap<Name, Arc<Worker>>,
    other_nodes: Vec<i64>,
}

fn scope() -> Scope {
    Scope::of_server(Name::default_namespace(), NAME)
}

impl Standing {
    pub async fn read(engine: &Engine) -> Result<Self> {
        let (scope, mut placements, mut after) = (scope(), BTreeMap::new(), None);
        loop {
            let page = engine.bridges.keys_after(&scope, after.as_deref(), PAGE_ENTRIES).await?;
            for key in page.keys {
                if let Some(entry) = engine.bridges.state(&scope, &key).await? {
                    placements.insert(key.parse()?, serde_json::from_slice(&entry.value)?);
                }
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        // Read second, so that every placement's worker is among them.
        let workers = engine.workers.list(&scope.namespace).await?.into_iter();
        let mut other_nodes = engine.bridges.live_nodes().await?;
        other_nodes.retain(|node| *node != engine.bridges.this_node());
        Ok(Self {
            placements,
            workers: workers.map(|worker| (worker.manifest.name.clone(), worker)).collect(),
            other_nodes,
        })
    }

    pub fn is_anothers(&self, placement: &Placement) -> bool {
        self.other_nodes.contains(&placement.node)
    }
}

pub async fn save(engine: &Engine, worker: &Name, placement: &Placement) -> Result<()> {
    let write = Write::Set { value: serde_json::to_vec(placement)?.into(), expires_in: None };
    Ok(engine.state.write(&scope(), worker, write).await?)
}

pub async fn remove(engine: &Engine, worker: &Name) -> Result<()> {
    Ok(engine.state.write(&scope(), worker, Write::Delete).await?)
}
