//! Which changes in a worker's folder call for a new build.
//!
//! Any file may be source (`include_str!`), so this lists what is not.

use std::path::{self, Path};

/// A folder that holds one of these belongs to cargo, to a server or to Python, whatever it is called.
const MARKS_OF_OUTPUT: [&str; 3] = ["CACHEDIR.TAG", "wharfie.lock", "pyvenv.cfg"];

/// Whether a change at `changed`, which may no longer exist, can alter the build of `folder`.
pub fn is_source(folder: &Path, changed: &Path) -> bool {
    // Watchers report paths as given, absolute or resolved, depending on the system.
    let spellings = [Ok(folder.to_owned()), path::absolute(folder), folder.canonicalize()];
    let Some(within) = spellings.iter().flatten().find_map(|folder| changed.strip_prefix(folder).ok()) else {
        return false;
    };
    let names = Vec::from_iter(within.iter().map(|name| name.to_string_lossy()));
    let is_output = |inner: &Path| MARKS_OF_OUTPUT.iter().any(|mark| folder.join(inner).join(mark).exists());
    names.first().is_some_and(|top| !is_target(top))
        && !names.iter().any(|name| is_ignored(name))
        && !within.ancestors().take(names.len()).any(is_output)
}

/// Cargo makes the folder under its name plus six random characters, then renames it.
fn is_target(name: &str) -> bool {
    name.strip_prefix("target")
        .is_some_and(|rest| matches!(rest.len(), 0 | 6) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

fn is_ignored(name: &str) -> bool {
    let is_hidden = name.starts_with('.') && name != ".cargo";
    // Vim tries whether a folder is writable with a file named 4913.
    let is_from_editor = name == "4913"
        || name.starts_with('#')
        || ["~", ".swp", ".swx", ".tmp", ".bak", "___"].iter().any(|ending| name.ends_with(ending));
    // Installing packages writes these, so a build would call for the next one.
    let is_installed =
        matches!(name, "node_modules" | "package-lock.json" | "__pycache__") || name.ends_with(".egg-info");
    is_hidden || is_from_editor || is_installed || name == "wharfie-data"
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_authors_files_are_source() {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join(".hidden/target/worker");
        for (output, mark) in [("out", "CACHEDIR.TAG"), ("var/data", "wharfie.lock"), ("env", "pyvenv.cfg")] {
            fs::create_dir_all(folder.join(output)).unwrap();
            fs::write(folder.join(output).join(mark), "").unwrap();
        }
        for file in ["wharfie.toml", "src/lib.rs", "src/target/mod.rs", "targets.txt", ".cargo/config.toml"] {
            assert!(is_source(&folder, &folder.join(file)), "{file}");
        }
        let outputs = ["", "target/a.wasm", "targetAb3xYz", "out/a", "var/data", "var/data/a", "wharfie-data/a"];
        let litter = [".git/index", "src/.lib.rs.swp", "src/lib.rs~", "src/#lib.rs#", "4913", "a.rs___jb_tmp___"];
        let installed = ["node_modules/a/b.js", "package-lock.json", "src/__pycache__/a.pyc", "env/lib/a.py"];
        for file in outputs.into_iter().chain(litter).chain(installed) {
            assert!(!is_source(&folder, &folder.join(file)), "{file}");
        }
        assert!(!is_source(&folder, &outer.path().join("other.rs")));
    }

    #[test]
    fn a_relative_folder_matches_an_absolute_change() {
        assert!(is_source(Path::new("."), &path::absolute("src/main.rs").unwrap()));
    }
}
