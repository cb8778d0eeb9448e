//! What Conductor is told of a job's end.

use base64::prelude::*;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use wharfie_engine::RelayEnd;
use wharfie_model::{
    attempt::{LogLevel, LogLine},
    job::Body,
    relay::{Checkpoint, Relayed},
    time::Time,
};

use super::task::Ticket;
use crate::{
    conductor::shapes::{ResultStatus, TaskLog, TaskResult},
    foreign::carried::Carried,
};

/// Conductor keeps this many of a result's log entries.
const LOG_ENTRIES: usize = 10;

#[derive(Serialize)]
struct Wrapped<T> {
    result: T,
}

pub(super) fn result(ticket: &Ticket, RelayEnd { outcome, logs, .. }: &RelayEnd, now: Time) -> TaskResult {
    let failure =
        |status, reason: &str| TaskResult { reason_for_incompletion: Some(reason.into()), ..ticket.result(status) };
    let result = match outcome {
        Relayed::Done(body) => TaskResult { output_data: output(body), ..ticket.result(ResultStatus::Completed) },
        Relayed::Later { at, checkpoint } => TaskResult {
            callback_after_seconds: at.since(now).as_secs_f64().ceil() as i64,
            output_data: checkpoint.as_ref().and_then(|left| to_raw_value(&Carried::from(left)).ok()),
            ..ticket.result(ResultStatus::InProgress)
        },
        Relayed::Failed(reason) => failure(ResultStatus::Failed, reason),
        Relayed::Fatal(reason) => failure(ResultStatus::FailedWithTerminalError, reason),
    };
    TaskResult { logs: entries(&ticket.task, logs), ..result }
}

/// A result as the JSON object that Conductor needs.
fn output(body: &Body) -> Option<Box<RawValue>> {
    let Ok(text) = str::from_utf8(&body.bytes) else {
        return to_raw_value(&json!({"result": BASE64_STANDARD.encode(&body.bytes), "encoding": "base64"})).ok();
    };
    match body.is_json().then(|| serde_json::from_str::<&RawValue>(text)) {
        _ if text.is_empty() => None,
        Some(Ok(json)) if json.get() == "null" => None,
        Some(Ok(json)) if json.get().starts_with('{') => Some(json.to_owned()),
        Some(Ok(json)) => to_raw_value(&Wrapped { result: json }).ok(),
        _ => to_raw_value(&Wrapped { result: text }).ok(),
    }
}

/// The checkpoint that an earlier run left in a task's `output`.
pub(super) fn checkpoint_in(output: &RawValue) -> Option<Checkpoint> {
    serde_json::from_str::<Carried>(output.get()).ok()?.into_checkpoint()
}

/// Lines past the limit share entries, so that none is lost.
fn entries(task: &str, lines: &[LogLine]) -> Vec<TaskLog> {
    let shown = |line: &LogLine| match line.level {
        LogLevel::Warn => format!("warning: {}", line.message),
        LogLevel::Error => format!("error: {}", line.message),
        _ => line.message.clone(),
    };
    let entries = lines.chunks(lines.len().div_ceil(LOG_ENTRIES).max(1)).map(|lines| TaskLog {
        log: Vec::from_iter(lines.iter().map(shown)).join("\n"),
        task_id: task.into(),
        created_time: Timestamp::from(lines[0].at).as_millisecond(),
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_becomes_an_object_or_nothing() {
        let of = |body| output(&body).map(|json| json.get().to_owned());
        assert_eq!(of(Body::json(" {\"n\": 1e400}\n")).unwrap(), "{\"n\": 1e400}");
        assert_eq!(of(Body::json("[1]")).unwrap(), r#"{"result":[1]}"#);
        assert_eq!(of(Body::json("{broken")).unwrap(), r#"{"result":"{broken"}"#);
        assert_eq!(of(Body::new("text/plain", "{}")).unwrap(), r#"{"result":"{}"}"#);
        assert!(of(Body::new("image/png", vec![0xff])).unwrap().contains(r#""result":"/w==""#));
        assert_eq!((of(Body::json("null")), of(Body::json(""))), (None, None));
    }
}
