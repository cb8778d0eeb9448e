//! Compiling in a child process, so that no upload can stall or crash the server. Both ends are here.
//!
//! The child gets a layout, a length and a path as arguments, and the component on its standard
//! input. That pipe stays open, and the child ends when it closes.

use std::{
    ffi::OsString,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{self, ExitCode, Output, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore, time::timeout};
use wasmtime::Engine;
use wharfie_model::{
    cut,
    limits::{ERROR_BYTES, show_bytes},
    time::Period,
};

use crate::{machine, pool::Layout};

const AT_ONCE: usize = 2;
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// The child's exit status when the component is at fault.
const REJECTED: u8 = 3;

/// A command that calls [`compile_main`] with the arguments that follow `args`.
#[derive(Clone, Debug)]
pub struct CompilerCommand {
    /// The program: this very build, since compiled code fits no other.
    pub program: PathBuf,
    /// Its first arguments.
    pub args: Vec<OsString>,
}

/// Why a component did not become a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// The upload is at fault. The text gives the cause and the remedy.
    #[error("{0}")]
    Rejected(String),
    /// The node is at fault, and the same upload may work later.
    #[error("{0}")]
    Failed(String),
}

/// The server's end.
pub struct Compiler {
    command: CompilerCommand,
    layout: Layout,
    places: Semaphore,
}

impl Compiler {
    pub fn new(command: CompilerCommand, layout: Layout) -> Self {
        Self { command, layout, places: Semaphore::new(AT_ONCE) }
    }

    /// Has `component` compiled into the existing file `output`.
    pub async fn run(&self, component: &[u8], output: &Path) -> Result<(), CompileError> {
        let _place = self.places.acquire().await;
        let ended = timeout(TIME_LIMIT, self.run_child(component, output)).await;
        let ended = ended.map_err(|_| too_costly(Period(TIME_LIMIT).to_string()))?.map_err(|error| {
            CompileError::Failed(format!("cannot run the compiler {}: {error}", self.command.program.display()))
        })?;
        let said = cut(String::from_utf8_lossy(&ended.stderr).trim().to_owned(), ERROR_BYTES);
        match ended.status.code() {
            Some(0) => Ok(()),
            Some(status) if status == i32::from(REJECTED) => Err(CompileError::Rejected(said)),
            None if said.contains("memory allocation of") => {
                Err(too_costly(format!("{} of memory", show_bytes(memory_limit()))))
            }
            _ => Err(CompileError::Failed(format!("the compiler failed ({}): {said}", ended.status))),
        }
    }

    async fn run_child(&self, component: &[u8], output: &Path) -> io::Result<Output> {
        let mut child = Command::new(&self.command.program)
            .args(&self.command.args)
            .args([self.layout.name(), &component.len().to_string()])
            .arg(output)
            // It reads untrusted input, so it gets none of the server's secrets.
            .env_clear()
            // Ctrl-C at the terminal is for the server, which may let this finish.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        // If the child stops reading, its own ending says why.
        let (_, ended) = tokio::join!(input.write_all(component), child.wait_with_output());
        ended
    }
}

fn too_costly(limit: String) -> CompileError {
    CompileError::Rejected(format!(
        "compiling the component takes more than the limit of {limit}; make it smaller, as a release build is"
    ))
}

/// The floor leaves room for what an allocator reserves and never touches.
fn memory_limit() -> usize {
    (machine::memory() / 4).clamp(2 << 30, 8 << 30)
}

/// The child's entry. `args` are those that follow a [`CompilerCommand`]'s own.
pub fn compile_main(args: impl Iterator<Item = OsString>) -> ExitCode {
    let Err(error) = compile(args) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    if matches!(error, CompileError::Rejected(_)) { REJECTED.into() } else { ExitCode::FAILURE }
}

fn compile(mut args: impl Iterator<Item = OsString>) -> Result<(), CompileError> {
    let layout = args.next().and_then(|name| Layout::named(name.to_str()?));
    let length = args.next().and_then(|digits| digits.to_str()?.parse::<usize>().ok());
    let (Some(layout), Some(length), Some(output)) = (layout, length, args.next()) else {
        return Err(CompileError::Failed("only the server runs this command; to upload, use `wharfie deploy`".into()));
    };
    let failed = |step: &str, error: &dyn std::fmt::Display| CompileError::Failed(format!("cannot {step}: {error:#}"));

    restrain_self().map_err(|error| failed("limit the compiler", &error))?;
    let mut component = vec![0; length];
    io::stdin().read_exact(&mut component).map_err(|error| failed("read the component", &error))?;
    thread::spawn(|| {
        // However the pipe ends, the server is gone.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1)
    });

    let engine = Engine::new(&layout.config()).map_err(|error| failed("start the engine", &error))?;
    let code = engine.precompile_component(&component).map_err(|error| {
        CompileError::Rejected(format!(
            "the component is not valid, or uses a feature that Wharfie lacks: {error:#}; \
             build it again for WASI 0.2, as `wharfie build` does"
        ))
    })?;
    let write = || io::Write::write_all(&mut fs::OpenOptions::new().write(true).open(output)?, &code);
    write().map_err(|error| failed("write the compiled code", &error))
}

fn restrain_self() -> io::Result<()> {
    for (resource, most) in [(Resource::Data, memory_limit() as u64), (Resource::Core, 0)] {
        let limit = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    // Courtesies that not every system allows: let jobs run first, and be first to go if memory runs out.
    let _ = nice(10);
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    Ok(())
}
