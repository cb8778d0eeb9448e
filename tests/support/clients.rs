//! Other projects' own libraries, from the Node project in `tests/clients`.

use serde_json::Value;
use tokio::{process::Command, sync::OnceCell};

use super::guests::repository;

/// Runs one of the project's scripts, and gives the JSON that it prints.
pub async fn run(script: &str, arguments: &[&str]) -> Value {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let install = async || {
        // An install writes this last, so one that was cut short is done again.
        if !repository().join("tests/clients/node_modules/.package-lock.json").exists() {
            output_of(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])).await;
        }
    };
    INSTALLED.get_or_init(install).await;
    serde_json::from_slice(&output_of(Command::new("node").arg(format!("src/{script}.js")).args(arguments)).await)
        .unwrap()
}

async fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.current_dir(repository().join("tests/clients")).output().await;
    let output = output.expect("these tests need Node.js and npm");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
