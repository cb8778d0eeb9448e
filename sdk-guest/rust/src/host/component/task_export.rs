//! The code behind the export `wharfie:worker/task`.
//!
//! A crate may use `#[task]` many times but define a symbol only once, so the function is always here. It
//! becomes an export of the component only if the component's type says so, and each `#[task]` adds that.

#![allow(unsafe_code, reason = "generated calls across the component boundary")]

use self::exports::wharfie::worker::task;
use super::{Host, milliseconds};
use crate::{Context, Error, Outcome, handler::dispatch};

wit_bindgen::generate!({
    path: "wit",
    inline: "package wharfie:sdk; world task-export { export wharfie:worker/task@0.1.0; }",
    with: { "wharfie:worker/types@0.1.0": super::types },
    // This keeps the export out of the type, as long as `export_task!` is not used.
    pub_export_macro: true,
    export_macro_name: "export_task",
});

/// Generates bindings for the sake of their type alone.
#[doc(hidden)]
#[macro_export]
macro_rules! __declare_task {
    ($($options:tt)*) => {
        const _: () = {
            mod __task {
                $crate::__private::wit_bindgen::generate!({
                    $($options)*
                    runtime_path: "::wharfie_sdk::__private::wit_bindgen::rt",
                });
            }
        };
    };
}

struct Worker;

task::__export_wharfie_worker_task_0_1_0_cabi!(Worker with_types_in task);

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
