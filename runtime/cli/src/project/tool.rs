//! Running the programs of an author's toolchain.

use std::{
    env,
    ffi::{OsStr, OsString},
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
    hide_settings(&mut command, env::vars_os().map(|(name, _)| name));
    command
}

/// Packages' build scripts have no need of Wharfie's variables, which hold tokens, passwords and secrets.
fn hide_settings(command: &mut Command, variables: impl Iterator<Item = OsString>) {
    for name in variables.filter(|name| name.as_encoded_bytes().starts_with(b"WHARFIE_")) {
        command.env_remove(name);
    }
}

/// Makes `folder`, and keeps other builds out of it until the file is dropped.
pub async fn take_turn(folder: &Path) -> Result<std::fs::File> {
    let unusable = || format!("cannot use {}", folder.display());
    std::fs::create_dir_all(folder).with_context(unusable)?;
    let turn = std::fs::File::create(folder.join("turn.lock")).with_context(unusable)?;
    tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await?.with_context(unusable)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toolchain_is_given_no_token_password_or_secret_of_wharfies() {
        let own = ["WHARFIE_ADMIN_TOKEN", "WHARFIE_DATABASE", "WHARFIE_SECRETS_KEY", "WHARFIE_TOKEN"];
        let mut command = Command::new("npm");
        hide_settings(&mut command, own.into_iter().chain(["PATH"]).map(OsString::from));
        assert_eq!(Vec::from_iter(command.as_std().get_envs()), own.map(|name| (OsStr::new(name), None)));
    }
}
