//! Lets the running program serve as its own compiler.

use std::{
    env, io,
    path::PathBuf,
    process::ExitCode,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{CompilerCommand, compile_main};

const FIRST_ARGUMENT: &str = "compile-component";

static ANSWERS: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, and return the code if it gives one: the process was then started to
/// compile a component, and has done so.
#[must_use]
pub fn compile_if_asked() -> Option<ExitCode> {
    ANSWERS.store(true, Relaxed);
    let mut args = env::args_os().skip(1);
    (args.next()? == FIRST_ARGUMENT).then(|| compile_main(args))
}

impl CompilerCommand {
    /// The command that runs this very build, whose `main` must begin with [`compile_if_asked`].
    pub fn this_program() -> io::Result<Self> {
        if !ANSWERS.load(Relaxed) {
            return Err(io::Error::other(
                "components are compiled by running this program again; begin `main` with \
                 `if let Some(code) = compile_if_asked() { return code; }`",
            ));
        }
        // Unlike the executable's path, this link still leads to it after an upgrade replaces the file.
        let link = PathBuf::from("/proc/self/exe");
        let program = if link.exists() { link } else { env::current_exe()? };
        Ok(Self { program, args: vec![FIRST_ARGUMENT.into()] })
    }
}
