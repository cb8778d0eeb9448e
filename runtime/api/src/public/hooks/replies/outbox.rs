//! Bounds the memory in large responses that their callers have yet to read.
//!
//! A response cannot be refused once its effects have committed. So when the budget is spent, it is
//! the next requests that are, and only for the workers that spent it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use parking_lot::Mutex;
use wharfie_engine::Worker;
use wharfie_model::name::Name;

/// A response up to this size is not counted.
const FREE_BYTES: usize = 256 << 10;
const BUDGET_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Outbox(Arc<Unsent>);

#[derive(Default)]
struct Unsent {
    bytes: AtomicUsize,
    /// The namespace and worker of each response.
    owners: Mutex<Vec<(Name, Name)>>,
}

struct Held {
    body: Bytes,
    owner: (Name, Name),
    unsent: Arc<Unsent>,
}

impl Outbox {
    pub(super) fn has_room_for(&self, worker: &Worker) -> bool {
        self.0.bytes.load(Relaxed) < BUDGET_BYTES || !self.0.owners.lock().contains(&owner(worker))
    }

    /// The same bytes, counted until they are dropped.
    pub(super) fn hold(&self, worker: &Worker, body: Bytes) -> Bytes {
        if body.len() <= FREE_BYTES {
            return body;
        }
        self.0.bytes.fetch_add(body.len(), Relaxed);
        self.0.owners.lock().push(owner(worker));
        Bytes::from_owner(Held { body, owner: owner(worker), unsent: self.0.clone() })
    }
}

fn owner(worker: &Worker) -> (Name, Name) {
    (worker.namespace.clone(), worker.manifest.name.clone())
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.unsent.bytes.fetch_sub(self.body.len(), Relaxed);
        let mut owners = self.unsent.owners.lock();
        if let Some(index) = owners.iter().position(|owner| *owner == self.owner) {
            owners.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use wharfie_model::{definition::WorkerDefinition, manifest::Manifest, time::Time};

    use super::*;

    fn worker(name: &str) -> Worker {
        let mut definition = WorkerDefinition::default();
        let (version, _) = definition.deploy("", "", Time(0));
        let manifest = Manifest::parse(&format!("name = '{name}'"), None).unwrap();
        Worker::new(Name::default_namespace(), definition, version, manifest)
    }

    #[test]
    fn a_spent_budget_stops_only_the_worker_that_spent_it_until_its_responses_are_sent() {
        let (outbox, large, other) = (Outbox::default(), worker("large"), worker("other"));
        let body = Bytes::from(vec![0; BUDGET_BYTES / 64]);
        let mut unsent = Vec::from_iter((0..64).map(|_| outbox.hold(&large, body.clone())));
        assert_eq!((outbox.has_room_for(&large), outbox.has_room_for(&other)), (false, true));
        unsent.pop();
        assert!(outbox.has_room_for(&large));
    }
}
