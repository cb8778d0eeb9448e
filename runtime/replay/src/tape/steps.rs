//! The stored form of steps that were recalled, and of their children.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    flow::{Census, Child, Step, StepKind},
    id::JobId,
    job::{Body, JobState},
    name::{Name, Scope},
    state::{Draft, Write},
    time::Time,
};

use super::add_sent;

/// What a guest can learn of a step.
#[derive(Serialize, Deserialize)]
pub struct Recalled {
    number: u32,
    kind: Kind,
    value: Option<(String, Bytes)>,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Run,
    Failed,
    Sleep,
    Signal,
    Children([u32; 6]),
}

fn stored(body: &Option<Body>) -> Option<(String, Bytes)> {
    body.as_ref().map(|body| (body.content_type.to_string(), body.bytes.clone()))
}

fn body(stored: Option<(String, Bytes)>) -> Option<Body> {
    stored.map(|(content_type, bytes)| Body::new(&content_type, bytes))
}

impl Recalled {
    pub fn of((number, step): &(u32, Step)) -> Self {
        let kind = match step.kind {
            StepKind::Run => Kind::Run,
            StepKind::Failed => Kind::Failed,
            StepKind::Sleep(_) => Kind::Sleep,
            StepKind::Signal { .. } => Kind::Signal,
            StepKind::Children(it) => {
                Kind::Children([it.total, it.done, it.dead, it.cancelled, it.expired, it.duplicate])
            }
        };
        Self { number: *number, kind, value: stored(&step.value) }
    }

    pub fn into_step(self, name: &str, at: Time) -> (u32, Step) {
        let kind = match self.kind {
            Kind::Run => StepKind::Run,
            Kind::Failed => StepKind::Failed,
            Kind::Sleep => StepKind::Sleep(at),
            Kind::Signal => StepKind::Signal { name: name.into(), until: None },
            Kind::Children([total, done, dead, cancelled, expired, duplicate]) => {
                StepKind::Children(Census { total, done, dead, cancelled, expired, duplicate })
            }
        };
        (self.number, Step { name: name.into(), at, kind, value: body(self.value) })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ChildEnd {
    job: i64,
    state: Option<JobState>,
    result: Option<(String, Bytes)>,
    error: Option<String>,
}

impl From<&Child> for ChildEnd {
    fn from(child: &Child) -> Self {
        Self { job: child.job.0, state: child.state, result: stored(&child.result), error: child.error.clone() }
    }
}

impl From<ChildEnd> for Child {
    fn from(ChildEnd { job, state, result, error }: ChildEnd) -> Self {
        Self { job: JobId(job), state, result: body(result), error }
    }
}

/// The state writes that a step commits.
pub fn writes_of(state: &Draft) -> Vec<(String, Write)> {
    let nobody = Scope { namespace: Name::default_namespace(), worker: Name::default_namespace(), connection: None };
    state.clone().into_change(&nobody).map(|change| change.writes).unwrap_or_default()
}

/// The start of those writes, as what the step sent.
pub fn sent_writes(writes: &[(String, Write)]) -> Vec<u8> {
    let mut sent = Vec::new();
    for (key, write) in writes {
        add_sent(&mut sent, key.as_bytes());
        match write {
            Write::Set { value, .. } => add_sent(&mut sent, b"=") + add_sent(&mut sent, value),
            Write::Delete => add_sent(&mut sent, b"-"),
            Write::Add(amount) => add_sent(&mut sent, format!("+{amount}").as_bytes()),
        };
        add_sent(&mut sent, b"\0");
    }
    sent
}
