//! The nodes that use a store: joining, showing signs of life, and leaving.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wharfie_model::{id::NODE_NUMBERS, name::Name, time::Time};

use crate::{
    Result, Store, StoreError,
    rows::{from_json, to_json},
    sql::{Batch, Link, Statement, only},
};

/// A node that has been silent for this long counts as lost.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);

/// What a node says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeProfile {
    /// The name of its machine.
    pub host: String,
    /// The address that its API listens on.
    pub listen: String,
    /// Its release of Wharfie.
    pub release: String,
    /// The workers that it runs, or nothing if it runs them all.
    pub workers: Option<Vec<Name>>,
}

/// A node that is running, or was lost recently.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// A number that no other start of a node has had.
    pub id: i64,
    /// What it says about itself.
    pub profile: NodeProfile,
    /// When it started.
    pub started_at: Time,
    /// When it last gave a sign of life.
    pub seen_at: Time,
    /// Whether that was recent.
    pub is_up: bool,
}

impl Node {
    /// Whether it is up, and has been left `worker` to run.
    pub fn runs(&self, worker: &Name) -> bool {
        self.is_up && self.profile.workers.as_ref().is_none_or(|only| only.contains(worker))
    }
}

/// This node's place in the store.
pub(crate) struct Membership {
    pub installation: i64,
    pub id: i64,
    /// The rows of `counts` that it writes, so that nodes do not wait on each other for them.
    pub lane: i64,
    pub id_floor: i64,
    started_at: Time,
    profile: NodeProfile,
}

impl Membership {
    /// Picks an id and a lane that no other node has, inside a transaction.
    pub async fn join(link: &mut dyn Link, profile: NodeProfile, now: Time) -> Result<Self> {
        let row =
            only(link.fetch(Statement::new("SELECT id, last_node, id_floor FROM installation FOR_UPDATE")).await?)?;
        let (installation, last_node, deleted_floor): (i64, i64, i64) = (row.next()?, row.next()?, row.next()?);
        let last_job: Option<i64> =
            only(link.fetch(Statement::new("SELECT (SELECT id FROM jobs ORDER BY id DESC LIMIT 1)")).await?)?.next()?;
        let others = link.fetch(Statement::new("SELECT id, lane FROM nodes")).await?;
        let others: Vec<(i64, i64)> = others.iter().map(|row| Ok((row.next()?, row.next()?))).collect::<Result<_>>()?;

        let is_free = |id: &i64| others.iter().all(|(other, _)| other % NODE_NUMBERS != id % NODE_NUMBERS);
        let id = (last_node + 1..=last_node + NODE_NUMBERS).find(is_free);
        let lane = (0..NODE_NUMBERS).find(|lane| others.iter().all(|(_, taken)| taken != lane));
        let (Some(id), Some(lane)) = (id, lane) else {
            return Err(StoreError::Rejected(format!(
                "it already has {NODE_NUMBERS} nodes, which is the limit; stop one first"
            )));
        };
        let id_floor = deleted_floor.max(last_job.unwrap_or(0));
        let node = Self { installation, id, lane, id_floor, started_at: now, profile };
        link.fetch(Statement::new("UPDATE installation SET last_node = $1").bind(id)).await?;
        link.fetch(node.sign_of_life(now)).await?;
        Ok(node)
    }

    pub fn sign_of_life(&self, now: Time) -> Statement<'static> {
        Batch::of([self])
            .column("id", |node| node.id)
            .column("lane", |node| node.lane)
            .column("started_at", |node| node.started_at)
            .column("seen_at", |_| now)
            .column("profile", |node| to_json(&node.profile))
            .upsert_into("nodes", 1)
    }

    pub fn leave(&self) -> Statement<'static> {
        Statement::new("DELETE FROM nodes WHERE id = $1").bind(self.id)
    }
}

impl Store {
    /// This node's id.
    pub fn node_id(&self) -> i64 {
        self.context.node.id
    }

    /// The nodes, oldest first.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let now = self.now();
        let rows = self
            .backend
            .fetch(Statement::new("SELECT id, started_at, seen_at, profile FROM nodes ORDER BY id"))
            .await?;
        let nodes = rows.iter().map(|row| {
            let (id, started_at, seen_at) = (row.next()?, Time(row.next()?), Time(row.next()?));
            let seen_at = if id == self.node_id() { now } else { seen_at };
            Ok(Node { id, profile: from_json(row.next()?)?, started_at, seen_at, is_up: now.since(seen_at) < SILENCE })
        });
        nodes.collect()
    }
}
