//! Making a new project from the template in the binary.
//!
//! The template reaches the SDK, the WIT and `guests/hello` by symlink, so each has one source. A
//! file named `….in` loses that ending and has its `{{…}}` filled in; the ending also keeps
//! `cargo package` from dropping a folder that holds a `Cargo.toml`.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail};
use include_dir::Dir;
use wharfie_model::name::Name;

use super::Language;

/// The kinds of project.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Template {
    /// A function that runs a queue's jobs
    Task,
    /// A connector, which reads a source of content page by page
    Connector,
}

impl Template {
    /// What to type in the new folder.
    pub fn first_step(self) -> &'static str {
        match self {
            Self::Task => r#"wharfie dev --enqueue '{"name":"Ada"}'"#,
            Self::Connector => "wharfie dev\n\nThen give it a connection with `wharfie connections create`.",
        }
    }
}

/// Makes a worker in `folder`, which is absent or empty, and names it after the folder.
pub fn create(folder: &Path, language: Language, template: Template) -> Result<()> {
    let name = worker_name(folder)?;
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => bail!("{} is not empty; name a new or empty folder", folder.display()),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(error).with_context(|| format!("cannot use {} as a worker's folder", folder.display()));
        }
        _ => {}
    }
    language.layers(template).into_iter().try_for_each(|layer| unpack(layer, folder, &name))
}

fn worker_name(folder: &Path) -> Result<Name> {
    // `.` has a name only once it is resolved.
    let resolved = folder.canonicalize().unwrap_or_default();
    let last = folder.file_name().or(resolved.file_name()).unwrap_or_default();
    last.to_string_lossy().parse().context("the worker is named after its folder")
}

/// The prefix keeps clear of all that cargo refuses or confuses: a leading digit, a keyword, or the
/// name of a built-in crate or a dependency.
fn package_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(["worker"].into_iter().chain(words)).join("-").to_lowercase()
}

fn unpack(template: &Dir, root: &Path, name: &str) -> Result<()> {
    let folder = root.join(template.path());
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for file in template.files() {
        let mut path = root.join(file.path());
        let written = match file.contents_utf8().filter(|_| path.extension() == Some("in".as_ref())) {
            Some(text) => {
                path.set_extension("");
                fs::write(&path, text.replace("{{name}}", name).replace("{{package}}", &package_name(name)))
            }
            None => fs::write(&path, file.contents()),
        };
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    template.dirs().try_for_each(|inner| unpack(inner, root, name))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use wharfie_model::manifest::{FILE_NAME, Manifest};

    use super::*;

    #[test]
    fn any_worker_name_gives_a_project_that_cargo_accepts_inside_another_workspace() {
        let outer = tempfile::tempdir().unwrap();
        fs::write(outer.path().join("Cargo.toml"), "[workspace]\n").unwrap();
        for name in ["my.worker", "2fa", "test", "serde", "_", "A__b-"] {
            let folder = outer.path().join(name);
            create(&folder, Language::Rust, Template::Task).unwrap();
            let manifest = Manifest::parse(&fs::read_to_string(folder.join(FILE_NAME)).unwrap(), None).unwrap();
            assert_eq!(&*manifest.name, name);
            for file in [".gitignore", "src/lib.rs", "sdk/rust/wit/worker.wit", "sdk/rust-macro/Cargo.toml"] {
                assert!(folder.join(file).is_file(), "{file}");
            }
            let read = ["metadata", "--no-deps", "--format-version", "1"];
            let cargo = Command::new(env!("CARGO")).args(read).current_dir(&folder).output().unwrap();
            assert!(cargo.status.success() && cargo.stderr.is_empty(), "{cargo:?}");
        }
    }

    #[test]
    fn a_refusal_changes_nothing() {
        let outer = tempfile::tempdir().unwrap();
        let error = create(&outer.path().join("my worker"), Language::Rust, Template::Task).unwrap_err();
        assert!(format!("{error:#}").contains("not a valid name"));
        assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 0);

        let used = outer.path().join("used");
        fs::create_dir(&used).unwrap();
        fs::write(used.join("Cargo.toml"), "mine").unwrap();
        assert!(create(&used, Language::Rust, Template::Task).unwrap_err().to_string().contains("not empty"));
        assert!(create(&used.join("Cargo.toml"), Language::Rust, Template::Task).is_err());
        assert_eq!(fs::read_to_string(used.join("Cargo.toml")).unwrap(), "mine");
        assert_eq!(fs::read_dir(&used).unwrap().count(), 1);
    }
}
