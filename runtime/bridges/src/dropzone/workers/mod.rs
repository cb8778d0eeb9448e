//! Workers that consume zones and answer into them: the loops that their manifests call for.
//!
//! Every node runs them all. Each move is one commit that takes its jobs away, so nodes that
//! compete make it once, and a loop may be dropped at any point.

mod consume;
mod outbox;
mod section;

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::StreamExt;
use tokio::task::JoinSet;
use wharfie_engine::{Engine, QueueStatus, ReadyJob};
use wharfie_model::{
    job::{Job, JobState},
    name::Name,
};

pub use self::section::Binding;
use self::section::Feed;
use super::{
    IS_OFF, NAME,
    zones::{Result, Zones},
};
use crate::part::Part;

/// How often a loop looks for work that no signal told it of, and tries again after a failure.
const POLL: Duration = Duration::from_secs(1);
/// The most that one commit moves, in jobs and in bytes, unless one job alone is larger.
const MOVE_JOBS: usize = 256;
const MOVE_BYTES: usize = 4 << 20;

/// The full zones, while too many answers wait for them.
type Jammed = Arc<parking_lot::Mutex<BTreeSet<String>>>;

/// A line on the health board, for as long as its loop runs.
fn part(engine: &Engine, name: impl Into<String>) -> Part {
    Part::new(NAME, &engine.bridges.health, name.into())
}

async fn bindings(engine: &Engine) -> Result<Vec<Binding>> {
    let workers = engine.workers.list(&Name::default_namespace()).await?;
    Ok(workers.iter().filter_map(|worker| Binding::read(worker).transpose()).collect::<Result<_, _>>()?)
}

/// Runs the loops, and starts them anew whenever a deploy changes a section. Never returns.
pub async fn serve(zones: &Arc<Zones>) {
    let (mut changes, mut loops, mut served) = (pin!(zones.engine.bridges.definition_changes()), JoinSet::new(), None);
    while changes.next().await.is_some() {
        let mut failing = None;
        let wanted = loop {
            // The outbox is there before any guest could ask for it, and again if it was undeclared.
            match async { zones.declared_queue(outbox::QUEUE).await.and(bindings(&zones.engine).await) }.await {
                Ok(wanted) => break wanted,
                Err(failure) => {
                    failing.get_or_insert_with(|| part(&zones.engine, "workers")).report(Some(failure.to_string()));
                }
            }
            tokio::time::sleep(POLL).await;
        };
        if served.as_ref() == Some(&wanted) {
            continue;
        }
        loops.shutdown().await;
        let mut by_zone = BTreeMap::<_, Vec<_>>::new();
        for binding in &wanted {
            for feed in &binding.feeds {
                // A feed that waited for a zone which only it can drain would wait for good.
                let apart = binding.drop_into.iter().filter(|zone| !leads_to(&wanted, zone, &feed.zone));
                let feed = Feed { waits_for: apart.cloned().collect(), ..feed.clone() };
                by_zone.entry(feed.zone.clone()).or_default().push(feed);
            }
        }
        let jammed = Jammed::default();
        for (zone, feeds) in by_zone {
            loops.spawn(consume::run(zones.clone(), zone, feeds, jammed.clone()));
        }
        loops.spawn(outbox::run(zones.clone(), wanted.clone(), jammed));
        served = Some(wanted);
    }
}

/// Whether workers take what is in the zone `from` to the zone `to`, through any others.
fn leads_to(bindings: &[Binding], from: &str, to: &str) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(zone) = next.pop() {
        if seen.insert(zone) {
            let consumers = bindings.iter().filter(|binding| binding.feeds.iter().any(|feed| feed.zone == zone));
            next.extend(consumers.flat_map(|binding| &binding.drop_into).map(String::as_str));
        }
    }
    seen.contains(to)
}

/// While the bridge is off, says so on the board if a worker counts on it. Never returns.
pub async fn report_unserved(engine: &Engine) {
    let (mut changes, mut shown) = (pin!(engine.bridges.definition_changes()), None);
    while changes.next().await.is_some() {
        match bindings(engine).await.as_deref() {
            Ok([]) => shown = None,
            Ok([first, ..]) => {
                let trouble = format!("worker \"{}\" has a [bridges.dropzone] section, but {IS_OFF}", first.worker);
                shown.get_or_insert_with(|| part(engine, "workers")).report(Some(trouble));
            }
            // The store's own failures are reported elsewhere.
            Err(_) => {}
        }
    }
}

fn ready_in(status: &QueueStatus) -> u64 {
    status.counts.get(&JobState::Ready).copied().unwrap_or(0)
}

/// The first of `page` with their content, as many as one commit moves.
async fn one_move(zones: &Zones, page: Vec<ReadyJob>) -> Result<Vec<Job>> {
    let (mut jobs, mut bytes) = (Vec::with_capacity(page.len()), 0);
    for ready in page {
        let job = zones.whole(ready).await?;
        bytes += job.payload.bytes.len();
        jobs.push(job);
        if bytes >= MOVE_BYTES {
            break;
        }
    }
    Ok(jobs)
}
