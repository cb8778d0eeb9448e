//! Other projects' own libraries, from the Node and Python projects in `tests/clients`.

use serde_json::Value;
use tokio::{process::Command, sync::OnceCell};

use super::guests::{repository, target_folder};

/// Runs one of the Node project's scripts, and gives the JSON that it prints.
pub async fn run(script: &str, arguments: &[&str]) -> Value {
    serde_json::from_slice(&output_of(node(script).await.args(arguments)).await).unwrap()
}

/// The command for one of the Node project's scripts.
pub async fn node(script: &str) -> Command {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let install = async || {
        // An install writes this last, so one that was cut short is done again.
        if !repository().join("tests/clients/node_modules/.package-lock.json").exists() {
            output_of(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])).await;
        }
    };
    INSTALLED.get_or_init(install).await;
    let mut command = Command::new("node");
    command.arg(repository().join(format!("tests/clients/src/{script}.js")));
    command
}

/// The command for one of the Python project's scripts.
pub async fn python(script: &str) -> Command {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let (project, venv) = (repository().join("tests/clients/python"), target_folder().join("python-clients"));
    let install = async || {
        let mut install = Command::new(repository().join("scripts/install-python"));
        output_of(install.arg(&venv).arg(project.join("requirements.txt"))).await;
    };
    INSTALLED.get_or_init(install).await;
    let mut command = Command::new(venv.join("bin/python"));
    command.arg("-B").arg(project.join(format!("{script}.py")));
    command
}

async fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.current_dir(repository().join("tests/clients")).output().await;
    let output = output.expect("these tests need Node.js, npm and Python 3");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
