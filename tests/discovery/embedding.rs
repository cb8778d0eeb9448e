//! The example of a custom runtime.

use std::{fs, path::Path, process::Stdio};

use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{assert_mentions, guests};

#[tokio::test]
async fn a_custom_runtime_deploys_and_answers_through_its_own_bridge() {
    let example = Path::new(env!("CARGO_BIN_EXE_wharfie")).with_file_name("examples/chat");
    assert!(example.exists(), "build the example first: cargo test --workspace --no-run");
    let home = TempDir::new().unwrap();
    let write = |file: &str, content: &[u8]| fs::write(home.path().join(file), content).unwrap();
    write("greeter.wasm", &guests::component("hello"));
    write(
        "greeter.toml",
        b"name = 'greeter'\n[bridges.chat]\ncommand = '/greet'\n[input_schemas.greeter]\nrequired = ['name']",
    );
    write("typo.wasm", &guests::component("hello"));
    write("typo.toml", b"name = 'typo'\n[bridges.chat]\ncomand = '/typo'");
    write("lines", b"/greet {\"name\": \"Ada\"}\n/greet\n/typo\n");

    let lines = Stdio::from(fs::File::open(home.path().join("lines")).unwrap());
    let mut command = Command::new(example);
    let output = command
        .args(["data", "typo", "greeter"])
        .current_dir(&home)
        .stdin(lines)
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_mentions(&String::from_utf8_lossy(&output.stderr).into(), &["did you mean `command`?"]);
    let answers = [
        r#"{"greeting":"Hello, Ada!"}"#,
        r#"error: the input does not fit its schema: "name" is a required property"#,
        "error: no worker has this command",
    ];
    assert_eq!(Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines()), answers);
}
