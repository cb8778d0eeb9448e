//! Moving a zone's payloads to workers' queues, no faster than the workers take them, so that the
//! zone's quotas still hold its clients back.

use std::{sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use tokio::time::sleep;
use wharfie_model::quoted;

use super::{Jammed, MOVE_JOBS, POLL, one_move, part, ready_in, section::Feed};
use crate::dropzone::zones::{Failure, Payload, Result, Zone, Zones};

/// A busy worker is looked at again after this long, and then ever less often.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// What became of a look at a feed. Those that call for the next look soonest come last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Idle,
    WorkerIsBusy,
    Moved,
}

/// Serves all of the `feeds` of one zone, since an arrival wakes only one waiter.
pub async fn run(zones: Arc<Zones>, name: String, mut feeds: Vec<Feed>, jammed: Jammed) {
    let (part, mut wait) = (part(&zones.engine, format!("consume {}", quoted(&name))), SHORTEST_WAIT);
    loop {
        // A zone that no client has made yet has nothing to take.
        let (directory_change, zone) = (zones.directory_change(), zones.known(&name));
        let (mut progress, mut trouble) = (Progress::Idle, None);
        let (mut busy, mut served) = (Vec::new(), Vec::new());
        for feed in feeds.iter().filter(|feed| !feed.waits_for.iter().any(|zone| jammed.lock().contains(zone))) {
            let Some(zone) = zone.as_ref().filter(|_| !busy.contains(&&feed.queue)) else { continue };
            let made = match move_some(&zones, zone, feed).await {
                Ok(made) => made,
                Err(Failure::Stale) => Progress::Moved,
                Err(failure) => {
                    trouble = Some(failure.to_string());
                    Progress::Idle
                }
            };
            busy.extend((made == Progress::WorkerIsBusy).then_some(&feed.queue));
            served.extend((made == Progress::Moved).then(|| feed.clone()));
            progress = progress.max(made);
        }
        // Feeds that share a queue take turns, or the first one's backlog would get all of its room.
        feeds.sort_by_key(|feed| served.contains(feed));
        part.report(trouble);
        wait = if progress == Progress::WorkerIsBusy { LONGEST_WAIT.min(2 * wait) } else { SHORTEST_WAIT };
        let arrivals = zone.map(|zone| zones.engine.bridges.arrivals(zone.record.queue));
        tokio::select! {
            () = std::future::ready(()), if progress == Progress::Moved => {}
            Some(()) = OptionFuture::from(arrivals.as_ref().map(|arrivals| arrivals.notified())) => {}
            () = directory_change => {}
            () = sleep(if progress == Progress::Idle { POLL } else { wait }) => {}
        }
    }
}

/// Tops the feed's queue up to as many ready jobs as may run at once.
async fn move_some(zones: &Zones, zone: &Zone, feed: &Feed) -> Result<Progress> {
    let status = zones.engine.queues.get(&zones.scope.namespace, &feed.queue).await?;
    if status.queue.definition.is_paused || !status.queue.is_declared() {
        return Ok(Progress::Idle);
    }
    let room =
        u64::from(status.queue.policy.concurrency).saturating_sub(ready_in(&status)).min(MOVE_JOBS as u64) as usize;
    if room == 0 {
        return Ok(Progress::WorkerIsBusy);
    }
    let taken = one_move(zones, zones.waiting(zone, feed.recipient.as_deref(), None, room).await?).await?;
    if taken.is_empty() {
        return Ok(Progress::Idle);
    }
    let (mut jobs, now) = (Vec::with_capacity(taken.len()), zones.engine.bridges.now());
    for payload in taken.iter().map(Payload::of).filter(|payload| !payload.has_expired(now)) {
        let (body, options) = payload.for_worker(&zone.name);
        jobs.push(zones.engine.bridges.new_job(&status.queue, body, options)?);
    }
    zones.take(zone, &taken, jobs, now).await?;
    Ok(Progress::Moved)
}
