//! Python workers from `wharfie new` to a running job, and the builds that are refused.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::json;
use tokio::process::Command;

use crate::support::{Ran, Site, assert_mentions, guests, projects, upstream::MockUpstream, wharfie};

async fn new_project(site: &Site, template: &str) -> PathBuf {
    Ran::of(wharfie(site.home()).args(["new", template, "--lang", "python", "--template", template])).await.text();
    site.home().join(template)
}

async fn copy(from: &str, to: &Path) {
    Ran::of(Command::new("cp").arg("-RL").arg(guests::repository().join(from)).arg(to)).await.text();
}

async fn unit_tests_pass(project: &Path) {
    let ran = Ran::of(Command::new("python3").args(["-B", "-m", "unittest"]).current_dir(project)).await;
    assert!(ran.status == 0 && !ran.stderr.contains("Ran 0"), "{ran:#?}");
}

#[tokio::test]
async fn a_new_project_greets_imports_late_shows_its_own_stack_and_never_repeats_chance() {
    let site = Site::bare(None);
    unit_tests_pass(&new_project(&site, "connector").await).await;
    let project = new_project(&site, "task").await;
    unit_tests_pass(&project).await;

    let worker = project.join("src/worker.py");
    fs::write(&worker, fs::read_to_string(&worker).unwrap() + "import extra\n").unwrap();
    copy("tests/python/extra.py", &project.join("src")).await;
    copy("tests/python/notes", &project.join("src")).await;
    // Its build is kept for the next run, so it needs a lasting place.
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-task");
    _ = fs::remove_dir_all(kept.join("src"));
    Ran::of(Command::new("cp").arg("-R").arg(project.join(".")).arg(&kept)).await.text();
    // Two at once, as when a deploy meets a save under `wharfie dev`.
    let (component, _) = tokio::join!(projects::build(&kept, "task"), projects::build(&kept, "task"));
    let server = site.with_component("python-task", &component).await.start(&[]).await;
    let queues = "[queues.greet]\n[queues.late]\n[queues.chance]\n[queues.crash]\nretry = { attempts = 1 }";
    server.upload("task", component, queues).await.json(201);

    assert_eq!(server.run("greet", &json!({"name": "Ada"})).await["result"], json!({"greeting": "Hello, Ada!"}));
    assert_mentions(&server.run("greet", &json!({})).await["error"], &["`name`"]);

    let late = server.run("late", &json!(null)).await;
    let note = "kept beside the code\n";
    assert_eq!(late["result"]["notes"], json!([note, note, note]), "{late}");
    assert_eq!((&late["result"]["submodule"], &late["result"]["codec"]), (&json!("a"), &json!("93fa967b")));
    let missing = late["result"]["missing"].as_array().unwrap();
    for (module, is_missing) in [("ssl", true), ("sqlite3", false), ("statistics", false), ("tarfile", false)] {
        assert_eq!(missing.contains(&json!(module)), is_missing, "{missing:?}");
    }

    let stack = server.run("crash", &json!(null)).await["error"].clone();
    assert_mentions(&stack, &["TypeError: a key must be a `str`", "File \"src/extra.py\"", "ctx.state.get(404)"]);
    assert_eq!(stack.as_str().unwrap().matches("File ").count(), 1, "{stack}");

    let (first, second) = (server.run("chance", &json!(null)).await, server.run("chance", &json!(null)).await);
    for index in 0..5 {
        assert_ne!(first["result"][index], second["result"][index], "{first}");
    }
}

#[tokio::test]
async fn the_meetings_example_reads_a_calendar_with_a_package_and_reminds_once() {
    let project = guests::repository().join("guests/meetings");
    let component = projects::build(&project, "meetings").await;
    unit_tests_pass(&project).await;

    let mock = MockUpstream::start(async |_| {
        "BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:1\r\nSUMMARY:Café\r\n\
         DTSTART;TZID=Asia/Tokyo:20990101T180000\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    })
    .await;
    // So far ahead that the reminder is due at once.
    let sections = fs::read_to_string(project.join("wharfie.toml"))
        .unwrap()
        .replace("name = \"meetings\"\n", "")
        .replace("minutes_ahead = 10", "minutes_ahead = 50000000")
        .replace("*/15 * * * *", "0 0 29 2 *")
        .replace("https://calendar.example.com", &format!("{}/calendar", mock.url))
        .replace("https://chat.example.com", &format!("{}/chat", mock.url));
    let server = Site::bare(None).with_component("meetings", &component).await.start(&[]).await;
    server.set_secret("CHAT_TOKEN", "chat-token").await;
    server.upload("meetings", component, &sections).await.json(201);

    for planned in [1, 0] {
        let job = server.run("calendar", &json!(null)).await;
        assert_eq!(job["result"], planned, "{job}");
    }
    server.until_count("reminders", "done", 1).await;
    let posted = Vec::from_iter(mock.requests().into_iter().filter(|request| request.uri() == "/chat/messages"));
    assert_eq!(posted.len(), 1);
    assert_eq!(posted[0].body(), r#"{"text":"Café starts at 09:00"}"#);
    assert_eq!(posted[0].headers()["authorization"], "Bearer chat-token");
}

#[tokio::test]
async fn a_missing_or_old_python_and_a_syntax_error_name_their_cause_and_remedy() {
    let site = Site::bare(None);
    let project = new_project(&site, "task").await;
    let refused = async |path: Option<&Path>, parts: &[&str]| {
        let mut command = wharfie(site.home());
        Ran::of(command.arg("build").arg(&project).envs(path.map(|path| ("PATH", path)))).await.assert_refuses(parts);
    };
    let programs = site.home().join("programs");
    fs::create_dir(&programs).unwrap();
    refused(Some(&programs), &["`python3` is not on the PATH", "install Python 3.11"]).await;

    fs::write(programs.join("python3"), "#!/bin/sh\necho Python 3.9.18\n").unwrap();
    fs::set_permissions(programs.join("python3"), fs::Permissions::from_mode(0o755)).unwrap();
    refused(Some(&programs), &["Python 3.9.18, which is too old", "install Python 3.11"]).await;

    fs::write(project.join("src/worker.py"), "\ndef greet(:\n").unwrap();
    refused(None, &["src/worker.py", "line 2", "def greet(:", "SyntaxError", "mend that line"]).await;
}
