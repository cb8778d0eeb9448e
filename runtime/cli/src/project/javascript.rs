//! Building a JavaScript or TypeScript worker: installing the pinned toolchain, whose script does the rest.

use std::{
    env, fs,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::{
    BUILD_FOLDER, Template,
    tool::{run, take_turn, tool},
    wit,
};

static TASK: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/js");
/// The files in which a connector differs.
static CONNECTOR: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/js-connector");
static TOOLCHAIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/js-toolchain");

const OLDEST_NODE: u32 = 20;
const INSTALL_NODE: &str = "install Node.js 20 or later, with npm, from https://nodejs.org";
const LOCK_FILE: &str = "package-lock.json";

/// The files of a new project. Later folders overwrite earlier ones.
pub fn layers(template: Template) -> Vec<&'static Dir<'static>> {
    match template {
        Template::Task => vec![&TASK],
        Template::Connector => vec![&TASK, &CONNECTOR],
    }
}

/// Builds the project in `folder`, and returns the path of its component.
pub async fn build(folder: &Path) -> Result<PathBuf> {
    let mut node = tool("node", folder);
    node.arg("--version");
    check_version(run(node, INSTALL_NODE).await?.trim())?;

    let outputs = path::absolute(folder.join(BUILD_FOLDER))?;
    let shared = env::var_os("WHARFIE_TOOLCHAINS").filter(|folder| !folder.is_empty());
    let toolchain = path::absolute(shared.map_or(outputs.join("toolchains"), PathBuf::from))?.join("js");
    install(&toolchain).await.with_context(|| format!("cannot install the toolchain in {}", toolchain.display()))?;

    // The script replaces the world with one of the exports that the source defines.
    let work = outputs.join("js");
    wit::write(&work.join("wit"), wit::Exports::default())?;
    let mut script = tool("node", folder);
    script.arg(toolchain.join("src/build.js")).arg(&work);
    run(script, INSTALL_NODE).await?;
    Ok(work.join("component.wasm"))
}

fn check_version(version: &str) -> Result<()> {
    let major = version.trim_start_matches('v').split('.').next().and_then(|major| major.parse().ok());
    ensure!(major >= Some(OLDEST_NODE), "`node` is of the version {version:?}; {INSTALL_NODE}");
    Ok(())
}

async fn install(toolchain: &Path) -> Result<()> {
    let _turn = take_turn(toolchain).await?;
    update(&TOOLCHAIN, toolchain)?;

    // Written last, so that an installation which was cut short is made again.
    let (wanted, installed) = (toolchain.join(LOCK_FILE), toolchain.join("node_modules/.installed"));
    if fs::read(&installed).ok() != Some(fs::read(&wanted)?) {
        eprintln!("Installing ComponentizeJS and esbuild in {}", toolchain.display());
        let mut npm = tool("npm", toolchain);
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
        run(npm, INSTALL_NODE).await?;
        fs::copy(wanted, installed)?;
    }
    Ok(())
}

/// Leaves files that are up to date alone, since another build may be reading them.
fn update(files: &Dir, root: &Path) -> Result<()> {
    fs::create_dir_all(root.join(files.path()))?;
    for file in files.files() {
        let path = root.join(file.path());
        if fs::read(&path).ok().as_deref() != Some(file.contents()) {
            fs::write(path, file.contents())?;
        }
    }
    files.dirs().try_for_each(|inner| update(inner, root))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_node_is_refused_with_its_version_and_the_remedy() {
        assert!(["v20.0.0", "v100.1.2"].iter().all(|version| check_version(version).is_ok()));
        for version in ["v18.19.1", "v8.0.0", ""] {
            let error = check_version(version).unwrap_err().to_string();
            assert!(error.contains(version) && error.ends_with(INSTALL_NODE), "{error}");
        }
    }
}
