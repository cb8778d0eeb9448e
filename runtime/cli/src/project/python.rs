//! Building a Python worker: checking for a Python, and handing over to the layer's own builder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use wharfie_model::manifest::Manifest;

use super::{
    BUILD_FOLDER, Template,
    tool::{run, tool},
    wit,
};

static TASK: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/python");
static CONNECTOR: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/python-connector");

/// Where the layer is in a project. A new one has it from the start, so that its tests run before any build.
const LAYER: &str = ".wharfie/sdk";

const OLDEST: (u32, u32) = (3, 11);
const REMEDY: &str = "install Python 3.11 or later (https://www.python.org/downloads/), first on the PATH";

/// The files of a new project. Later folders overwrite earlier ones.
pub fn layers(template: Template) -> Vec<&'static Dir<'static>> {
    match template {
        Template::Task => vec![&TASK],
        Template::Connector => vec![&TASK, &CONNECTOR],
    }
}

/// Builds the project in `folder`, and returns the path of its component.
pub async fn build(folder: &Path, manifest: &Manifest) -> Result<PathBuf> {
    check_version(folder).await?;
    let (build, layer) = (folder.join(BUILD_FOLDER), folder.join(LAYER));
    // The builder leaves out the exports that the source does not define.
    wit::write(&build.join("wit"), wit::Exports { reply: true, source: true })?;
    // What another release left must not pass for part of this one's layer.
    _ = fs::remove_dir_all(&layer);
    let embedded = TASK.get_dir(LAYER).context("this binary lacks the Python layer")?;
    fs::create_dir_all(&layer)
        .and_then(|()| embedded.extract(folder))
        .with_context(|| format!("cannot write {}", layer.display()))?;

    let mut builder = tool("python3", folder);
    // `-P` keeps the project's own modules from standing in for the builder's.
    builder.args(["-BP", "-X", "utf8", "-m", "wharfie_build"]).env("PYTHONPATH", LAYER).args(likely_exports(manifest));
    let problem = run(builder, REMEDY).await?;
    ensure!(problem.is_empty(), "{}", problem.trim_end());
    Ok(build.join("component.wasm"))
}

async fn check_version(folder: &Path) -> Result<()> {
    let mut python = tool("python3", folder);
    python.arg("--version");
    let found = run(python, REMEDY).await?;
    let mut numbers = found.trim().trim_start_matches("Python ").split('.').map_while(|part| part.parse::<u32>().ok());
    let version = numbers.next().zip(numbers.next());
    ensure!(version >= Some(OLDEST), "`python3` is {}, which is too old; {REMEDY}", found.trim());
    Ok(())
}

/// The builder's first guess.
fn likely_exports(manifest: &Manifest) -> impl Iterator<Item = &'static str> {
    let wit::Exports { reply, source } = wit::Exports::of(manifest);
    let task = !manifest.queues.is_empty() || !(reply || source);
    [("task", task), ("reply", reply), ("source", source)].into_iter().filter_map(|(name, is)| is.then_some(name))
}
