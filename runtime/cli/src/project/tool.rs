//! Running the programs of an author's toolchain.

use std::{
    env,
    ffi::OsStr,
    io::{self, ErrorKind},
    path::Path,
    process::Stdio,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

/// Runs in `folder`, so that the project's own settings for its toolchain apply.
pub fn tool(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    // Build scripts have no need of the server's secrets, or of their key.
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"WHARFIE_SECRET")) {
        command.env_remove(name);
    }
    command
}

/// Returns what `command` prints. `remedy` is for when its program is not there.
pub async fn run(mut command: Command, remedy: &str) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    // Not `Command::output`, which would take stderr from the user too.
    let output: io::Result<_> = async { command.spawn()?.wait_with_output().await }.await;
    let output = match output {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("`{program}` is not on the PATH; {remedy}"),
        output => output.with_context(|| format!("cannot run `{program}`"))?,
    };
    ensure!(output.status.success(), "`{program}` failed ({}); its messages are above", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
