//! A sandbox with a cache of its own, guests to put in it, and a host whose reads a test holds up.

use std::{
    env, fs,
    path::{Path, PathBuf},
    pin::pin,
    process::{self, ExitCode},
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::{sync::Notify, task::JoinHandle, time::timeout};
use wharfie_model::{
    attempt::{Outcome, Progress},
    id::{JobId, QueueId},
    job::{Body, JobOptions, NewJob},
    manifest::Limits,
    state::{Entry, KeyPage},
    time::Time,
};
use wharfie_sandbox::{
    Circle, CompileError, CompilerCommand, Host, Outside, Program, Refused, Sandbox, Settings, Share, Slot, Task,
    Unavailable, compile_main,
};

pub const MIB: usize = 1 << 20;
pub const LIMITS: Limits = Limits { memory: 256 * MIB, timeout: Duration::from_secs(600), jobs_per_instance: 1 };
const COMPILER_ARGS: [&str; 3] = ["--exact", "--no-capture", "rig::the_compiler_refuses_to_run_by_hand"];

/// This is also the compiler's process, when the rig runs this binary with the server's arguments.
#[test]
fn the_compiler_refuses_to_run_by_hand() {
    let args: Vec<_> = env::args_os().skip(1).collect();
    if args.len() > COMPILER_ARGS.len() && args[..COMPILER_ARGS.len()] == COMPILER_ARGS {
        let code = compile_main(args.into_iter().skip(COMPILER_ARGS.len()));
        process::exit((0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap().into());
    }
    assert_eq!(compile_main(std::iter::empty()), ExitCode::FAILURE);
}

pub fn settings(cache_dir: &Path, budget: usize) -> Settings {
    let compiler = CompilerCommand { program: env::current_exe().unwrap(), args: COMPILER_ARGS.map(Into::into).into() };
    Settings { cache_dir: cache_dir.into(), compiler, memory_budget: Some(budget) }
}

pub fn guest(steps: &str) -> String {
    include_str!("guest.wat").replace("  STEPS", steps)
}

pub fn digest(wat: &str) -> String {
    Sha256::digest(wat::parse_str(wat).unwrap()).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Rig {
    pub sandbox: Sandbox,
    pub cache: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Self::with_budget(512 * MIB)
    }

    pub fn with_budget(budget: usize) -> Self {
        let cache = tempfile::tempdir().unwrap();
        Self { sandbox: Sandbox::start(settings(cache.path(), budget)).unwrap(), cache }
    }

    pub fn cached_files(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.cache).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    pub async fn compile(&self, wat: &str) -> Result<Program, CompileError> {
        self.sandbox.compile(&digest(wat), wat::parse_str(wat).unwrap().into()).await
    }

    pub async fn program(&self, steps: &str) -> Program {
        self.compile(&guest(steps)).await.unwrap()
    }

    pub async fn run(&self, steps: &str, limits: Limits) -> Option<Outcome> {
        self.start(&self.sandbox.share(), &self.program(steps).await, limits).outcome().await
    }

    /// Runs a guest that reads no state, in a slot that the test keeps.
    pub async fn run_in(&self, slot: &Slot, program: &Program) -> Option<Outcome> {
        soon(self.sandbox.run_task(slot, program, task("{}", LIMITS), Arc::<Gate>::default())).await.outcome
    }

    pub fn start(&self, share: &Share, program: &Program, limits: Limits) -> Running {
        let (sandbox, share, program) = (self.sandbox.clone(), share.clone(), program.clone());
        let gate = Arc::<Gate>::default();
        let host = gate.clone();
        let run = self.sandbox.runtime().spawn(async move {
            let slot = sandbox.slot(&share).await;
            let run = pin!(sandbox.run_task(&slot, &program, task("{}", limits), host));
            sandbox.pace(&share).run(run).await.outcome
        });
        Running { gate, run }
    }
}

pub fn task(payload: &str, limits: Limits) -> Task {
    let new = NewJob::new(JobId(1), QueueId(1), Body::json(payload.to_owned()), JobOptions::default(), None, Time(0));
    Task {
        job: new.unwrap().job,
        queue: "work".parse().unwrap(),
        checkpoint: None,
        attempt: 1,
        max_attempts: 1,
        limits,
    }
}

/// An attempt, which is stopped when this is dropped.
pub struct Running {
    gate: Arc<Gate>,
    run: JoinHandle<Option<Outcome>>,
}

impl Running {
    /// Waits until the guest is blocked in a read of its state.
    pub async fn blocked(self) -> Self {
        soon(self.gate.reached.notified()).await;
        self
    }

    pub fn unblock(self) -> Self {
        self.gate.opened.notify_one();
        self
    }

    pub async fn outcome(mut self) -> Option<Outcome> {
        soon(&mut self.run).await.unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.run.abort();
    }
}

/// Turns a hang into a failure.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(120), future).await.unwrap()
}

#[derive(Default)]
pub struct Gate {
    reached: Notify,
    opened: Notify,
}

#[async_trait]
impl Host for Gate {
    fn outside(&self) -> &dyn Outside {
        unreachable!("no guest here uses WASI")
    }

    fn circle(&self) -> Option<Circle> {
        static CIRCLE: LazyLock<Circle> = LazyLock::new(Circle::unique);
        Some(*CIRCLE)
    }

    fn now(&self) -> Time {
        Time(0)
    }

    fn idempotency_key(&self) -> String {
        "key".into()
    }

    fn report_progress(&self, _: Progress) {}

    async fn read_state(&self, _: &str) -> Result<Option<Entry>, Unavailable> {
        self.reached.notify_one();
        self.opened.notified().await;
        Ok(None)
    }

    async fn list_state(&self, _: &str, _: Option<&str>, _: usize) -> Result<KeyPage, Unavailable> {
        Err(Unavailable)
    }

    fn prepare_job(&self, queue: &str, _: Body, _: JobOptions) -> Result<NewJob, Refused> {
        Err(Refused::Denied(queue.into()))
    }
}

#[track_caller]
pub fn assert_done(outcome: Option<Outcome>) {
    assert_eq!(outcome, Some(Outcome::Done(Body::new("text/plain", ""))));
}

#[track_caller]
pub fn assert_fatal(outcome: Option<Outcome>, text: &str) {
    assert!(matches!(&outcome, Some(Outcome::Fatal(error)) if error.contains(text)), "{outcome:?}");
}

#[track_caller]
pub fn assert_retry(outcome: Option<Outcome>, text: &str) {
    assert!(matches!(&outcome, Some(Outcome::Retry(error)) if error.contains(text)), "{outcome:?}");
}
