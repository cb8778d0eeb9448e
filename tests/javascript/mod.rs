//! `wharfie new --lang js`, and what `build` says of a project that is at fault. What all languages
//! share is in `languages`.

pub mod quirks;

use std::{fs, path::Path};

use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{Ran, projects::build_command, wharfie};

async fn new_project(template: &str) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    Ran::of(wharfie(home.path()).args(["new", "greeter", "--lang", "js", "--template", template])).await.text();
    home
}

fn write(project: &Path, file: &str, text: &str) {
    fs::create_dir_all(project.join(file).parent().unwrap()).unwrap();
    fs::write(project.join(file), text).unwrap();
}

#[tokio::test]
async fn a_new_project_passes_its_tests_and_each_fault_in_it_is_named_with_its_remedy() {
    let home = new_project("task").await;
    let project = home.path().join("greeter");
    let build = || build_command(home.path(), &project);
    Ran::of(build().env("PATH", home.path()))
        .await
        .assert_refuses(&["`node` is not on the PATH", "install Node.js 20"]);

    let source = fs::read_to_string(project.join("src/index.js")).unwrap();
    fs::remove_file(project.join("src/index.js")).unwrap();
    Ran::of(&mut build()).await.assert_refuses(&["there is no src/index.ts or src/index.js", "\"main\""]);

    // The first of these installs the project's packages, which would remove a stray one.
    write(&project, "src/index.ts", "export const task = (name: string) => {\n  return (;\n};\n");
    Ran::of(&mut build()).await.assert_refuses(&["Unexpected \";\"", "src/index.ts:2:10", "mend it"]);
    write(&project, "node_modules/fast/index.js", "require('fs'); module.exports = require('./fast.node');");
    write(&project, "node_modules/fast/fast.node", "\x7fELF");
    let faults: [(_, &[_]); 5] = [
        ("export { task } from 'fast';", &["fast/fast.node", "native extension", "pure JavaScript"]),
        ("export { open as task } from 'node:fs';", &["\"node:fs\" is a built-in", "`ctx.blobs`", "src/index.ts:1"]),
        ("export { task } from 'absent';", &["\"absent\"", "npm install"]),
        ("export default () => 1;", &["exports no handler", "`task`"]),
        ("\nconst id = crypto.randomUUID();\nexport const task = () => id;", &["in a handler", "src/index.ts:2"]),
    ];
    for (source, parts) in faults {
        write(&project, "src/index.ts", source);
        Ran::of(&mut build()).await.assert_refuses(parts);
    }

    // As TypeScript now, and as an editor on Windows saves it.
    write(&project, "src/index.ts", &format!("\u{feff}{}", source.replace('\n', "\r\n")));
    Ran::of(&mut build()).await.text();
    Ran::of(Command::new("npm").arg("test").current_dir(&project)).await.text();

    let connector = new_project("connector").await;
    let connector = connector.path().join("greeter");
    std::os::unix::fs::symlink(project.join("node_modules"), connector.join("node_modules")).unwrap();
    Ran::of(Command::new("npm").arg("test").current_dir(connector)).await.text();
}
