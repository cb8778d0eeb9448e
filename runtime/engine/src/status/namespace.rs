//! What is wrong inside one namespace. Its own tokens may read all of it, so none of it tells of a node.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use wharfie_model::{
    id::QueueId,
    limits::show_bytes,
    name::Name,
    namespace::{Ceilings, Status},
    quota::Held,
    secret::SecretValues,
    status::{
        Finding, Kind,
        Severity::{Critical, Info, Warning},
    },
    time::{Period, Time},
};
use wharfie_store::Node;

use crate::{Connection, Hold, Queue, Worker, catalog::Namespace};

/// A quota is nearly reached from this percentage on.
const NEARLY: u64 = 80;

/// What the store has said, for all namespaces at once.
pub(super) struct Facts<'a> {
    pub now: Time,
    pub late_after: Duration,
    pub oldest_ready: HashMap<QueueId, Time>,
    pub dead: HashMap<QueueId, u64>,
    pub held: BTreeMap<Name, Held>,
    pub nodes: &'a [Node],
}

impl Facts<'_> {
    pub fn findings_in(&self, name: &Name, known: &Namespace, secrets: &SecretValues) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(tenant) = &known.tenant {
            if tenant.status == Status::Suspended {
                let detail = "it is suspended, so it takes no new work and nothing of it starts";
                let remedy = format!("the operator can run `wharfie namespaces resume {name}`");
                return vec![Finding::new(Warning, Kind::Namespace, detail, remedy).about(name)];
            }
            let held = self.held.get(name).copied().unwrap_or_default();
            findings.extend(quotas(name, &tenant.ceilings, held, known.workers.len()));
        }
        let mut missing = BTreeMap::<&Name, Vec<&str>>::new();
        for (name, worker) in &known.workers {
            findings.extend(self.of_worker(worker).map(|finding| finding.about(name)));
            for secret in worker.shared_secrets().filter(|secret| !secrets.contains_key(*secret)) {
                missing.entry(secret).or_default().push(name);
            }
        }
        findings.extend(missing.into_iter().map(|(secret, workers)| {
            let detail = format!("it is not set, and these workers need it: {}", workers.join(", "));
            Finding::new(Critical, Kind::Secret, detail, format!("run `wharfie secrets set {secret}`")).about(secret)
        }));
        for connection in known.connections.values().filter(|connection| connection.definition.is_enabled) {
            let found = known.workers.get(&connection.definition.worker).and_then(|it| of_connection(connection, it));
            findings.extend(found.map(|finding| finding.about(&connection.name)));
        }
        for (name, queue) in &known.queues {
            findings.extend(
                [self.lateness(queue), self.dead_letters(queue)].into_iter().flatten().map(|it| it.about(name)),
            );
        }
        findings
    }

    fn of_worker(&self, worker: &Worker) -> Option<Finding> {
        if let Some(Hold::Barred(cause)) = &worker.hold {
            let remedy = "deploy a version within the namespace's ceilings, or have the operator raise them";
            return Some(Finding::new(Critical, Kind::Worker, format!("it may not run: {cause}"), remedy));
        }

        let remedy = "the operator can start a node that does, or add it to one's --only-workers";
        (!self.nodes.iter().any(|node| node.runs(&worker.manifest.name)))
            .then(|| Finding::new(Critical, Kind::Worker, "no node that is up runs it", remedy))
    }

    fn lateness(&self, queue: &Queue) -> Option<Finding> {
        let (name, waited) = (&queue.name, self.now.since(*self.oldest_ready.get(&queue.id())?));
        let detail = format!("its oldest ready job has waited {}", Period::seconds(waited.as_secs()));
        if queue.definition.is_paused {
            let remedy = format!("run `wharfie queues resume {name}` when it should go on");
            return Some(Finding::new(Info, Kind::Queue, format!("it is paused, and {detail}"), remedy));
        }
        let remedy = match queue.worker {
            Some(_) => "if it is only slow, raise its `concurrency` or `rate`",
            None => "no worker consumes it, so check that outside workers take its leases",
        };
        let remedy = format!("{remedy}; `wharfie jobs list --queue {name} --state ready` tells what its jobs wait for");
        (waited >= self.late_after).then(|| Finding::new(Warning, Kind::Queue, detail, remedy))
    }

    fn dead_letters(&self, queue: &Queue) -> Option<Finding> {
        let (name, count) = (&queue.name, self.dead.get(&queue.id())?);
        let detail = format!("it has {count} dead letter{}", if *count == 1 { "" } else { "s" });
        let remedy = format!("see why with `wharfie jobs list --queue {name} --state dead`, then retry or delete them");
        Some(Finding::new(Warning, Kind::DeadLetters, detail, remedy))
    }
}

fn of_connection(Connection { name, definition, .. }: &Connection, worker: &Worker) -> Option<Finding> {
    let (detail, remedy) = if let Some((upstream, cause)) = definition.lacks_consent.first_key_value() {
        let remedy = format!("give its customer the link from `wharfie connections authorize {name}`");
        (format!("its jobs wait for a consent to upstream \"{upstream}\": {cause}"), remedy)
    } else {
        let secret = worker.manifest.connections.secrets.iter().find(|it| !definition.secrets.contains_key(*it))?;
        (
            format!("it lacks its own secret \"{secret}\""),
            format!("run `wharfie connections secrets set {name} {secret}`"),
        )
    };
    Some(Finding::new(Warning, Kind::Connection, detail, remedy))
}

fn quotas(namespace: &Name, ceilings: &Ceilings, held: Held, workers: usize) -> impl Iterator<Item = Finding> {
    let count: fn(u64) -> String = |it| it.to_string();
    let size: fn(u64) -> String = |it| show_bytes(it as usize);
    let all = [
        ("backlog", held.backlog, ceilings.backlog, count, Critical, "let jobs end or cancel some"),
        ("storage", held.storage, ceilings.storage.0 as u64, size, Critical, "delete jobs, state or blobs"),
        // That refuses no work, only one more worker.
        ("workers", workers as u64, ceilings.workers.into(), count, Info, "delete a worker"),
    ];
    all.into_iter().filter_map(move |(name, used, most, show, if_reached, remedy)| {
        let severity = if used >= most { if_reached } else { if_reached.max(Warning) };
        let detail = format!("the namespace is at {} of its ceiling of {}", show(used), show(most));
        let remedy = format!("{remedy}, or have the operator run `wharfie namespaces set {namespace} --{name} …`");
        let is_near = used > 0 && u128::from(used) * 100 >= u128::from(most) * u128::from(NEARLY);
        is_near.then(|| Finding::new(severity, Kind::Quota, detail, remedy).about(name))
    })
}
