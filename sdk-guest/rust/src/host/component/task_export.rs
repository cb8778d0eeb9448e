//! The export `wharfie:worker/task`. It has bindings of its own so that a component can go without it.

#![allow(unsafe_code, reason = "generated calls across the component boundary")]

use self::exports::wharfie::worker::task;
use super::{Host, milliseconds};
use crate::{Context, Error, Outcome, handler::dispatch};

wit_bindgen::generate!({
    path: "wit",
    inline: "package wharfie:sdk; world task-export { export wharfie:worker/task@0.1.0; }",
    with: { "wharfie:worker/types@0.1.0": super::types },
});

struct Worker;

export!(Worker);

impl task::Guest for Worker {
    fn run(queue: String, payload: Vec<u8>) -> task::Outcome {
        let context = Context { host: Host { queue } };
        match dispatch(&context, &context.host.queue, payload) {
            Ok(Outcome::Done(result)) => task::Outcome::Done(result.into()),
            Ok(Outcome::Again { delay, checkpoint }) => {
                task::Outcome::Again(task::Continuation { delay: milliseconds(delay), checkpoint })
            }
            Err(Error::Snooze(delay)) => task::Outcome::Snooze(milliseconds(delay)),
            Err(Error::Abandon(reason)) => task::Outcome::Abandon(reason),
            Err(Error::Retry(cause)) => task::Outcome::Retry(cause),
            Err(Error::Fatal(cause) | Error::BadRequest(cause)) => task::Outcome::Fatal(cause),
        }
    }
}
