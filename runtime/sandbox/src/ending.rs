//! What follows when a guest gives no answer, and how its error reads.

use std::time::Duration;

use wasmtime::{PoolConcurrencyLimitError, Trap, WasmBacktrace, component::ResourceTableError};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi_http::FieldMapError;
use wharfie_model::{
    BadInput,
    attempt::{LogLevel, LogLine, Outcome},
    cut,
    limits::{ERROR_BYTES, PAYLOAD_BYTES, show_bytes},
    quoted,
    time::Period,
};

use crate::{budget::Shortage, capability::http::PIECE_BYTES, guest::RESOURCES, host::Unavailable};

/// Why the host ended an attempt.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("the attempt goes back unspent")]
    Unspent,
    #[error(
        "the attempt timed out after its limit of {}; raise `timeout` under [limits] in wharfie.toml, \
         or do part of the work and answer `again`",
        Period(*.0)
    )]
    TimedOut(Duration),
    #[error(
        "the attempt needed more than its memory limit of {}; use less, or raise `memory` under [limits] in wharfie.toml",
        show_bytes(*.0)
    )]
    MemoryLimit(usize),
    #[error(
        "the attempt needed more than the memory budget of {} that this node has for all guests together; \
         use less, or give the node more memory",
        show_bytes(*.0)
    )]
    MemoryBudget(usize),
    #[error("the worker's component does not export {0}")]
    NoExport(&'static str),
    #[error("a step has ended the run")]
    Ended(Outcome),
    /// It passed a limit on its totals, or broke a rule for steps.
    #[error(transparent)]
    Total(#[from] BadInput),
}

impl From<Shortage> for Stop {
    fn from(shortage: Shortage) -> Self {
        match shortage {
            Shortage::Evicted => Self::Unspent,
            Shortage::NeverFits(budget) => Self::MemoryBudget(budget),
        }
    }
}

impl From<Unavailable> for Stop {
    fn from(_: Unavailable) -> Self {
        Self::Unspent
    }
}

/// The outcome of an attempt that `error` ended; none if it goes back unspent. `open_call` is
/// the host of a call that it left open.
pub fn outcome_of(error: &wasmtime::Error, logs: &[LogLine], open_call: Option<String>) -> Option<Outcome> {
    match error.downcast_ref::<Stop>() {
        Some(Stop::Unspent) => None,
        Some(Stop::Ended(outcome)) => Some(outcome.clone()),
        Some(stop @ Stop::TimedOut(_)) => Some(Outcome::Retry(match open_call {
            Some(host) => format!("{stop}. Its call to {} had not ended", quoted(&host)),
            None => stop.to_string(),
        })),
        Some(stop) => Some(Outcome::Fatal(stop.to_string())),
        None if error.is::<PoolConcurrencyLimitError>() => None,
        None if is_out_of_call_fuel(error) => Some(Outcome::Fatal(format!(
            "the guest handed the host a value far past the limit of {}; make it smaller, or split it",
            show_bytes(PAYLOAD_BYTES)
        ))),
        None => {
            let cause = panic_message(logs).unwrap_or_else(|| describe(error));
            Some(Outcome::Retry(cut(cut(cause, ERROR_BYTES / 2) + &backtrace(error), ERROR_BYTES)))
        }
    }
}

/// Wasmtime keeps this error's type private.
fn is_out_of_call_fuel(error: &wasmtime::Error) -> bool {
    error.root_cause().to_string().contains("fuel allocated for hostcalls")
}

fn describe(error: &wasmtime::Error) -> String {
    if is_stack_overflow(error) {
        "stack overflow: the guest's calls went too deep; look for endless recursion, or keep large values on the heap"
            .into()
    } else if let Some(I32Exit(status)) = error.downcast_ref() {
        format!("the guest exited with status {status} and gave no answer; return from the handler instead")
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        format!("the guest holds more than the limit of {RESOURCES} resources; drop those that it is done with")
    } else if let Some(FieldMapError::TotalSizeTooBig | FieldMapError::TooManyFields) = error.downcast_ref() {
        format!("the guest's HTTP headers are past the limit of {}; send less in them", show_bytes(PIECE_BYTES))
    } else {
        let causes = error.chain().map(|cause| cause.to_string()).filter(|cause| !cause.contains("wasm backtrace"));
        format!("the guest trapped: {}", causes.collect::<Vec<_>>().join(": "))
    }
}

/// Rust and C keep a second stack at the bottom of linear memory. When that one overflows, its
/// pointer wraps round to the top of the address space, and only the error's text has the address.
fn is_stack_overflow(error: &wasmtime::Error) -> bool {
    let has_wrapped = |cause: String| {
        let address = cause.split_once("wasm address 0x").and_then(|(_, rest)| rest.split(' ').next());
        address.and_then(|hex| u32::from_str_radix(hex, 16).ok()).is_some_and(|address| address >= 0xff00_0000)
    };
    match error.downcast_ref() {
        Some(Trap::StackOverflow) => true,
        Some(Trap::MemoryOutOfBounds) => error.chain().any(|cause| has_wrapped(cause.to_string())),
        _ => false,
    }
}

/// The last panic that Rust's default hook wrote to stderr.
fn panic_message(logs: &[LogLine]) -> Option<String> {
    let stderr: Vec<&str> =
        logs.iter().filter(|line| line.level == LogLevel::Stderr).map(|line| line.message.as_str()).collect();
    let start = stderr.iter().rposition(|line| line.starts_with("thread '") && line.contains(" panicked at "))?;
    let (_, place) = stderr[start].split_once(" panicked at ")?;
    let message: Vec<&str> = stderr[start + 1..]
        .iter()
        .copied()
        .filter(|line| !line.starts_with("note: run with `RUST_BACKTRACE"))
        .collect();
    Some(format!("panicked at {place} {}", message.join("\n")))
}

fn backtrace(error: &wasmtime::Error) -> String {
    let text = error.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::to_string).unwrap_or_default();
    text.split_once('\n').map(|(_heading, frames)| format!("\n\nbacktrace:\n{frames}")).unwrap_or_default()
}
