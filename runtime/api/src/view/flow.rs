//! A job's steps, and the children that they await.

use serde::Serialize;
use utoipa::ToSchema;
use wharfie_engine::StepStatus;
use wharfie_model::{
    flow::{Census, Child, Flow, StepKind},
    id::JobId,
    job::JobState,
    time::Time,
};

use super::body::{Encoding, Shown};

/// How far a job with steps has come.
#[derive(Serialize, ToSchema)]
#[schema(as = Flow)]
pub struct FlowView {
    /// How many steps are on record.
    steps: u32,
    /// The version of its worker that it stays on. Null before its first step.
    version: Option<u32>,
    /// How many signals are kept until it waits for them.
    kept_signals: u32,
}

impl FlowView {
    pub fn of(flow: &Flow) -> Self {
        Self { steps: flow.steps, version: flow.version, kept_signals: flow.kept_signals }
    }
}

/// What a step is.
#[derive(Serialize, ToSchema)]
#[schema(as = StepKind)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Run,
    Sleep,
    Signal,
    Children,
}

/// Whether a step is `done`, is a body that `failed` for good, still is `waiting`, or is a wait for
/// a signal that `timed_out`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum StepState {
    Done,
    Failed,
    Waiting,
    TimedOut,
}

/// One of a job's steps.
#[derive(Serialize, ToSchema)]
#[schema(as = Step)]
pub struct StepView<'a> {
    /// Its place among the job's steps, from 0.
    number: u32,
    name: &'a str,
    kind: Kind,
    state: StepState,
    /// When its body ended, or its wait began.
    at: Time,
    /// The end of a sleep, or the time-out of a wait for a signal.
    until: Option<Time>,
    /// How its children have ended so far.
    counts: Option<Census>,
    /// A body's result or error, or a signal's payload; written as `value_encoding` says.
    #[schema(value_type = Value)]
    value: Option<Shown<'a>>,
    value_encoding: Option<Encoding>,
}

impl<'a> StepView<'a> {
    pub fn of(&StepStatus { number, ref step, has_value, is_open }: &'a StepStatus) -> Self {
        let (kind, until, counts) = match step.kind {
            StepKind::Run | StepKind::Failed => (Kind::Run, None, None),
            StepKind::Sleep(until) => (Kind::Sleep, Some(until), None),
            StepKind::Signal { until, .. } => (Kind::Signal, until, None),
            StepKind::Children(census) => (Kind::Children, None, Some(census)),
        };
        let state = match step.kind {
            _ if is_open => StepState::Waiting,
            StepKind::Failed => StepState::Failed,
            StepKind::Signal { .. } if !has_value => StepState::TimedOut,
            _ => StepState::Done,
        };
        let value = step.value.as_ref().map(Shown::of).or(has_value.then_some(Shown::Omitted));
        let value_encoding = value.map(Shown::encoding);
        Self { number, name: &step.name, kind, state, at: step.at, until, counts, value, value_encoding }
    }
}

/// A child, as the step that awaits it has it on record.
#[derive(Serialize, ToSchema)]
#[schema(as = Child)]
pub struct ChildView<'a> {
    id: JobId,
    /// Null until it has ended.
    state: Option<JobState>,
    /// Written as `result_encoding` says.
    #[schema(value_type = Value)]
    result: Option<Shown<'a>>,
    result_encoding: Option<Encoding>,
    error: Option<&'a str>,
}

impl<'a> ChildView<'a> {
    pub fn of(child: &'a Child) -> Self {
        let result = child.result.as_ref().map(Shown::of);
        let result_encoding = result.map(Shown::encoding);
        Self { id: child.job, state: child.state, result, result_encoding, error: child.error.as_deref() }
    }
}
