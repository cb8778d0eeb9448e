//! Other projects' programs, without which a test is skipped on a developer's machine and fails in CI.

use std::{env, io::Write, path::PathBuf};

/// Looks for a program on the PATH.
pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// Passes on what was `found` of the program `name`. If nothing was, says so past the test runner's capture.
pub fn or_skip<T>(name: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        assert!(env::var_os("CI").is_none(), "{name} is not installed, and CI must test with it");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "\n*** NOT TESTED, because {name} is not installed: {test} ***");
    }
    found
}
