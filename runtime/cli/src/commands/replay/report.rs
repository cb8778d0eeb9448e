//! A replay beside its recording, for people and for scripts.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use wharfie_model::{
    attempt::{Ending, LogLine, Outcome},
    id::JobId,
    time::Time,
};
use wharfie_replay::{Divergence, Recording, Replayed, Summary};

use crate::{
    commands::Format,
    exit::Status,
    output::{self, escape, words},
};

const RESULT_SHOWN: usize = 2000;

#[derive(Serialize)]
pub struct Report {
    job: JobId,
    worker: String,
    version: u32,
    started_at: Time,
    build: Option<PathBuf>,
    cut_short: Option<String>,
    recorded: Side,
    replayed: Side,
    same_outcome: bool,
    divergences: Vec<Divergence>,
    more_divergences: usize,
}

#[derive(Default, Serialize)]
struct Side {
    #[serde(flatten)]
    end: Option<Summary>,
    /// JSON as it is, and anything else as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    logs: Vec<LogLine>,
}

impl Report {
    pub fn of(recording: &Recording, build: Option<&Path>) -> Self {
        let origin = &recording.origin;
        Self {
            job: JobId(origin.job),
            worker: origin.worker.clone(),
            version: origin.version,
            started_at: Time(origin.started_at),
            build: build.map(Path::to_owned),
            cut_short: recording.cut().map(str::to_owned),
            recorded: Side { end: Some(recording.summary().clone()), result: None, logs: recording.logs() },
            replayed: Side::default(),
            same_outcome: false,
            divergences: Vec::new(),
            more_divergences: 0,
        }
    }

    /// Prints the report, and fails unless the replay passed.
    pub fn conclude(self, replayed: Replayed, format: Format, is_strict: bool) -> Result<()> {
        let Replayed { run, is_same: same_outcome, divergences, unlisted: more_divergences, unrecorded } = replayed;
        let result = match &run.outcome {
            Some(Outcome::Done(body)) => {
                let json = body.is_json().then(|| serde_json::from_slice(&body.bytes).ok()).flatten();
                Some(json.unwrap_or_else(|| String::from_utf8_lossy(&body.bytes).into()))
            }
            _ => None,
        };
        let replayed = Side { end: run.outcome.as_ref().map(Summary::from), result, logs: run.logs };
        let report = Self { replayed, same_outcome, divergences, more_divergences, ..self };
        match format {
            Format::Json => output::json(&report)?,
            Format::Text => report.print()?,
        }
        report.verdict(unrecorded, is_strict)
    }

    fn verdict(&self, unrecorded: usize, is_strict: bool) -> Result<()> {
        let unanswered = format!("the recording has no answer to {}", words::counted(unrecorded as u64, "call"));
        let Some(Summary { outcome, .. }) = &self.replayed.end else {
            return Err(Status::Inconclusive.because(match &self.cut_short {
                Some(cut) => format!("the replay came to the end of what was recorded: {cut}"),
                None => "the replay was stopped, because this machine is short of memory".into(),
            }));
        };
        match outcome {
            Ending::Failed | Ending::Fatal => Err(Status::JobFailed.because(match (self.same_outcome, unrecorded) {
                (true, _) => "the job failed as it did when it was recorded".into(),
                (false, 0) => "the job failed, but not as it did when it was recorded".into(),
                (false, _) => format!("the job failed in another way, perhaps because {unanswered}"),
            })),
            _ if is_strict && unrecorded > 0 => {
                Err(Status::Inconclusive.because(format!("{unanswered}; leave --strict out to accept made-up answers")))
            }
            _ => Ok(()),
        }
    }

    fn print(&self) -> Result<()> {
        let Self { job, worker, version, recorded, replayed, .. } = self;
        let (worker, when) = (escape::inline(worker), words::time(self.started_at));
        let on = self.build.as_ref().map_or("the same version".into(), |path| path.display().to_string());
        output::line(format_args!("{job}, recorded on {worker} version {version} at {when}, replayed on {on}"))?;
        if recorded.lines().eq(replayed.lines()) {
            replayed.print_log("Log, as recorded")?;
        } else {
            recorded.print_log("Recorded log")?;
            replayed.print_log("Replayed log")?;
        }

        output::line(if self.divergences.is_empty() { "\nThe calls are as recorded." } else { "\nThe calls diverge" })?;
        for Divergence { call, recorded_call, what, note, .. } in &self.divergences {
            let place = match (call, recorded_call) {
                (Some(call), Some(recorded)) => format!("call {call}, recorded as {recorded}"),
                (Some(call), None) => format!("call {call}, not recorded"),
                (None, recorded) => format!("recorded call {}", words::optional(*recorded)),
            };
            output::line(format_args!("  {place}: {}: {note}", escape::inline(what)))?;
        }
        if self.more_divergences > 0 {
            output::line(format_args!("  and {} more", self.more_divergences))?;
        }
        output::line(format_args!("\nRecorded  {}\nReplayed  {}", recorded.ending(), replayed.ending()))
    }
}

impl Side {
    fn lines(&self) -> impl Iterator<Item = String> {
        self.logs.iter().map(|line| format!("  {:<6}  {}", words::variant(line.level), indented(&line.message)))
    }

    fn print_log(&self, heading: &str) -> Result<()> {
        if !self.logs.is_empty() {
            output::line(format_args!("\n{heading}"))?;
        }
        self.lines().try_for_each(output::line)
    }

    fn ending(&self) -> String {
        let Some(Summary { outcome, error }) = &self.end else { return "stopped".into() };
        let result = self.result.as_ref().map(|result| words::shortened(&result.to_string(), RESULT_SHOWN));
        let detail = error.as_deref().or(result.as_deref()).map(|detail| format!(": {}", indented(detail)));
        words::variant(outcome) + &detail.unwrap_or_default()
    }
}

/// Further lines are indented, so that no guest's text can pass for a line of the report.
fn indented(text: &str) -> String {
    text.trim_end().replace('\n', "\n          ")
}
