//! Runs a guest on a recording, and says what came of it.

mod clocks;
mod outside;
mod player;
mod script;
mod steps;

use std::{
    future::poll_fn,
    mem,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::sleep;
use wharfie_model::{
    BadInput,
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob},
    manifest::Manifest,
    time::Time,
};
use wharfie_sandbox::{Folder, Program, Sandbox, Task, TaskRun};

pub use self::script::{Divergence, DivergenceKind};
use self::{
    clocks::Clocks,
    player::{Deck, Player},
    script::Script,
};
use crate::{
    Origin, Recording, Summary,
    tape::{Given, Tape},
};

/// A guest that has not stirred for so many checks waits for something that will not come.
const QUIET_CHECKS: u32 = 5;
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// What a recording is replayed on.
pub struct Stage<'a> {
    /// The sandbox.
    pub sandbox: &'a Sandbox,
    /// The guest.
    pub program: &'a Program,
    /// Its manifest, for its limits, its grants, and the config keys that the recording lacks.
    pub manifest: Manifest,
    /// The folders that it may open.
    pub folders: Vec<Folder>,
}

/// What came of a replay.
pub struct Replayed {
    /// The run, whose effects go nowhere. It has no outcome if it needed what was lost to a cut.
    pub run: TaskRun,
    /// Whether it ended as the recorded attempt did, backtraces aside.
    pub is_same: bool,
    /// The first places where its calls differ from the recorded ones.
    pub divergences: Vec<Divergence>,
    /// How many more there are.
    pub unlisted: usize,
    /// How many of its calls have no recorded answer.
    pub unrecorded: usize,
}

/// Replays `recording`. Poll it on a runtime with one thread, where the guest's tasks take turns in
/// the same order each time.
pub async fn replay(recording: Recording, stage: Stage<'_>) -> Result<Replayed, BadInput> {
    let Recording { origin, tape: Tape { mut given, heard, summary, .. } } = recording;
    let Stage { sandbox, program, manifest, folders } = stage;
    let mut config = mem::take(&mut given.config);
    for (key, value) in &manifest.config {
        config.entry(key.clone()).or_insert_with(|| value.to_string());
    }
    let (seed, timeout) = (heard.seed.unwrap_or_default(), manifest.limits.timeout);
    let (idempotency_key, may_have_steps) = (mem::take(&mut given.idempotency_key), given.may_have_steps);
    let task = task_of(&origin, given, &manifest)?;
    let deck = Arc::new(Deck {
        script: Mutex::new(Script::new(heard.calls)),
        clocks: Arc::new(Clocks::new(seed, heard.clocks, Time(origin.started_at), timeout)),
        manifest,
        folders,
        config,
        idempotency_key,
        may_have_steps,
        state: Mutex::default(),
        written: Mutex::default(),
        last_made_up_id: 0.into(),
        is_cut: heard.cut.is_some(),
        has_run_out: false.into(),
        unanswered: Mutex::default(),
    });

    let slot = sandbox.slot(&sandbox.share()).await;
    let has_stirred = Arc::new(AtomicBool::new(true));
    let watchdog = tokio::spawn(time_out_when_stalled(deck.clone(), has_stirred.clone()));
    let mut running = pin!(sandbox.run_task(&slot, program, task, Arc::new(Player(deck.clone()))));
    let mut run = poll_fn(|cx| {
        has_stirred.store(true, Relaxed);
        running.as_mut().poll(cx)
    })
    .await;
    watchdog.abort();
    let has_stalled = watchdog.await.is_ok();

    let has_run_out = deck.has_run_out.load(Relaxed);
    run.outcome.take_if(|_| has_run_out);
    let is_same = run.outcome.as_ref().is_some_and(|outcome| gist(&outcome.into()) == gist(&summary));
    let mut script = deck.script.lock();
    if let Some(ask) = deck.unanswered.lock().take().filter(|_| has_run_out || (has_stalled && !is_same)) {
        script.note_unrecorded(&ask, "the recording ends before its answer does");
    }
    if !has_run_out {
        script.note_omissions();
    }
    let divergences = mem::take(&mut script.divergences);
    Ok(Replayed { run, is_same, divergences, unlisted: script.unlisted, unrecorded: script.unrecorded })
}

/// Spares the wait for a time-out that is certain.
async fn time_out_when_stalled(deck: Arc<Deck>, has_stirred: Arc<AtomicBool>) {
    let mut quiet = 0;
    while quiet < QUIET_CHECKS {
        sleep(CHECK_EVERY).await;
        let is_quiet = !has_stirred.swap(false, Relaxed) && deck.unanswered.lock().is_some();
        quiet = if is_quiet { quiet + 1 } else { 0 };
    }
    deck.clocks.up.notify_one();
}

fn task_of(origin: &Origin, given: Given, manifest: &Manifest) -> Result<Task, BadInput> {
    let Given { content_type, payload, headers, key, tags, checkpoint, attempt, max_attempts, .. } = given;
    let (id, now) = (JobId(origin.job), Time(origin.started_at));
    let mut job = NewJob::new(id, QueueId(0), Body::json("null"), JobOptions::default(), None, now)?.job;
    // Set past the checks, which are for submissions: a bridge may have added to the job since.
    let own = Arc::make_mut(&mut job);
    (own.payload, own.headers, own.tags) = (Body::new(&content_type, payload), headers, tags);
    own.keys.key = key.map(Arc::from);
    Ok(Task { job, queue: origin.queue.parse()?, checkpoint, attempt, max_attempts, limits: manifest.limits })
}

/// An end without its backtrace, whose addresses differ from build to build.
fn gist(Summary { outcome, error }: &Summary) -> (wharfie_model::attempt::Ending, Option<String>) {
    (*outcome, error.as_ref().and_then(|error| error.split("\n\nbacktrace:\n").next()).map(str::to_owned))
}
