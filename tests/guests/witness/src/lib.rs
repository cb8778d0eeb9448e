//! Imports every function of the guest contract and has every export. Each release keeps a build of it in
//! `tests/release/`. A job's payload is a JSON string that names what to do, and its result is lines of text.

#![cfg(target_arch = "wasm32")]

mod connector;
mod http;
mod imports;

use std::{thread, time::Duration};

use exports::wharfie::worker::task::{self, Continuation, Outcome};
use wharfie::worker::{job, state, types::Body};

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "package test:witness;
        world all {
            include wharfie:worker/task-worker@0.1.0;
            export wharfie:worker/source@0.1.0;
        }",
    generate_all,
});

const A_CENTURY: u64 = 100 * 365 * 24 * 3600 * 1000;

struct Witness;

export!(Witness);

impl task::Guest for Witness {
    fn run(_: String, payload: Vec<u8>) -> Outcome {
        let lines = match String::from_utf8_lossy(&payload).trim_matches('"') {
            "job" => imports::job(),
            "state" => imports::state(),
            "jobs" => imports::jobs(),
            "settings" => imports::settings(),
            "blobs" => imports::blobs(),
            "sql" => imports::sql(),
            "flow" => imports::flow(),
            "wasi" => imports::wasi(),
            "call" => http::call(),
            "hold" => {
                while state::list_keys("gate", None, 1).unwrap().keys.is_empty() {
                    job::report_progress(0.5, "held");
                    thread::sleep(Duration::from_millis(20));
                }
                vec!["let go".into()]
            }
            "again" => match job::checkpoint() {
                Some(checkpoint) => vec![String::from_utf8(checkpoint).unwrap()],
                None => return Outcome::Again(Continuation { delay: 1, checkpoint: b"half way".into() }),
            },
            "rest" => return Outcome::Again(Continuation { delay: A_CENTURY, checkpoint: b"resting".into() }),
            "snooze" => return Outcome::Snooze(A_CENTURY),
            "abandon" => return Outcome::Abandon("not wanted".into()),
            "retry" => return Outcome::Retry("not yet".into()),
            "fatal" => {
                job::describe_failure("E1", "[1]").unwrap();
                return Outcome::Fatal("never".into());
            }
            other => vec![other.into()],
        };
        Outcome::Done(text(&lines.join("\n")))
    }
}

fn text(text: &str) -> Body {
    Body { content_type: "text/plain".into(), bytes: text.into() }
}
