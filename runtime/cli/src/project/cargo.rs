//! Compiling a Rust worker with the author's own toolchain.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::{
    Template,
    tool::{run, tool},
};

static TASK: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/rust");
/// The files in which a connector differs.
static CONNECTOR: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/connector");

const TARGET: &str = "wasm32-wasip2";
const INSTALL_RUST: &str = "install Rust from https://rustup.rs";

/// The fields that only cargo's `compiler-artifact` messages have together.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
}

/// The files of a new project. Later folders overwrite earlier ones.
pub fn layers(template: Template) -> Vec<&'static Dir<'static>> {
    match template {
        Template::Task => vec![&TASK],
        Template::Connector => vec![&TASK, &CONNECTOR],
    }
}

/// Compiles the package in `folder` and returns the path of its component.
pub async fn build(folder: &Path) -> Result<PathBuf> {
    let package = folder.join("Cargo.toml");
    let package = package
        .canonicalize()
        .with_context(|| format!("cannot open {}, which a Rust worker needs", package.display()))?;
    add_target_if_missing(folder).await?;

    let mut cargo = tool("cargo", folder);
    cargo.args(["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    // The user meant a relative path from where they are, and cargo runs elsewhere.
    if let Some(target) = env::var_os("CARGO_TARGET_DIR").and_then(|target| path::absolute(target).ok()) {
        cargo.env("CARGO_TARGET_DIR", target);
    }
    let messages = run(cargo, INSTALL_RUST).await?;
    find_component(&messages, &package).with_context(|| {
        format!("cargo built no component; add to {}:\n\n[lib]\ncrate-type = [\"cdylib\"]", package.display())
    })
}

async fn add_target_if_missing(folder: &Path) -> Result<()> {
    let mut rustc = tool(env::var_os("RUSTC").unwrap_or("rustc".into()), folder);
    rustc.args(["--print", "target-libdir", "--target", TARGET]);
    if Path::new(run(rustc, INSTALL_RUST).await?.trim_end()).is_dir() {
        return Ok(());
    }
    let mut rustup = tool("rustup", folder);
    rustup.args(["target", "add", TARGET]);
    let remedy = format!("add the target the way you installed Rust, or {INSTALL_RUST}");
    run(rustup, &remedy).await.with_context(|| format!("Rust's {TARGET} target is missing"))?;
    Ok(())
}

/// Other lines are skipped, since a procedural macro may print anything.
fn find_component(messages: &str, package: &Path) -> Option<PathBuf> {
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter(|artifact| artifact.executable.is_none())
        .filter(|artifact| artifact.manifest_path.canonicalize().is_ok_and(|path| path == package))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension() == Some("wasm".as_ref()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_component_is_the_packages_own_library() {
        let ours = Path::new(env!("CARGO_MANIFEST_PATH")).canonicalize().unwrap();
        let messages = [
            json!("printed by a macro"),
            json!({"manifest_path": "/", "filenames": ["dependency.wasm"], "executable": null}),
            json!({"manifest_path": ours, "filenames": ["tool.wasm"], "executable": "tool.wasm"}),
            json!({"manifest_path": ours, "filenames": ["libours.rlib", "ours.wasm"], "executable": null}),
        ];
        let messages = messages.map(|message| message.to_string()).join("\n");
        assert_eq!(find_component(&messages, &ours), Some("ours.wasm".into()));
    }

    #[tokio::test]
    async fn a_missing_tool_is_named_with_its_remedy() {
        let folder = tempfile::tempdir().unwrap();
        let mut cargo = tool("cargo", folder.path());
        cargo.env("PATH", folder.path());
        let error = run(cargo, INSTALL_RUST).await.unwrap_err();
        assert_eq!(error.to_string(), format!("`cargo` is not on the PATH; {INSTALL_RUST}"));
    }
}
