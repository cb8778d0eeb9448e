//! Gathers what it takes to say why jobs are waiting.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use wharfie_model::{
    hindrance::{Consumer, Head, Hindrance, Surroundings},
    id::QueueId,
    job::JobState,
    life::{Fate, Standing},
    mark::Subject,
    name::Name,
};
use wharfie_store::Node;

use super::Jobs;
use crate::{Result, catalog::Queue, folders};

impl Jobs {
    /// What each job waits for, if it is unfinished.
    pub(super) async fn explain(&self, jobs: &[(&Arc<Queue>, &Fate)]) -> Result<Vec<Option<Hindrance>>> {
        let in_state = |state: JobState| {
            jobs.iter()
                .filter_map(move |(queue, fate)| Some((*queue, fate.standing().filter(|job| job.state == state)?)))
        };
        let heads = self.heads(&Vec::from_iter(in_state(JobState::Blocked).map(|(_, job)| job))).await?;
        let ready: HashMap<QueueId, &Queue> =
            in_state(JobState::Ready).map(|(queue, _)| (queue.id(), &**queue)).collect();
        let (mut surroundings, mut ceilings) = (HashMap::default(), HashMap::default());
        if !ready.is_empty() {
            let (counts, nodes) =
                (self.store.counts(&Vec::from_iter(ready.keys().copied())).await?, self.store.nodes().await?);
            for (id, queue) in ready {
                let mut around = self.surroundings(queue, counts[&id][&JobState::Running], &nodes);
                if let Some((stall, _)) = self.store.stall(id).await? {
                    around.consumer = Consumer::Stalled(stall);
                }
                surroundings.insert(id, around);
                if queue.guest().is_some() && !ceilings.contains_key(&queue.namespace) {
                    ceilings.insert(&queue.namespace, self.ceiling_in_use(&queue.namespace, &nodes).await?);
                }
            }
        }
        let hindrances = jobs.iter().map(|(queue, fate)| {
            let job = fate.standing()?;
            let head = job.keys.line(job.queue).and_then(|line| heads.get(&line).copied());
            let hindrance = Hindrance::of(job, surroundings.get(&job.queue).unwrap_or(&queue.surroundings()), head);
            Some(match ceilings.get(&queue.namespace).filter(|_| queue.guest().is_some()) {
                Some(Some(ceiling)) => hindrance.at_ceiling(*ceiling),
                _ => hindrance,
            })
        });
        Ok(hindrances.collect())
    }

    /// A tenant's ceiling on attempts, if it runs that many. Of other nodes, only their jobs are known.
    async fn ceiling_in_use(&self, namespace: &Name, nodes: &[Node]) -> Result<Option<u32>> {
        let known = self.definitions.known(namespace)?;
        let Some(ceiling) = known.tenant.as_ref().map(|tenant| tenant.ceilings.concurrency) else { return Ok(None) };
        let (is_full_here, up) = (self.dispatch.is_at_ceiling(namespace), || nodes.iter().filter(|node| node.is_up));
        if is_full_here || up().count() < 2 {
            return Ok(is_full_here.then_some(ceiling));
        }
        let runs_any = |only: &Vec<Name>| only.iter().any(|name| known.workers.contains_key(name));
        let runners = up().filter(|node| node.profile.workers.as_ref().is_none_or(runs_any)).count() as u64;
        let queues = known.queues.values().filter(|queue| queue.guest().is_some()).map(|queue| queue.id());
        let counts = self.store.counts(&Vec::from_iter(queues)).await?;
        let running: u64 = counts.values().map(|counts| counts[&JobState::Running]).sum();
        Ok((running >= runners * u64::from(ceiling)).then_some(ceiling))
    }

    async fn heads(&self, blocked: &[&Standing]) -> Result<HashMap<Subject, Head>> {
        if blocked.is_empty() {
            return Ok(HashMap::default());
        }
        let subjects: BTreeSet<Subject> = blocked.iter().filter_map(|job| job.keys.line(job.queue)).collect();
        let lines = self.store.lines(&Vec::from_iter(&subjects)).await?;
        let heads = self.store.summaries(&Vec::from_iter(lines.values().filter_map(|line| line.head))).await?;
        let heads = heads.into_iter().filter_map(|head| {
            Some((
                head.job.keys.line(head.job.queue)?,
                Head { id: head.job.id, has_ended: head.fate.state().is_finished() },
            ))
        });
        Ok(heads.collect())
    }

    fn surroundings<'q>(&self, queue: &'q Queue, running: u64, nodes: &[Node]) -> Surroundings<'q> {
        let mut surroundings = queue.surroundings();
        let mut limit = queue.policy.shared_limit().map(u64::from);
        if let Some(worker) = queue.guest() {
            let name = &worker.manifest.name;

            let runners = nodes.iter().filter(|node| node.runs(name)).count() as u64;
            limit = limit.or(Some(runners * u64::from(queue.policy.concurrency)));
            if runners == 0 {
                surroundings.consumer = Consumer::Absent(format!(
                    "no node that is up runs worker \"{name}\"; start one, or add it to a node's --only-workers"
                ));
            } else if let Some(cause) =
                folders::granted(&self.mounts, &worker.manifest).err().filter(|_| nodes.len() == 1)
            {
                surroundings.consumer = Consumer::Absent(format!("worker \"{name}\" cannot run: {cause}"));
            } else if let Some(cause) = self.programs.trouble_with(&worker.namespace, &worker.version.component) {
                surroundings.consumer = Consumer::Absent(format!("worker \"{name}\" is not loaded: {cause}"));
            }
        }
        Surroundings { is_full: limit.is_some_and(|limit| running >= limit), ..surroundings }
    }
}
