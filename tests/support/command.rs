//! Running the binary as a user does.

use std::{
    path::{Path, PathBuf},
    process::Output,
};

use serde_json::{Value, json};
use tokio::process::Command;

use super::assert_mentions;

/// The binary under test: the one just built, unless `TEST_WHARFIE_BINARY` names another.
pub fn binary() -> PathBuf {
    std::env::var_os("TEST_WHARFIE_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_wharfie").into()).into()
}

/// The binary, with `home` as its home folder and none of the user's Wharfie settings.
pub fn wharfie(home: &Path) -> Command {
    at_home(Command::new(binary()), home)
}

/// Like [`wharfie`], through a shell that first runs `prelude` and then becomes the binary.
pub(super) fn wharfie_after(prelude: &str, home: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{prelude} && exec "$0" "$@""#)]).arg(binary());
    at_home(shell, home)
}

fn at_home(mut command: Command, home: &Path) -> Command {
    let is_setting =
        |name: &str| ["WHARFIE_", "CAMUNDA_", "OTEL_", "ZEEBE_"].iter().any(|prefix| name.starts_with(prefix));
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command.env("XDG_STATE_HOME", home.join("state")).env_remove("RUST_BACKTRACE").current_dir(home).kill_on_drop(true);
    command
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        command.output().await.unwrap().into()
    }

    /// What a command that must succeed printed.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The printed lines, with single spaces between their words.
    #[track_caller]
    pub fn rows(self) -> Vec<String> {
        self.text().lines().map(single_spaced).collect()
    }

    /// All on both streams, with single spaces between the words.
    pub fn words(&self) -> String {
        single_spaced(&format!("{} {}", self.stdout, self.stderr))
    }

    /// Asserts the exit status, and that the [`Self::words`] hold each of `parts`.
    #[track_caller]
    pub fn assert(&self, status: i32, parts: &[&str]) -> &Self {
        assert_eq!(self.status, status, "{self:#?}");
        assert_mentions(&json!(self.words()), parts);
        self
    }

    /// Asserts the exit status, that nothing was printed, and that the complaint holds each of `parts`.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, parts: &[&str]) {
        assert_eq!((self.status, &*self.stdout), (status, ""), "{}", self.stderr);
        assert_mentions(&json!(self.stderr), parts);
    }

    /// Asserts that it failed, with any status, and that the complaint holds each of `parts`.
    #[track_caller]
    pub fn assert_refuses(&self, parts: &[&str]) {
        assert_ne!(self.status, 0, "{self:#?}");
        assert_mentions(&json!(self.stderr), parts);
    }
}

fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
