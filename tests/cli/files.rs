//! `wharfie enqueue --file`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{Ran, start, with_input, with_outside_queue};
use crate::support::{Server, assert_mentions};

async fn from_file(server: &Server, text: impl AsRef<[u8]>, flags: &str) -> Ran {
    fs::write(server.site.home().join("jobs.json"), text).unwrap();
    server.cli(format!("enqueue out --file jobs.json {flags}").trim_end()).await
}

async fn from_stdin(server: &Server, text: &str, flags: &[&str]) -> Ran {
    with_input(server.command().args(["enqueue", "out", "--file", "-"]).args(flags), text.as_bytes()).await.into()
}

async fn payloads(server: &Server) -> Value {
    server.all_jobs("queue=out").await.iter().map(|job| job["payload"].clone()).collect()
}

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

/// A way to `server` that loses the answers to the first `lost` batches, after they are stored.
async fn lossy_proxy(server: &Server, mut lost: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, target) = (format!("http://{}", listener.local_addr().unwrap()), server.url.replace("http://", ""));
    tokio::spawn(async move {
        loop {
            let (mut near, mut far) = (listener.accept().await.unwrap().0, TcpStream::connect(&target).await.unwrap());
            let ((mut requests, mut to_client), (mut answers, mut to_server)) = (near.split(), far.split());
            let pass_answers = async {
                let mut piece = [0; 4096];
                while let Ok(count @ 1..) = answers.read(&mut piece).await {
                    if piece.starts_with(b"HTTP/1.1 202") && lost > 0 {
                        lost -= 1;
                        break;
                    }
                    to_client.write_all(&piece[..count]).await.unwrap();
                }
            };
            tokio::select! {
                _ = io::copy(&mut requests, &mut to_server) => {}
                () = pass_answers => {}
            }
        }
    });
    url
}

#[tokio::test]
async fn a_file_of_several_batches_becomes_jobs_in_its_order() {
    let server = with_outside_queue().await;
    let array = Value::from_iter(0..10_001);
    assert_eq!(from_file(&server, array.to_string(), "").await.text(), "Added 10001 jobs to out\n");
    assert_eq!(payloads(&server).await, array);
}

#[tokio::test]
async fn files_as_people_save_them_give_the_same_jobs() {
    let server = with_outside_queue().await;
    for text in [
        "{\"n\":1}\n\"é\"\n",
        "\u{feff}\r\n{\"n\":1}\r\n\r\n\"é\"",
        "{\n  \"n\": 1\n}\n\"é\"\n",
        "\u{feff}[\r\n  {\"n\": 1},\r\n\r\n  \"é\"\r\n]\r\n",
    ] {
        from_file(&server, text, "").await.text();
        assert_eq!(payloads(&server).await, json!([{"n": 1}, "é"]), "{text:?}");
        server.cli("queues purge out --yes").await.text();
    }
    let utf16 = Vec::from_iter("\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes));
    from_file(&server, utf16, "").await.assert_fails(1, &["UTF-16", "save it"]);
}

#[tokio::test]
async fn one_bad_line_in_a_file_adds_no_job() {
    let server = with_outside_queue().await;
    from_file(&server, numbers(6000) + "{oops}\n", "").await.assert_fails(1, &["no job", "jobs.json", "line 6001"]);
    for (member, cause) in [
        (r#"{"payload":2,"delay":5}"#, "field `delay`"),
        (r#"{"payload":2,"kye":"a"}"#, "unknown field `kye`"),
        (r#"{"payload":2,"key":""}"#, "key"),
        (r#"{"payload":2,"replace":true}"#, "unique"),
        ("[2]", "object"),
    ] {
        let text = format!("{{\"payload\":1}}\n{member}");
        from_file(&server, text, "--members").await.assert_fails(1, &["no job", "line 2", cause]);
    }
    from_file(&server, "1\n", "--skip 2").await.assert_fails(1, &["only 1 item"]);
    server.cli("enqueue out --members").await.assert_fails(2, &["--file"]);
    server.cli("enqueue out {} --file jobs.json").await.assert_fails(2, &["--file"]);
    assert_eq!(payloads(&server).await, json!([]));
}

#[tokio::test]
async fn input_with_two_readings_is_refused_until_a_flag_picks_one() {
    let server = with_outside_queue().await;
    let member = r#"{"payload":1,"key":"a"}"#;
    from_file(&server, member, "").await.assert_fails(1, &["--members", "--payloads"]);
    from_stdin(&server, "[1]\n[2]\n", &[]).await.assert_fails(1, &["line 2", "--lines", "No job was added"]);
    for (text, flag) in
        [(member, "--members"), (member, "--payloads"), (r#"{"payload":1,"to":2}"#, ""), ("[3]", "--lines")]
    {
        from_file(&server, text, flag).await.text();
    }
    let mut found = Vec::from_iter(payloads(&server).await.as_array().unwrap().iter().map(Value::to_string));
    found.sort();
    assert_eq!(found, ["1", "[3]", r#"{"key":"a","payload":1}"#, r#"{"payload":1,"to":2}"#]);
}

#[tokio::test]
async fn flags_fill_in_what_a_member_leaves_out() {
    let server = with_outside_queue().await;
    let text = r#"[{"payload":1,"priority":9,"tag":"own","unique":"u","headers":{"a":"own"}},
        {"payload":2}, {"payload":3,"unique":"u"}]"#;
    let ran = from_file(&server, text, "--members --priority 2 --tag all --header a=all").await;
    assert_eq!(ran.text(), "Added 2 jobs to out, and left out 1 duplicate\n");
    let jobs = server.all_jobs("queue=out").await;
    assert_eq!(
        Value::from_iter(jobs.iter().map(|job| json!([job["priority"], job["tags"], job["headers"]["a"]]))),
        json!([[9, ["all", "own"], "own"], [2, ["all"], "all"]])
    );
}

#[tokio::test]
async fn a_pipe_is_sent_up_to_its_bad_line_and_resumes_there() {
    let server = with_outside_queue().await;
    from_stdin(&server, "0\n\n1\n2,\n3\n", &[]).await.assert_fails(1, &["line 4", "Accepted 2 items", "--skip 2"]);
    let resumed = from_stdin(&server, &numbers(4), &["--skip", "2", "--json"]).await;
    assert_eq!(resumed.json(), json!({"accepted": 2, "duplicates": 0}));
    assert_eq!(payloads(&server).await, json!([0, 1, 2, 3]));
}

#[tokio::test]
async fn a_slow_pipe_is_not_held_back_and_an_interruption_is_accounted_for() {
    let server = with_outside_queue().await;
    let mut child = start(&server, "enqueue out --file -");
    let mut stdin = child.stdin.take().unwrap();
    for count in 1..=2 {
        stdin.write_all(b"{}\n").await.unwrap();
        server.until_count("out", "ready", count).await;
    }
    kill_process(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    let ran = Ran::from(child.wait_with_output().await.unwrap());
    ran.assert_fails(1, &["interrupted"]);
    // The signal may beat the second answer.
    assert!(["--skip 2", "--skip 1 --in-doubt 1"].iter().any(|hint| ran.stderr.contains(hint)), "{}", ran.stderr);
}

#[tokio::test]
async fn a_batch_whose_answer_is_lost_is_retried_and_not_doubled() {
    let server = with_outside_queue().await;
    let ran = from_file(&server, numbers(3), &format!("--url {}", lossy_proxy(&server, 2).await)).await;
    assert_mentions(&json!(ran.stderr), &["trying again"]);
    assert_eq!(ran.text(), "Added 3 jobs to out\n");
    assert_eq!(payloads(&server).await, json!([0, 1, 2]));
}

#[tokio::test]
async fn the_printed_flags_resume_after_a_batch_in_doubt_and_double_nothing() {
    let server = with_outside_queue().await;
    let url = lossy_proxy(&server, usize::MAX).await;
    let ran = from_stdin(&server, &numbers(3), &["--url", &url, "--retry-for", "200ms"]).await;
    ran.assert_fails(3, &["Accepted 0 items", "the next 3 may or may not"]);
    let flags = ran.stderr.rsplit(" with ").next().unwrap().replace('\'', "");
    from_file(&server, numbers(5), &flags).await.text();
    assert_eq!(payloads(&server).await, json!([0, 1, 2, 3, 4]));
}
