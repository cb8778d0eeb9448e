//! A worker's folder on the author's machine: making one, building it, and telling what in it is source.

mod cargo;
mod javascript;
mod language;
mod python;
mod scaffold;
mod sources;
mod tool;
mod wit;

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use wharfie_model::{
    manifest::{FILE_NAME, Manifest},
    name::Name,
    text,
};

pub use self::{
    language::Language,
    scaffold::{Template, create},
    sources::is_source,
};

/// Where a JavaScript or Python build keeps all that it makes, within the worker's folder.
const BUILD_FOLDER: &str = ".wharfie";

/// A component that is ready to deploy.
#[derive(Debug)]
pub struct Built {
    /// Its file, with the manifest embedded.
    pub path: PathBuf,
    /// The worker's name in the manifest.
    pub name: Name,
}

/// Builds the worker in `folder`. The compiler's messages go to stderr, and nothing to stdout.
///
/// Dropping the future stops the build.
pub async fn build(folder: &Path) -> Result<Built> {
    let manifest = read_manifest(folder)?;
    let parsed = Manifest::parse(&manifest, None)?;
    let language = Language::of(folder)?;
    // Cargo has a lock of its own. The others share their files from the first that is written to the last that is read.
    let _turn =
        if language == Language::Rust { None } else { Some(tool::take_turn(&folder.join(BUILD_FOLDER)).await?) };
    let compiled = language.build(folder, &parsed).await?;
    let component = fs::read(&compiled).with_context(|| format!("cannot read {}", compiled.display()))?;
    let component = wharfie_sandbox::embed_manifest(&component, &manifest)
        .with_context(|| format!("cannot embed the manifest in {}", compiled.display()))?;

    let outputs = match language {
        // Cargo's own file is a hard link into its cache, so it must stay as it is.
        Language::Rust => compiled.with_file_name("wharfie"),
        Language::Js | Language::Python => folder.join(BUILD_FOLDER).join("dist"),
    };
    let name = parsed.name;
    let path = outputs.join(format!("{name}.wasm"));
    write_atomically(&outputs, &path, &component).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Built { path, name })
}

/// Writes the WIT for the worker in `folder` into its `wit` folder, and returns that.
pub fn write_wit(folder: &Path) -> Result<PathBuf> {
    let (manifest, wit) = (Manifest::parse(&read_manifest(folder)?, None)?, folder.join("wit"));
    wit::write(&wit, wit::Exports::of(&manifest))?;
    Ok(wit)
}

fn read_manifest(folder: &Path) -> Result<String> {
    let path = folder.join(FILE_NAME);
    match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            bail!("there is no {}; name a worker's folder, or make one with `wharfie new NAME`", path.display())
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        Ok(bytes) => Ok(text::read(path.display(), &bytes)?.to_owned()),
    }
}

fn write_atomically(folder: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(folder)?;
    // Made like any other file: a temporary file's own permissions would keep other users from reading it.
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_that_is_no_worker_is_refused_before_any_compiling() {
        let folder = tempfile::tempdir().unwrap();
        let error = async || build(folder.path()).await.unwrap_err().to_string();
        assert!(error().await.contains("wharfie new"));

        let cases: [(&[u8], _); 3] =
            [(b"\xff\xfen\0", "UTF-8"), (b"nmae = 'a'", "did you mean `name`"), (b"name = 'a'", "Cargo.toml")];
        for (manifest, cause) in cases {
            fs::write(folder.path().join(FILE_NAME), manifest).unwrap();
            let error = error().await;
            assert!(error.contains(cause), "{error}");
        }
    }
}
