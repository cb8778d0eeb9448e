//! Moving guests' answers from the outbox into their zones, in order within each zone.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};
use wharfie_engine::{Error, Queue, Strand};
use wharfie_model::{change::Change, id::JobId, job::Job, life::Event, manifest::SENDER_HEADER, quoted};

use super::{Binding, Jammed, MOVE_JOBS, POLL, bindings, one_move, part, ready_in};
use crate::dropzone::zones::{Failure, Label, Payload, Result, ZONE_HEADER, Zones, size_of_text};

pub const QUEUE: &str = "dropzone.outbox";
/// How soon a full zone is tried again.
const RETRY: Duration = Duration::from_millis(200);

/// From here on, the workers that answer into a full zone are given no more payloads.
const MOST_WAITING: usize = 500;

pub async fn run(zones: Arc<Zones>, served: Vec<Binding>, jammed: Jammed) {
    let part = part(&zones.engine, "outbox");
    loop {
        let began = Instant::now();
        let mut pass = Pass::new(&zones, &served);
        let queue = match pass.run().await {
            Ok(queue) => queue,
            Err(Failure::Stale) => continue,
            Err(failure) => {
                part.report(Some(failure.to_string()));
                sleep(POLL).await;
                continue;
            }
        };
        *jammed.lock() = pass.full.keys().filter(|_| pass.left >= MOST_WAITING).cloned().collect();
        let trouble = pass.full.values().cloned().reduce(|all, next| format!("{all}. And {next}"));
        let is_held_up = trouble.is_some();
        part.report(trouble.map(|causes| format!("answers wait in {QUEUE}, because {causes}")));
        if is_held_up {
            // Each pass reads past all that waits, so passes get no more than half of the time.
            sleep(began.elapsed()).await;
        }
        let arrivals = zones.engine.bridges.arrivals(queue.id());
        while timeout(if is_held_up { RETRY } else { POLL }, arrivals.notified()).await.is_err()
            && is_held_up
            && matches!(pass.would_repeat().await, Ok(true))
        {}
    }
}

/// One walk through the outbox.
struct Pass<'a> {
    zones: &'a Zones,
    bindings: Cow<'a, [Binding]>,
    /// The zones whose later answers are passed over, each with the reason.
    full: BTreeMap<String, String>,
    /// The answer that each of them refused.
    refused: Vec<JobId>,
    /// How many answers wait for them.
    left: usize,
}

/// A job in the outbox, and the payload that it stands for.
type Answer<'a> = (&'a Job, Payload<'a>);

impl<'a> Pass<'a> {
    fn new(zones: &'a Zones, bindings: &'a [Binding]) -> Self {
        Self { zones, bindings: bindings.into(), full: BTreeMap::new(), refused: Vec::new(), left: 0 }
    }

    /// Whether another walk would end as this one did. It tries one answer for each full zone, however many wait.
    async fn would_repeat(&self) -> Result<bool> {
        let (engine, namespace) = (&self.zones.engine, &self.zones.scope.namespace);
        let status = engine.queues.get(namespace, QUEUE).await?;
        if status.queue.definition.is_paused || ready_in(&status) != self.left as u64 {
            return Ok(false);
        }
        let mut trial = Pass::new(self.zones, &self.bindings);
        for id in &self.refused {
            // Read anew, since a twin may have replaced its payload.
            let job = engine.jobs.get(namespace, *id, None).await?.item.job;
            trial.deliver(std::slice::from_ref(&*job)).await?;
        }
        Ok(trial.full == self.full)
    }

    async fn run(&mut self) -> Result<Arc<Queue>> {
        let (queue, mut after) = (self.zones.declared_queue(QUEUE).await?, None);
        if let Some(worker) = &queue.worker {
            let name = &worker.manifest.name;
            return Err(Error::Conflict(format!("worker \"{name}\" consumes {QUEUE}; give it another queue")).into());
        }
        if queue.definition.is_paused {
            return Ok(queue);
        }
        loop {
            let page = self.zones.engine.bridges.ready_jobs(queue.id(), Strand::All, after.as_ref(), MOVE_JOBS).await?;
            let places = Vec::from_iter(page.iter().map(|ready| ready.standing.clone()));
            let jobs = one_move(self.zones, page).await?;
            let Some(last) = jobs.len().checked_sub(1) else { return Ok(queue) };
            self.deliver(&jobs).await?;
            // Steady answers leave no page empty, and a full zone is tried again only in the next pass.
            if jobs.len() == places.len() && places.len() < MOVE_JOBS {
                return Ok(queue);
            }
            // With nothing passed over the front is next, where a late commit may have put a job.
            after = places.into_iter().nth(last).filter(|_| !self.full.is_empty());
        }
    }

    async fn deliver(&mut self, jobs: &[Job]) -> Result<()> {
        if jobs.iter().any(|job| self.judge(job).is_err()) {
            // The deploy that allows it may be a moment old.
            self.bindings = bindings(&self.zones.engine).await?.into();
        }
        let (mut by_zone, mut rejections) = (BTreeMap::<&str, Vec<Answer>>::new(), Vec::new());
        for job in jobs {
            match self.judge(job) {
                Ok((zone, payload)) if !self.full.contains_key(zone) => {
                    by_zone.entry(zone).or_default().push((job, payload));
                }
                Ok(_) => self.left += 1,
                Err(reason) => rejections.push(reject(self.zones, job, reason)),
            }
        }
        try_join_all(rejections).await?;
        for (zone, answers) in by_zone {
            let (jobs, payloads): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
            if let Some((moved, cause)) = put_in_order(self.zones, zone, &jobs, &payloads).await? {
                self.full.insert(zone.to_owned(), cause);
                self.refused.push(jobs[moved].id);
                self.left += jobs.len() - moved;
            }
        }
        Ok(())
    }

    /// The zone and the payload that a job asks for, or why it may not.
    fn judge<'j>(&self, job: &'j Job) -> Result<(&'j str, Payload<'j>), String> {
        let header = |name: &str| job.headers.get(name);
        let sender = header(SENDER_HEADER)
            .ok_or("no worker sent this job; from outside, drop off with POST /dropzone/api/payload/dropoff/ZONE")?;
        let zone =
            header(ZONE_HEADER).ok_or_else(|| format!("the job names no zone; give it a {ZONE_HEADER} header"))?;
        if !self.bindings.iter().any(|binding| *binding.worker == **sender && binding.drop_into.contains(zone)) {
            let (sender, zone) = (quoted(sender), quoted(zone));
            return Err(format!(
                "worker {sender} may not drop into zone {zone}; to allow it, add to its manifest, and retry this job:\n\
                 [bridges.dropzone]\ndrop_into = [{zone}]"
            ));
        }
        str::from_utf8(&job.payload.bytes).map_err(|_| "the payload is not UTF-8, and a zone holds only text")?;
        let label = Label::of(job).map_err(|bad| bad.to_string())?;
        Ok((zone, Payload { text: job.payload.bytes.clone(), label }))
    }
}

/// Moves as many of the first answers as the zone has room for. If some are left: how many went, and why no more.
async fn put_in_order(
    zones: &Zones,
    name: &str,
    jobs: &[&Job],
    payloads: &[Payload<'_>],
) -> Result<Option<(usize, String)>> {
    let (mut moved, mut at_once) = (0, jobs.len());
    while moved < jobs.len() {
        let end = jobs.len().min(moved + at_once);
        let (jobs, payloads) = (&jobs[moved..end], &payloads[moved..end]);
        // A stale move is not tried again here, since another node may have made it.
        let putting = zones.with_zone(name, |zone| async move {
            let taken = jobs.iter().map(|job| job.reference()).collect();
            Ok((zones.put(&zone, payloads, taken).await, zone.record.metrics.max_payload_size))
        });
        match putting.await {
            Ok((Err(Failure::Full(_)), _)) if jobs.len() > 1 => at_once = jobs.len() / 2,
            Ok((Err(Failure::Full(_)), most)) if size_of_text(&payloads[0].text) > most => {
                let reason = format!(
                    "the payload alone is past the MaxPayloadSize of zone {}, {most}; raise that, and retry this job",
                    quoted(name)
                );
                reject(zones, jobs[0], reason).await?;
                moved = end;
            }
            Ok((Err(Failure::Full(cause)), _)) | Err(Failure::Full(cause)) => return Ok(Some((moved, cause))),
            outcome => moved = outcome?.0.map(|()| end)?,
        }
    }
    Ok(None)
}

/// Makes a job a dead letter, unless it has moved on.
async fn reject(zones: &Zones, job: &Job, reason: String) -> Result<()> {
    _ = zones.engine.bridges.commit(Change::event(job.reference(), Event::Rejected(reason.into()))).await?;
    Ok(())
}
