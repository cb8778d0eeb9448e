//! What happens with nobody asking. Each chore is a loop around one bounded pass.
//!
//! Every node runs them all: a pass only proposes changes, and the commit refuses those that
//! another node has already made.

mod compiled_code;
mod deadlocks;
mod key_rules;
mod lost_files;
mod retention;
mod strays;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use wharfie_model::{change::Change, job::JobRef, life::Event, policy::Jitter, time::Time};
use wharfie_sandbox::Sandbox;
use wharfie_store::Store;

use crate::{Engine, Jobs, Result, definitions::Definitions, leases::fail_lapsed};

/// How many rows a pass takes at once, so that it holds up no commit for long.
const ROWS_PER_PASS: usize = 1_000;
/// Jobs that fall due together may lie on a page each, which makes for a long commit.
const TIMERS_PER_PASS: usize = 256;
/// How soon timers that other nodes have set are noticed, and a failed pass is tried again.
const POLL: Duration = Duration::from_secs(1);

pub(crate) async fn run(engine: Engine, sandbox: Sandbox) {
    let Jobs { store, definitions, programs, .. } = &engine.jobs;
    tokio::join!(
        follow_definitions(store, definitions),
        keep_timers(store),
        take_back_jobs(store, definitions),
        strays::cancel(store),
        deadlocks::open(store),
        retention::run(store, definitions),
        key_rules::follow(store, definitions),
        compiled_code::run(&sandbox, definitions, programs, &engine.dispatch),
        lost_files::run(store, definitions),
        engine.schedules.keep_time(),
        engine.workers.keep_clearing_up(),
        engine.namespaces.keep_clearing(),
        engine.namespaces.keep_removing_orphans()
    );
}

async fn follow_definitions(store: &Store, definitions: &Definitions) {
    loop {
        store.signals().definitions_changed().await;
        while let Err(error) = definitions.refresh().await {
            tracing::warn!("cannot read changed definitions: {error}");
            sleep(POLL).await;
        }
    }
}

/// Makes scheduled jobs ready, and expires late ones.
async fn keep_timers(store: &Store) {
    loop {
        // A timer that is set during the pass calls for another.
        store.signals().set_alarm(Time::LATEST);
        let pause = wake_due_jobs(store).await.unwrap_or_else(|error| {
            tracing::debug!("cannot wake due jobs: {error}");
            POLL
        });
        store.signals().set_alarm(store.now() + pause);
        let alarm = async {
            store.signals().earlier_timer().await;
            // Timers tend to be set in bursts.
            sleep(Duration::from_millis(5)).await;
        };
        _ = tokio::time::timeout(pause, alarm).await;
    }
}

/// Gives the time until the next pass.
async fn wake_due_jobs(store: &Store) -> Result<Duration> {
    let now = store.now();
    let (mut late, coming): (Vec<_>, Vec<_>) = store.next_timers().await?.into_iter().partition(|(_, at)| *at <= now);
    let mut next = coming.into_iter().map(|(_, at)| at).fold(now + POLL, Time::min);
    while !late.is_empty() {
        // Queues with few jobs due share a commit.
        let mut due = Vec::new();
        while let Some((queue, _)) = late.pop_if(|_| due.len() < TIMERS_PER_PASS) {
            due.extend(store.due_jobs(queue, TIMERS_PER_PASS).await?);
        }
        let has_moved = wake(store, &due).await;
        next = next.min(store.now() + if has_moved { Duration::ZERO } else { POLL / 10 });
    }
    Ok(next.since(store.now()))
}

/// Takes back the jobs whose claims have lapsed.
async fn take_back_jobs(store: &Store, definitions: &Definitions) {
    loop {
        let pass = async {
            let mut lapsed = store.lapsed_claims(ROWS_PER_PASS).await?;
            Result::<_>::Ok(fail_lapsed(store, definitions, &mut lapsed).await? | wake(store, &lapsed).await)
        };
        match pass.await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!("cannot look for lapsed claims: {error}"),
        }
        sleep(POLL / 2).await;
    }
}

/// Says whether any of the jobs moved.
async fn wake(store: &Store, jobs: &[JobRef]) -> bool {
    let woken = jobs.iter().map(|job| store.commit(Change::event(job.clone(), Event::Woke(Jitter(rand::random())))));
    join_all(woken).await.iter().any(|verdict| matches!(verdict, Ok(Ok(_))))
}
