//! Pickups. Those that wait on one line are each handed another candidate, oldest first, so that
//! they share a commit. What is in memory is only a guess: the commit decides who has a payload.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Instant,
};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use wharfie_engine::ReadyJob;
use wharfie_model::id::JobId;

use super::{Payload, Result, Zone, Zones};

/// A line reads this many candidates ahead, and twice as many each time that they are all used.
const FEWEST_AHEAD: usize = 8;
const MOST_AHEAD: usize = 512;

/// The lines that are in use, by the zone's id and the recipient.
#[derive(Default)]
pub(super) struct Lines(Mutex<HashMap<LineKey, Arc<Line>>>);

type LineKey = (u64, Option<String>);

impl Lines {
    /// Lets go of the lines that no pickup is waiting on.
    pub fn forget_idle(&self) {
        self.0.lock().retain(|_, line| Arc::strong_count(line) > 1);
    }
}

#[derive(Default)]
struct Line {
    front: tokio::sync::Mutex<Front>,
    /// The candidates that have been handed out, and whose commits have not answered.
    handed_out: Mutex<HashSet<JobId>>,
    /// A candidate was not taken. It may still wait, ahead of the rest, or another node is taking them.
    is_stale: AtomicBool,
}

#[derive(Default)]
struct Front {
    candidates: VecDeque<ReadyJob>,
    ahead: usize,
    /// When the last read began that found nothing.
    empty_at: Option<Instant>,
}

/// One pickup's hold on its candidates, which ends however the pickup does.
struct Hold<'a> {
    line: &'a Line,
    ids: Vec<JobId>,
    is_taken: bool,
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut handed_out = self.line.handed_out.lock();
        self.ids.iter().for_each(|id| _ = handed_out.remove(id));
        self.line.is_stale.fetch_or(!self.is_taken, SeqCst);
    }
}

impl Zones {
    /// Takes a recipient's oldest payload away for good, along with the expired ones before it.
    pub async fn pick_up(&self, name: &str, recipient: Option<&str>) -> Result<Option<Bytes>> {
        self.with_zone(name, |zone| async move {
            let line = self.lines.0.lock().entry((zone.record.id, recipient.map(str::to_owned))).or_default().clone();
            loop {
                let Some((candidates, mut hold)) = self.candidates(&zone, recipient, &line).await? else {
                    return self.confirm(&zone).await.map(|()| None);
                };
                let mut jobs = Vec::with_capacity(candidates.len());
                for candidate in candidates {
                    jobs.push(self.whole(candidate).await?);
                }
                let now = self.engine.bridges.now();
                self.take(&zone, &jobs, Vec::new(), now).await?;
                hold.is_taken = true;
                if let Some(job) = jobs.pop().filter(|job| !Payload::of(job).has_expired(now)) {
                    return Ok(Some(job.payload.bytes));
                }
            }
        })
        .await
    }

    /// The next candidates: any that are known to have expired, and then one more if there is one.
    async fn candidates<'a>(
        &self,
        zone: &Zone,
        recipient: Option<&str>,
        line: &'a Line,
    ) -> Result<Option<(Vec<ReadyJob>, Hold<'a>)>> {
        let asked_at = Instant::now();
        let mut front = line.front.lock().await;
        if line.is_stale.swap(false, SeqCst) {
            *front = Front::default();
        }
        if front.candidates.is_empty() && front.empty_at.is_none_or(|time| time <= asked_at) {
            let (began, handed_out) = (Instant::now(), line.handed_out.lock().clone());
            front.ahead = (2 * front.ahead).clamp(FEWEST_AHEAD, MOST_AHEAD);
            // Always from the start: a dropoff may commit behind any place that was reached.
            let waiting = self.waiting(zone, recipient, None, handed_out.len() + front.ahead).await?;
            front.candidates = waiting.into_iter().filter(|ready| !handed_out.contains(&ready.job.id)).collect();
            front.empty_at = front.candidates.is_empty().then_some(began);
        }
        if front.candidates.is_empty() {
            return Ok(None);
        }
        let now = self.engine.bridges.now();
        let live = front.candidates.iter().position(|ready| !Payload::of(&ready.job).has_expired(now));
        let count = live.map_or(front.candidates.len(), |place| place + 1);
        let candidates = Vec::from_iter(front.candidates.drain(..count));
        let ids = Vec::from_iter(candidates.iter().map(|ready| ready.job.id));
        line.handed_out.lock().extend(&ids);
        Ok(Some((candidates, Hold { line, ids, is_taken: false })))
    }
}
