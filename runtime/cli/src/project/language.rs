//! The languages that `wharfie` can build, and which of them a folder holds.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ValueEnum;
use include_dir::Dir;
use wharfie_model::manifest::Manifest;

use super::{Template, cargo, javascript, python};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Language {
    /// Rust
    Rust,
    /// JavaScript and TypeScript
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    /// Python
    #[value(alias = "py")]
    Python,
}

impl Language {
    /// The language of the project in `folder`. The first wins, since a second project file is
    /// usually there for a linter.
    pub fn of(folder: &Path) -> Result<Self> {
        let marks = [(Self::Rust, "Cargo.toml"), (Self::Python, "pyproject.toml"), (Self::Js, "package.json")];
        match marks.into_iter().find(|(_, file)| folder.join(file).is_file()) {
            Some((language, _)) => Ok(language),
            None => bail!(
                "{} has no Cargo.toml, package.json or pyproject.toml to tell its language by; for any other \
                 language, build the component yourself and run `wharfie deploy FILE.wasm --manifest wharfie.toml`",
                folder.display()
            ),
        }
    }

    /// The files of a new project. Later folders overwrite earlier ones.
    pub(super) fn layers(self, template: Template) -> Vec<&'static Dir<'static>> {
        match self {
            Self::Rust => cargo::layers(template),
            Self::Js => javascript::layers(template),
            Self::Python => python::layers(template),
        }
    }

    /// Returns the path of the component, which has no manifest in it yet.
    pub(super) async fn build(self, folder: &Path, manifest: &Manifest) -> Result<PathBuf> {
        match self {
            Self::Rust => cargo::build(folder).await,
            Self::Js => javascript::build(folder).await,
            Self::Python => python::build(folder, manifest).await,
        }
    }
}
